"""Run lessons as batch jobs, on whichever scheduler the runner names. The job's state decides before the lesson's."""

import math
import shutil
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bootcamp_build import installation
from bootcamp_build.backends.schedulers import BatchRunnerConfig
from bootcamp_build.diagnostics import MachineError
from bootcamp_build.labkit._cluster.monitor import FIRST_CONTACT_SECONDS, JobMonitor, retry
from bootcamp_build.labkit._cluster.scheduler import ControllerUnreachable, QueueFull, ScheduledJob, SchedulerError
from bootcamp_build.labkit._cluster.survey import survey
from bootcamp_build.labkit._system.files import digest, remove_tree
from bootcamp_build.labkit.tiers import Needs, fitting
from bootcamp_build.run.host import Host, outside_the_image
from bootcamp_build.run.jobs import Job
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.runners import staging
from bootcamp_build.run.runners.runner import FinishedJob, Progress
from bootcamp_build.run.runners.submissions import SubmissionLog, SubmissionRecord
from bootcamp_build.run.setting import Setting
from bootcamp_build.run.worker.protocol import PROGRESS, AllocationResult

# On top of the lesson's timeout: for checking the allocation, and for a kernel that starts from a slow file system.
_SPARE_MINUTES = 10


class BatchRunner:
    def __init__(
        self,
        setting: Setting,
        config: BatchRunnerConfig,
        needs: Sequence[Needs],
        options: RunOptions,
        progress: Progress,
        is_dry: bool,
    ) -> None:
        self._setting = setting
        self._config = config
        self._options = options
        self._progress = progress
        self._scheduler = config.scheduler()
        self._log = SubmissionLog(setting.output, config.kind)
        self._on_progress = partial(progress, "cluster")
        self._surveys = setting.output / ".state" / "survey"
        self._monitor = JobMonitor(self._scheduler, self._on_progress, installation.environment())
        self._lessons: dict[ScheduledJob, Job] = {}
        if options.force and not is_dry:
            shutil.rmtree(self._surveys, ignore_errors=True)
        needs = [outside_the_image(each, bool(options.container)) for each in needs]

        def on_survey(state: str) -> None:
            self._on_progress(f"survey {state}")

        with self._using_the_cluster():
            found = retry(self._scheduler.partition, self._on_progress, FIRST_CONTACT_SECONDS)
            self._partition = survey(self._scheduler, found, needs, self._surveys, on_survey, not is_dry)
        site = config.model_dump(exclude=config.uncached_keys)
        # A book may override the script's template. Its comments hold the copyright, which changes no result.
        script = setting.template("job.sbatch", head="", lesson="", worker="").splitlines()
        site["script"] = [line for line in script if line and not line.startswith("# ")]
        self.host = Host.of_cluster(self._partition.groups, options.runner, site)

    def script(self, job: Job) -> str:
        needs = job.tier.needs
        minutes = math.ceil(job.unit.timeout / 60)
        group = fitting(outside_the_image(needs.model_dump(), bool(job.host.image)), self._partition.groups)
        assert group
        minutes = max(minutes, self._partition.capped(minutes + _SPARE_MINUTES))
        # A claim may be a timing, which a neighbour on the same GPU would disturb.
        may_share = not any("claim(" in cell.text for cell in job.unit.cells)
        scheduler = self._scheduler.exporting(list(job.secrets))
        head = scheduler.header(self._partition, group, needs.nodes, needs.gpus, minutes, may_share)
        worker = installation.job_command(staging.WORKER)
        return self._setting.template("job.sbatch", head=head, lesson=job.name, worker=worker)

    def node_starts(self) -> dict[str, str]:
        with suppress(SchedulerError):
            return self._scheduler.node_starts()
        return {}

    def run_all(self, jobs: Sequence[Job]) -> Generator[FinishedJob, None, None]:
        self._limit = self._options.jobs or self._config.max_jobs
        is_reachable = True
        try:
            with self._using_the_cluster():
                waiting = self._adopt(jobs)
                yield from self._submit_more(waiting)
                for finished in self._monitor.watch(lambda each: AllocationResult.read_delivered(each.folder)):
                    for each in finished:
                        yield self._finished(each)
                        self._log.drop(each.name)
                    yield from self._submit_more(waiting)
                    self._on_progress("")
                    for each in self._monitor.jobs:
                        self._check_on(each)
        except MachineError:
            # The jobs may well be running still, and the next run will adopt them.
            is_reachable = False
            raise
        finally:
            if is_reachable:
                self._log.cancel()

    @contextmanager
    def _using_the_cluster(self) -> Iterator[None]:
        try:
            yield
        except SchedulerError as error:
            raise MachineError(f"runner {self._options.runner}: {error}") from error
        finally:
            self._on_progress("")

    def _work_digest(self, job: Job) -> str:
        return digest((job.key + self.script(job)).encode(errors="replace"))

    def _submissions_folder(self, job: Job) -> Path:
        # Each gets a new folder in it: a cancelled job may still be writing, and NFS remembers old names.
        return self._setting.output / "work" / self._config.kind / job.relative_folder

    def _adopt(self, jobs: Sequence[Job]) -> list[Job]:
        """Take over a crashed run's jobs that do just what we would ask, and cancel its others. Return the rest."""
        records = {record.work: record for record in self._log.records()}
        found = {}
        if records and not self._options.force:
            for job in jobs:
                with suppress(SchedulerError):
                    record = records.get(self._work_digest(job))
                    if record and (folder := self._submissions_folder(job) / record.name).is_dir():
                        found[record.job_in(folder)] = job
        self._monitor.poll(list(found))
        self._lessons = {each: job for each, job in found.items() if not each.status.fault}
        self._monitor.jobs += self._lessons
        self._log.cancel(keep=[each.name for each in self._lessons])
        adopted = {job.name for job in self._lessons.values()}
        return [job for job in jobs if job.name not in adopted]

    def _submit_more(self, waiting: list[Job]) -> Iterator[FinishedJob]:
        """Submit from `waiting` up to the limit. Yield the jobs that are refused."""
        while waiting and len(self._monitor.jobs) < self._limit:
            try:
                self._submit(waiting[0])
            except ControllerUnreachable:
                raise
            except SchedulerError as error:
                if isinstance(error, QueueFull) and self._monitor.jobs:
                    self._limit = len(self._monitor.jobs)
                    return
                yield FinishedJob(waiting[0], self._submissions_folder(waiting[0]) / "refused", fault=str(error))
            del waiting[0]

    def _submit(self, job: Job) -> None:
        submitted = ScheduledJob.under(self._submissions_folder(job), f"bootcamp-{job.name}")
        record = SubmissionRecord(submitted.name, self._work_digest(job))
        with suppress(OSError):
            remove_tree(submitted.folder.parent)
        needs = outside_the_image(job.tier.needs.model_dump(), bool(job.host.image))
        needs["tools"] = [*needs["tools"], *filter(None, [self._options.container])]
        staging.stage(job, submitted.folder, {}, scheduler=self._config.kind, needs=needs)
        self._log.save(record)
        self._monitor.submit(submitted, self.script(job), job.secrets)
        self._log.save(replace(record, id=submitted.status.id))
        self._lessons[submitted] = job

    def _check_on(self, submitted: ScheduledJob) -> None:
        job = self._lessons[submitted]
        status = submitted.status
        if status.state == "suspended":
            fault = f"{self._label(submitted)} was suspended, so its clock and its timings cannot be trusted"
            submitted.status = replace(status, fault=fault)
        cell = staging.cell_reached(job, submitted.folder) if status.state == "running" else ""
        self._progress(job.name, f"{status}, {cell}" if cell else str(status))

    def _label(self, submitted: ScheduledJob) -> str:
        return f"{self._scheduler.title} job {submitted.status.id}"

    def _finished(self, submitted: ScheduledJob) -> FinishedJob:
        job = self._lessons[submitted]
        folder = submitted.folder
        state = submitted.status.state
        fault = submitted.status.fault
        log = self._scheduler.read_log(submitted)
        result = AllocationResult.read_delivered(folder)
        if state == "completed" and not result:
            fault = f"{self._label(submitted)} completed, but its files did not arrive in {self._setting.output}"
        elif state == "unknown" and result:
            # Only a job that ran to its end writes that file.
            fault = ""
        elif state == "failed" and not (folder / PROGRESS).exists():
            fault += f" before the lesson began; the nodes must see {self._setting.output} and {staging.WORKER[0]}"
        if fault or not result:
            return FinishedJob(job, folder, fault=fault, log=log)
        if result.problem:
            shutil.rmtree(self._surveys, ignore_errors=True)
            fault = f"{self._label(submitted)}: {result.problem}"
        return FinishedJob(job, folder, result.hardware, result.driver, fault, log, result.warnings, result.nodes)
