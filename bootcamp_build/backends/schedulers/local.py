"""Jobs as detached processes on this machine. All that a job starts inherits a variable that marks it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

from bootcamp_build.backends.processes import find_marked, is_alive, terminate_all
from bootcamp_build.backends.schedulers import RunnerConfig
from bootcamp_build.labkit._cluster.scheduler import SCRIPT, JobStatus, OnProgress, ScheduledJob, Scheduler
from bootcamp_build.labkit._system.files import write_atomically
from bootcamp_build.labkit._system.subprocesses import popen

MARK = "BOOTCAMP_SEAT"

_PID_FILE = "pid"
_GRACE_SECONDS = 15


class LocalScheduler(Scheduler):
    title = "local"
    log_name = "server.log"
    poll_seconds = 0.0

    def submit(self, job: ScheduledJob, env: Mapping[str, str], on_progress: OnProgress) -> JobStatus:
        with open(os.open(job.folder / self.log_name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as log:
            marked = {**env, MARK: str(job.folder)}
            pid = popen(["bash", SCRIPT], cwd=job.folder, env=marked, stdout=log, start_new_session=True).pid
        write_atomically(job.folder / _PID_FILE, _identity(psutil.Process(pid), job.folder))
        return JobStatus(state="running")

    def poll(self, jobs: Sequence[ScheduledJob]) -> list[JobStatus]:
        return [JobStatus(state="running" if _find_process(job.folder) else "unknown") for job in jobs]

    def cancel(self, jobs: Sequence[ScheduledJob]) -> None:
        """Give each process time to end its own children, then kill whatever is left."""
        leaders = [found for job in jobs if (found := _find_process(job.folder))]
        children = []
        for leader in leaders:
            with suppress(psutil.Error):
                children += leader.children(recursive=True)
        marks = {str(folder) for job in jobs for folder in (job.folder, _started_in(job.folder))}
        terminate_all(lambda: filter(is_alive, [*leaders, *_servers_among(children)]), _GRACE_SECONDS)
        terminate_all(lambda: filter(is_alive, [*children, *find_marked(MARK, marks)]), grace_seconds=0)
        for job in jobs:
            (job.folder / _PID_FILE).unlink(missing_ok=True)

    def jobs_under(self, folder: Path) -> list[ScheduledJob]:
        # The kernel keeps a working directory right through renaming and deleting, which it does not do for the mark.
        found = (each.info for each in psutil.process_iter(["environ", "cwd"]))
        marks = {(each["environ"] or {}).get(MARK) for each in found if Path(each["cwd"] or "").is_relative_to(folder)}
        return [ScheduledJob("", Path(mark)) for mark in marks if mark]


class LocalConfig(RunnerConfig):
    scheduler_class = LocalScheduler

    kind: Literal["local"]


CONFIG = LocalConfig


def _servers_among(processes: Sequence[psutil.Process]) -> Iterator[psutil.Process]:
    """bwrap passes no signal on. Its child is the sandbox's first process, whose children must be asked directly."""
    for process in processes:
        with suppress(psutil.Error):
            parent = process.parent()
            if parent and parent.name() == "bwrap" and process.name() != "bwrap":
                yield process


def _find_process(folder: Path) -> psutil.Process | None:
    # Not by the mark, which Apptainer clears from its own process.
    with suppress(OSError, ValueError, psutil.Error):
        saved = (folder / _PID_FILE).read_bytes()
        process = psutil.Process(int(saved.partition(b" ")[0]))
        return process if _identity(process, _started_in(folder)) == saved and is_alive(process) else None
    return None


def _started_in(folder: Path) -> Path:
    """Return the name that a job's folder had when the job started. If that still exists, this one is a copy."""
    with suppress(OSError, IndexError):
        earlier = Path(os.fsdecode((folder / _PID_FILE).read_bytes().split(b" ", 2)[2]))
        if not earlier.exists() or earlier.samefile(folder):
            return earlier
    return folder


def _identity(process: psutil.Process, folder: Path) -> bytes:
    # Pids are reused, clocks are set, and a copy of the book must not end the original's processes.
    return os.fsencode(f"{process.pid} {process.create_time() - psutil.boot_time():.2f} {folder}")
