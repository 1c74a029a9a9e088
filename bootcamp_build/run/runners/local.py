"""Run jobs on this machine, several at once, each in its own worker with its own GPUs."""

import json
import os
import select
import socket
import subprocess
import uuid
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bootcamp_build import installation
from bootcamp_build.backends import processes
from bootcamp_build.gpu import leases
from bootcamp_build.labkit._cluster.scheduler import read_shared
from bootcamp_build.labkit._system.machine import Gpu
from bootcamp_build.labkit._system.subprocesses import popen
from bootcamp_build.labkit.tiers import Needs, describe_hardware, suitable_gpus
from bootcamp_build.run.host import Host
from bootcamp_build.run.jobs import Job
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.runners import staging
from bootcamp_build.run.runners.runner import FinishedJob, Progress
from bootcamp_build.run.setting import Setting
from bootcamp_build.run.worker import protocol, supervisor

_POLL_SECONDS = 0.1
_MOST_AT_ONCE = 8


class LocalRunner:
    def __init__(self, setting: Setting, needs: Sequence[Needs], options: RunOptions, progress: Progress) -> None:
        self._build_dir = setting.output
        self._progress = progress
        self.host = Host.detect(needs, options.runner, setting.runner.env)
        self._at_once = options.jobs or min(self.host.cores, _MOST_AT_ONCE)

    def script(self, job: Job) -> str:
        return ""

    def node_starts(self) -> dict[str, str]:
        return {}

    def run_all(self, jobs: Sequence[Job]) -> Generator[FinishedJob, None, None]:
        waiting = list(jobs)
        running = dict[Worker, tuple[Job, Sequence[Gpu]]]()
        forkserver = ForkServer()
        threads = max(1, self.host.cores // max(1, min(self._at_once, len(jobs))))
        try:
            while waiting or running:
                for job, lease in islice(self._leased(waiting), self._at_once - len(running)):
                    try:
                        folder = self._build_dir / "work" / job.relative_folder
                        visible = {"CUDA_VISIBLE_DEVICES": ",".join(gpu.id for gpu in lease)}
                        staging.stage(job, folder, visible, gpus=[gpu.uuid for gpu in lease], cpus=threads)
                        running[forkserver.start(folder, lease, job.secrets)] = job, list(lease)
                    finally:
                        leases.close(lease)
                for worker, (job, _) in running.items():
                    self._progress(job.name, staging.cell_reached(job, worker.folder) or "starting")
                for worker in select.select(running, [], [], _POLL_SECONDS)[0]:
                    job, gpus = running.pop(worker)
                    worker.wait()
                    hardware = describe_hardware(gpus, self.host.cpu)
                    driver = gpus[0].driver if gpus else ""
                    log = read_shared(worker.folder / protocol.LOG).decode(errors="replace")
                    yield FinishedJob(job, worker.folder, hardware, driver, log=log)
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
            if needs not in refused and (lease := leases.try_lease(candidates, needs.gpus)) is not None:
                waiting.remove(job)
                yield job, lease
            else:
                refused.append(needs)
                self._progress(job.name, "waiting for a GPU")


class Worker:
    """It is readable, for `select`, once it has ended. It stops when its keep-alive pipe closes, even by a crash."""

    def __init__(self, folder: Path, token: str, keep_alive: int, exit_pipe: int) -> None:
        self.folder = folder
        self._token = token
        self._keep_alive = os.fdopen(keep_alive, "wb")
        self._exit_pipe = os.fdopen(exit_pipe, "rb")

    def fileno(self) -> int:
        return self._exit_pipe.fileno()

    def stop(self) -> None:
        self._keep_alive.close()

    def wait(self) -> None:
        self.stop()
        with self._exit_pipe:
            if not self._exit_pipe.read():
                # Its supervisor was killed before it could end the lesson's processes.
                supervisor.remove_container(protocol.Request.read(self.folder))
                processes.terminate_all(lambda: processes.find_marked(protocol.JOB_VARIABLE, [self._token]))


class ForkServer:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, folder: Path, lease: leases.Lease, secrets: Mapping[str, str]) -> Worker:
        """Fork a worker for a staged folder. It holds the `lease` for as long as it lives."""
        if not self._process or self._process.poll() is not None:
            self._open()
        token = uuid.uuid4().hex
        (its_keep_alive, keep_alive) = os.pipe()
        (exit_pipe, its_exit_pipe) = os.pipe()
        worker = Worker(folder, token, keep_alive, exit_pipe)
        with open(its_keep_alive), open(its_exit_pipe, "w"), (folder / protocol.LOG).open("wb") as log:
            descriptors = [its_keep_alive, log.fileno(), its_exit_pipe, *lease.values()]
            # If the server has just been killed, the worker shows as one that was.
            with suppress(ConnectionError):
                socket.send_fds(self._channel, [json.dumps([str(folder), token, secrets]).encode()], descriptors)
        return worker

    def close(self) -> None:
        if self._process:
            self._channel.close()
            self._process.kill()
            self._process.wait()

    def _open(self) -> None:
        self.close()
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            # Its own session, so that a signal to our process group cannot kill a worker before it has cleaned up.
            self._process = popen(
                installation.module("bootcamp_build.run.worker.forkserver"),
                cwd=installation.HOME,
                env=installation.environment(),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=None,
                start_new_session=True,
            )
