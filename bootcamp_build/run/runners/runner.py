"""What a runner must do. `local` forks workers on this machine, and `batch` submits them to any cluster's scheduler."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bootcamp_build.run.host import Host
from bootcamp_build.run.jobs import Job

# Takes a job's name and its state, which is empty once it has ended.
Progress = Callable[[str, str], None]


@dataclass(frozen=True)
class FinishedJob:
    """`fault` is set if the machine or the cluster let the lesson down, whatever the folder holds."""

    job: Job
    folder: Path
    hardware: str = ""
    driver: str = ""
    fault: str = ""
    log: str = ""
    warnings: Sequence[str] = ()
    nodes: Sequence[str] = ()


class Runner(Protocol):
    host: Host

    def script(self, job: Job) -> str:
        """Return the batch script that would run the job, if any. Raise `SchedulerError` if none could."""

    def node_starts(self) -> dict[str, str]:
        """Return when each of a cluster's nodes last started."""

    def run_all(self, jobs: Sequence[Job]) -> Generator[FinishedJob, None, None]:
        """Start the jobs in order, and yield each as it ends. Closing the iterator ends those that are left."""
