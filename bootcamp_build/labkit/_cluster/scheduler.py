"""What a scheduler must do, and the jobs and clusters that it does it with."""

import os
import re
import socket
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any, Literal, NamedTuple

from .._system.machine import Machine
from .._system.subprocesses import capture

# A runner's keys from book.yml.
Settings = Mapping[str, Any]
OnProgress = Callable[[str], None]
State = Literal["pending", "running", "suspended", "completing", "completed", "failed", "killed", "unknown"]
SCRIPT = "job.sh"


class SchedulerError(RuntimeError):
    """The scheduler refused a request, or a job ended badly."""


class ControllerUnreachable(SchedulerError):
    """The scheduler did not answer, so the request may be tried again."""

    def __init__(self, scheduler: str, message: str) -> None:
        super().__init__(message)
        self.scheduler = scheduler


class QueueFull(SchedulerError):
    """The user has as many jobs as the site allows."""


@dataclass(frozen=True)
class JobStatus:
    """`reason` says why a job is pending. `fault` says why it has not done its work, and never will."""

    id: str = ""
    state: State = "pending"
    reason: str = ""
    time_left: str = ""
    fault: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in ("completed", "failed", "killed", "unknown")

    def __str__(self) -> str:
        return f"job {self.id} {self.state}" + (f" ({self.reason})" if self.reason else "")


@dataclass(eq=False)
class ScheduledJob:
    """`folder` holds its script and log. It is known by its name, since ids are reused and a reply can be lost."""

    name: str
    folder: Path
    status: JobStatus = field(default_factory=JobStatus)

    @classmethod
    def under(cls, parent: Path, label: str) -> "ScheduledJob":
        """Return a job with a new name, and a folder of that name."""
        name = unique_name(label)
        return cls(name, parent / name)


class NodeSize(NamedTuple):
    gpus: int
    shards: int
    cpus: int
    memory_mib: int


@dataclass(frozen=True)
class NodeGroup(Machine):
    """`nodes` nodes that each have at least these GPUs. `gpu_type` is empty if there is no choice.

    `cpus` and `memory_mib` are the least that falls to those GPUs on any of the nodes, and `sizes` describe each node.
    """

    gpu_type: str = ""
    cpus: int = 1
    memory_mib: int = 0
    sizes: tuple[NodeSize, ...] = ()

    @property
    def is_sliced(self) -> bool:
        return any(gpu.uuid != gpu.card for gpu in self.gpus)


def best_first(groups: Iterable[NodeGroup]) -> tuple[NodeGroup, ...]:
    """Put the group with no GPU first. Then come whole cards, newest first, and then MIG slices, largest first."""

    def rank(group: NodeGroup) -> tuple[object, ...]:
        quality = [(-float(gpu.capability), -gpu.memory_mib) for gpu in group.gpus[:1]]
        return group.is_sliced, quality, group.gpu_type, len(group.gpus)

    return tuple(sorted(groups, key=rank))


@dataclass(frozen=True)
class Partition:
    """A partition or queue. `members` has each usable node's GPU and CPU counts, and `excluded` lists the others.

    A limit on memory is 0 if there is none.
    """

    name: str
    groups: tuple[NodeGroup, ...]
    max_minutes: int | None = None
    excluded: str = ""
    members: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    most_mib_a_node: int = 0
    most_mib_a_cpu: int = 0

    @property
    def gpu_types(self) -> list[NodeGroup]:
        """For each type of GPU, the group of all the nodes that have it."""
        widest: dict[str, NodeGroup] = {}
        for group in (group for group in self.groups if group.gpus):
            widest.setdefault(group.gpu_type, group)
        return list(widest.values())

    def capped(self, minutes: int) -> int:
        return min(minutes, self.max_minutes or minutes)


class JobRequest(NamedTuple):
    """The arguments of `BatchScheduler.header`."""

    partition: Partition
    group: NodeGroup
    nodes: int
    gpus: int
    minutes: int


class Allocation(NamedTuple):
    """The job that this process is in. `variables` are those that the scheduler set for it."""

    node: str = ""
    nodes: int = 1
    cpus: int = 1
    variables: Mapping[str, str] = {}


class Scheduler(ABC):
    """Starts, polls and cancels jobs. `title` is its name in messages."""

    title: str
    log_name: str
    poll_seconds = 1.0

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or {}

    @abstractmethod
    def submit(self, job: ScheduledJob, env: Mapping[str, str], on_progress: OnProgress) -> JobStatus:
        """Submit the SCRIPT in the job's folder exactly once. It must start there, and write its log there."""

    @abstractmethod
    def poll(self, jobs: Sequence[ScheduledJob]) -> list[JobStatus]:
        """Return each job's status, with one query if possible."""

    @abstractmethod
    def cancel(self, jobs: Sequence[ScheduledJob]) -> None:
        """Cancel the jobs that have not ended, even one whose id never arrived."""

    def jobs_under(self, folder: Path) -> list[ScheduledJob]:
        """Find this user's jobs that run in `folder` or below it, even if it has been deleted."""
        return []

    def node_address(self) -> str:
        """Return the address at which the machine that submitted this job reaches it."""
        return socket.gethostname()

    def read_log(self, job: ScheduledJob) -> str:
        return read_shared(job.folder / self.log_name).decode(errors="replace")


class BatchScheduler(Scheduler):
    """A cluster's scheduler. The methods that are not abstract suit jobs of one node."""

    @abstractmethod
    def partition(self) -> Partition:
        """Describe the nodes that the settings allow."""

    @abstractmethod
    def header(
        self, partition: Partition, group: NodeGroup, nodes: int, gpus: int, minutes: int, may_share: bool = True
    ) -> str:
        """Return a script up to its commands. `gpus` are per node, and with `may_share` part of one will do."""

    def for_node(self, node: str) -> "BatchScheduler":
        """Return a scheduler whose jobs run on that node."""
        return type(self)({**self.settings, "nodelist": node})

    def exporting(self, names: Sequence[str]) -> "BatchScheduler":
        """Return a scheduler whose jobs inherit these variables, even if its settings pass on few others."""
        return self

    def unavailable_nodes(self) -> dict[str, tuple[str, str]]:
        """Return the nodes that take no jobs, each with its state and the command that returns it to service."""
        return {}

    def node_starts(self) -> dict[str, str]:
        """Return when each node last started, which it does to take a new driver or system."""
        return {}

    def allocation(self) -> Allocation:
        return Allocation()

    def counts_gpus(self) -> bool:
        """Return whether this job was given GPUs by number, and not merely whole nodes."""
        return True

    def granted_gpus(self) -> dict[str, int]:
        """Count this job's GPUs on each of its nodes, if the scheduler can tell."""
        return {}

    def run_on_each_node(self, command: str, timeout: float) -> "CompletedProcess[str]":
        return capture(["bash", "-c", command], timeout=timeout)


def unique_name(label: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_.]+', '-', label)[:60]}-{uuid.uuid4().hex[:10]}"


def read_shared(path: Path, start: int = 0) -> bytes:
    """Read a file that another node writes. Return nothing if it has not arrived."""
    try:
        # Listing the folder makes an NFS client forget that the file was absent.
        os.listdir(path.parent)
        with path.open("rb") as file:
            file.seek(start)
            return file.read()
    except OSError:
        return b""
