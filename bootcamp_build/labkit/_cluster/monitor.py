"""The one polling loop, for lessons, attendees' cells, seats and the doctor."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from .scheduler import (
    SCRIPT,
    BatchScheduler,
    ControllerUnreachable,
    JobRequest,
    OnProgress,
    ScheduledJob,
    Scheduler,
    SchedulerError,
    read_shared,
)

# How long to wait for the controller: when nothing is running yet, and when jobs are.
FIRST_CONTACT_SECONDS = 60
RECONNECT_SECONDS = 600
# How long an ended job's files may take to show on this machine.
_FILE_LAG_SECONDS = {"completed": 60, "failed": 5}
_TICK_SECONDS = 0.2
_SLOWEST_POLL_SECONDS = 10
_LAST_LINE = "labkit: end of job\n"

Result = TypeVar("Result")
# The type of `follow`.
RunJob = Callable[[BatchScheduler, JobRequest, str, Path, Callable[[str], None], OnProgress, Mapping[str, str]], None]


def retry(request: Callable[[], Result], on_progress: OnProgress, seconds: float = RECONNECT_SECONDS) -> Result:
    """Repeat a request until the controller answers, for up to `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return request()
        except ControllerUnreachable as error:
            if time.monotonic() > deadline:
                raise
            on_progress(f"waiting for the {error.scheduler} controller")
            time.sleep(3)


class JobMonitor:
    """Watches `jobs`, which the caller may add to or remove from at any tick."""

    def __init__(self, scheduler: Scheduler, on_progress: OnProgress, env: Mapping[str, str] = os.environ) -> None:
        self.jobs: list[ScheduledJob] = []
        self._scheduler = scheduler
        self._on_progress = on_progress
        self._env = env
        self.polled_at = time.monotonic()
        self._interval = scheduler.poll_seconds

    def submit(self, job: ScheduledJob, script: str, secrets: Mapping[str, str] | None = None) -> None:
        """The job inherits its `secrets`, which are in no file and no command."""
        (job.folder / SCRIPT).write_bytes(os.fsencode(script))
        job.status = self._scheduler.submit(job, {**self._env, **(secrets or {})}, self._on_progress)
        self.jobs.append(job)
        self._interval = self._scheduler.poll_seconds

    def watch(self, has_output: Callable[[ScheduledJob], object]) -> Iterator[list[ScheduledJob]]:
        """Yield, at each tick, the jobs that have just finished, until none is left.

        A job has finished once it has ended and its last output has arrived or is overdue. One with a fault is
        cancelled. Polls slow down while nothing happens, to spare the controller.
        """
        ended_at: dict[ScheduledJob, float] = {}
        while self.jobs:
            time.sleep(_TICK_SECONDS)
            with_output = set(filter(has_output, self.jobs))
            live = [job for job in self.jobs if not job.status.has_ended and not job.status.fault]
            if with_output.intersection(live):
                self._interval = self._scheduler.poll_seconds
            if time.monotonic() - self.polled_at >= self._interval:
                self.poll(live)
            finished = []
            for job in (job for job in self.jobs if job.status.has_ended or job.status.fault):
                waited = time.monotonic() - ended_at.setdefault(job, time.monotonic())
                if job in with_output or waited >= _FILE_LAG_SECONDS.get(job.status.state, 0):
                    finished.append(job)
            faulty = [job for job in finished if not job.status.has_ended]
            if faulty:
                retry(partial(self._scheduler.cancel, faulty), self._on_progress)
            self.jobs = [job for job in self.jobs if job not in finished]
            yield finished

    def poll(self, jobs: list[ScheduledJob], seconds: float = RECONNECT_SECONDS) -> None:
        """Update these jobs' statuses."""
        if not jobs:
            return
        statuses = retry(lambda: self._scheduler.poll(jobs), self._on_progress, seconds)
        for job, status in zip(jobs, statuses, strict=True):
            job.status = status
        self.polled_at = time.monotonic()
        self._interval = min(_SLOWEST_POLL_SECONDS, self._interval * 1.5)


def follow(
    scheduler: BatchScheduler,
    request: JobRequest,
    body: str,
    jobs: Path,
    on_output: Callable[[str], None],
    on_progress: OnProgress,
    env: Mapping[str, str],
) -> None:
    """Run a job in a new folder under `jobs`, which the nodes must see, and stream its log. Raise if it fails."""
    job = ScheduledJob.under(jobs, "labkit")
    monitor = JobMonitor(scheduler, on_progress, env)
    job.folder.mkdir(parents=True)
    offset = 0
    is_complete = False

    def pass_on_new_lines() -> bool:
        nonlocal offset, is_complete
        data = read_shared(job.folder / scheduler.log_name, offset)
        lines = data[: data.rfind(b"\n") + 1]
        offset += len(lines)
        is_complete |= _LAST_LINE.encode() in lines
        text = lines.decode(errors="replace").replace(_LAST_LINE, "")
        if text:
            on_output(text)
        return is_complete

    try:
        monitor.submit(job, f"{scheduler.header(*request)}trap 'echo {_LAST_LINE.strip()}' EXIT\n{body}\n")
        shown = str(job.status)
        on_progress(shown)
        for _ in monitor.watch(lambda _: pass_on_new_lines()):
            if job.status.state == "pending" and str(job.status) != shown:
                shown = str(job.status)
                on_progress(shown)
        pass_on_new_lines()
        if job.status.state == "failed" and not scheduler.read_log(job):
            raise SchedulerError(f"{job.status.fault}; it left no output, so check that the nodes can write to {jobs}")
        if job.status.fault:
            raise SchedulerError(job.status.fault)
    finally:
        if not job.status.has_ended:
            with suppress(SchedulerError):
                scheduler.cancel([job])
        shutil.rmtree(job.folder, ignore_errors=True)
