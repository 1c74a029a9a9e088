"""Run jobs on this machine, several at once, each in its own worker with its own GPUs."""

import select
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice

from bootcamp_build.backends.schedulers import RunnerConfig
from bootcamp_build.book.model import Book, Lesson, needs_of
from bootcamp_build.labkit.machine import Gpu
from bootcamp_build.labkit.tiers import describe_hardware, suitable_gpus
from bootcamp_build.run import leases, staging
from bootcamp_build.run.forks import ForkServer, Worker
from bootcamp_build.run.host import Host
from bootcamp_build.run.jobs import Job
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.runner import FinishedJob, Progress

_POLL_SECONDS = 0.1
_MOST_AT_ONCE = 8


class LocalRunner:
    def __init__(
        self, book: Book, config: RunnerConfig, lessons: Sequence[Lesson], options: RunOptions, progress: Progress
    ) -> None:
        self._build_dir, self._progress = book.build_dir, progress
        self.host = Host.detect(needs_of(lessons), options.runner, config.env)
        self._at_once = options.jobs or min(self.host.cores, _MOST_AT_ONCE)

    def script(self, job: Job) -> str:
        return ""

    def run_all(self, jobs: Sequence[Job]) -> Generator[FinishedJob, None, None]:
        waiting, running, forkserver = list(jobs), dict[Worker, tuple[Job, Sequence[Gpu]]](), ForkServer()
        threads = max(1, self.host.cores // max(1, min(self._at_once, len(jobs))))
        try:
            while waiting or running:
                for job, lease in islice(self._leased(waiting), self._at_once - len(running)):
                    with closing(lease):
                        folder = self._build_dir / "work" / job.relative_folder
                        visible = {"CUDA_VISIBLE_DEVICES": ",".join(gpu.id for gpu in lease.gpus)}
                        staging.stage(job, folder, visible, gpus=[gpu.uuid for gpu in lease.gpus], cpus=threads)
                        running[forkserver.start(folder, lease.descriptors)] = job, lease.gpus
                for worker, (job, _) in running.items():
                    self._progress(job.name, staging.cell_reached(job, worker.folder) or "starting")
                for worker in select.select(running, [], [], _POLL_SECONDS)[0]:
                    job, gpus = running.pop(worker)
                    worker.wait()
                    hardware, driver = describe_hardware(gpus, self.host.cpu), gpus[0].driver if gpus else ""
                    yield FinishedJob(job, worker.folder, hardware, driver, log=worker.read_log())
        finally:
            for worker in running:
                worker.stop()
            for worker in running:
                worker.wait()
            forkserver.close()

    def _leased(self, waiting: list[Job]) -> Iterator[tuple[Job, leases.Lease]]:
        """Take from `waiting`, and yield with its lease, each job whose GPUs are free."""
        refused = []
        for job in list(waiting):
            needs = job.tier.needs
            candidates = suitable_gpus(needs.model_dump(), self.host.machines[0].gpus)
            if needs not in refused and (lease := leases.try_lease(candidates, needs.gpus)):
                waiting.remove(job)
                yield job, lease
            else:
                refused.append(needs)
                self._progress(job.name, "waiting for a GPU")
