"""Submit, watch and cancel jobs. Ours are known by their unique names, since Slurm reuses ids and may lose a reply."""

import os
import re
import subprocess
import time
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

SCRIPT, LOG = "job.sbatch", "slurm.log"
# How long a controller may be away while jobs run, and how long a node's files may take to show here.
PATIENCE_SECONDS = 600
FILE_LAG_SECONDS = 60

_ENDINGS = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "was cancelled",
    "PREEMPTED": "was preempted",
    "NODE_FAIL": "lost a node",
    "BOOT_FAIL": "had a node that did not boot",
    "TIMEOUT": "reached its time limit",
    "DEADLINE": "missed its deadline",
    "OUT_OF_MEMORY": "ran out of memory (ask for more with --mem, under the runner's options)",
    "UNKNOWN": "is no longer known to Slurm",
}
_NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|Config)|BadConstraints|MaxMemPerLimit|\w+Per(Job|Node)\w*|QOSMin\w+|(Account|QOS)NotAllowed"
    r"|Invalid(Account|QOS)|DependencyNeverSatisfied|Reservation(Deleted|Invalid)"
)
_AWAY = re.compile(
    r"Unable to contact slurm|Socket timed out|Zero Bytes were|Connection refused|Connection reset|Transport endpoint"
    r"|temporarily (unavailable|unable)|in standby mode|backup controller|Communication connection failure",
    re.I,
)
# These would override our scripts and filter our queries, or tie a new job to the one that we are in.
_INHERITED = re.compile(
    r"(SBATCH|SQUEUE|SINFO|SCANCEL|SACCT|SRUN|SLURMD)_.*|SLURM_(?!CONF|JWT|SACK|CLUSTERS$).*|CUDA_VISIBLE_DEVICES"
)

Answer = TypeVar("Answer")


class SlurmError(RuntimeError):
    """Slurm refused, or a job ended badly."""


class ControllerUnreachable(SlurmError):
    """The controller did not answer."""


@dataclass(frozen=True)
class Entry:
    """A job in the queue."""

    id: str
    state: str
    reason: str = ""
    time_left: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDINGS

    @property
    def fault(self) -> str:
        """Why the job has not done its work, and never will."""
        if self.state == "PENDING" and _NEVER_STARTS.fullmatch(self.reason):
            return f"Slurm can never start job {self.id}: {self.reason}"
        return f"Slurm job {self.id} {_ENDINGS[self.state]}" if self.has_ended and self.state != "COMPLETED" else ""

    def __str__(self) -> str:
        reason = f" ({self.reason})" if self.state == "PENDING" and self.reason not in ("", "None") else ""
        return f"job {self.id} {self.state.lower()}{reason}"


class Pace:
    """Spaces out queries: a second apart at first, and up to ten while nothing changes."""

    def __init__(self) -> None:
        self._last, self._gap = time.monotonic(), 1.0

    def is_due(self) -> bool:
        if time.monotonic() - self._last < self._gap:
            return False
        self._last, self._gap = time.monotonic(), min(10.0, self._gap * 1.5)
        return True

    def hurry(self) -> None:
        self._gap = 1.0


def call(*command: str, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    clean = {name: value for name, value in (env or os.environ).items() if not _INHERITED.fullmatch(name)}
    try:
        done = subprocess.run(
            command, cwd=cwd, env=clean, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=120
        )
    except FileNotFoundError:
        raise SlurmError(f"{command[0]} is not on PATH; run this on the cluster's login node") from None
    except subprocess.TimeoutExpired:
        raise ControllerUnreachable(f"{command[0]} did not answer") from None
    if done.returncode:
        lines = (re.sub(r"^\w+: (error|fatal): ", "", line) for line in (done.stderr or done.stdout).splitlines())
        said = "; ".join(filter(None, lines))
        raise (ControllerUnreachable if _AWAY.search(said) else SlurmError)(f"{command[0]}: {said}")
    return done.stdout


def retry(ask: Callable[[], Answer], on_progress: Callable[[str], None], seconds: float = PATIENCE_SECONDS) -> Answer:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return ask()
        except ControllerUnreachable:
            if time.monotonic() > deadline:
                raise
            on_progress("waiting for the Slurm controller")
            time.sleep(3)


def unique_name(label: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_.]+', '-', label)[:60]}-{uuid.uuid4().hex[:10]}"


def submit(folder: Path, name: str, on_progress: Callable[[str], None], env: dict[str, str] | None = None) -> Entry:
    """Submit the script in `folder`, exactly once."""
    # Whole, because Slurm would put the folder in front and then take a % in its path for a pattern.
    log, may_be_queued = str(folder.absolute() / LOG).replace("%", "%%"), False

    def attempt() -> Entry:
        nonlocal may_be_queued
        if may_be_queued and (entry := queue().get(name)):
            return entry
        may_be_queued = True
        reply = call("sbatch", "--parsable", f"--job-name={name}", f"--output={log}", SCRIPT, cwd=folder, env=env)
        # A site's wrapper may print lines of its own, and a federation adds ";cluster".
        if not (id := re.search(r"^(\d+)(;.*)?$", reply, re.M)):
            raise SlurmError(f"sbatch gave no job id: {reply.strip()}")
        return Entry(id[1], "PENDING")

    return retry(attempt, on_progress)


def queue() -> dict[str, Entry]:
    """This user's jobs by name, with those that ended in the last minutes. One query serves any number of jobs."""
    table = call("squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%L|%j|%r")
    rows = (line.split("|", 4) for line in table.splitlines())
    return {row[3]: Entry(row[0], row[1], row[4], row[2]) for row in rows if len(row) == 5}


def recalled(name: str, id: str) -> Entry:
    """How a job ended that the controller has forgotten, if an accounting database knows."""
    try:
        table = call("sacct", "--noheader", "--parsable2", "--allocations", f"--jobs={id}", "--format=JobName,State")
    except SlurmError:
        table = ""
    # A state can read "CANCELLED by 1000".
    states = re.findall(rf"^{re.escape(name)}\|([A-Z_]+)", table, re.M)
    return Entry(id, states[-1] if states and states[-1] in _ENDINGS else "UNKNOWN")


def cancel(names: Collection[str]) -> None:
    if names and (ids := [entry.id for name, entry in queue().items() if name in names and not entry.has_ended]):
        call("scancel", "--quiet", *ids)


def read_log(folder: Path, start: int = 0) -> bytes:
    return read_shared(folder / LOG, start)


def read_shared(path: Path, start: int = 0) -> bytes:
    """A file that another node writes; empty if it has not arrived."""
    try:
        # Listing the folder makes an NFS client forget that the file was absent.
        os.listdir(path.parent)
        with path.open("rb") as file:
            file.seek(start)
            return file.read()
    except OSError:
        return b""
