"""Run one batch script, and stream its output until it ends."""

import codecs
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from .monitor import JobMonitor
from .scheduler import OnProgress, ScheduledJob, Scheduler, SchedulerError, read_shared, unique_name

_LAST_LINE = "labkit: end of job\n"


def follow(
    scheduler: Scheduler,
    header: str,
    body: str,
    jobs: Path,
    on_output: Callable[[str], None],
    on_progress: OnProgress,
    env: Mapping[str, str] = os.environ,
) -> None:
    """Run a job in a new folder under `jobs`, which the nodes must see. Raise unless it completes."""
    name = unique_name("labkit")
    job, monitor = ScheduledJob(name, jobs / name), JobMonitor(scheduler, on_progress, env)
    job.folder.mkdir(parents=True)
    log = _LogTail(job.folder / scheduler.log_name, on_output)
    try:
        monitor.submit(job, f"{header}trap 'echo {_LAST_LINE.strip()}' EXIT\n{body}\n")
        on_progress(shown := str(job.status))
        for _ in monitor.watch(lambda _: log.read()):
            if job.status.state == "pending" and str(job.status) != shown:
                on_progress(shown := str(job.status))
        log.read()
    finally:
        if not job.status.has_ended:
            with suppress(SchedulerError):
                scheduler.cancel([job])
        shutil.rmtree(job.folder, ignore_errors=True)
    if job.status.state == "failed" and not log.size:
        raise SchedulerError(f"{job.status.fault}; it left no output, so check that the nodes can write to {jobs}")
    if job.status.fault:
        raise SchedulerError(job.status.fault)


class _LogTail:
    def __init__(self, path: Path, on_output: Callable[[str], None]) -> None:
        self.size = 0
        self._path, self._on_output = path, on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished, self._is_complete = "", False

    def read(self) -> bool:
        """Pass on the new lines. Return whether the last one has been seen."""
        data = read_shared(self._path, self.size)
        self.size += len(data)
        lines, newline, self._unfinished = (self._unfinished + self._decoder.decode(data)).rpartition("\n")
        self._is_complete |= _LAST_LINE in lines + newline
        if text := (lines + newline).replace(_LAST_LINE, ""):
            self._on_output(text)
        return self._is_complete
