"""Call Slurm's commands, and translate their errors and job states."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..._system.subprocesses import capture
from ..scheduler import ControllerUnreachable, JobStatus, QueueFull, SchedulerError, State

_STATES: dict[str, State] = {
    "RUNNING": "running", "SUSPENDED": "suspended", "COMPLETING": "completing", "COMPLETED": "completed",
    "FAILED": "failed", "UNKNOWN": "unknown",
}  # fmt: skip
_BAD_ENDINGS = {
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
_UNREACHABLE = re.compile(
    r"Unable to contact slurm|Socket timed out|Zero Bytes were|Connection refused|Connection reset|Transport endpoint"
    r"|temporarily (unavailable|unable)|in standby mode|backup controller|Communication connection failure",
    re.I,
)
# These would override our scripts and filter our queries, or tie a new job to the one that we are in.
_INHERITED = re.compile(
    r"(SBATCH|SQUEUE|SINFO|SCANCEL|SACCT|SRUN|SLURMD)_.*|SLURM_(?!CONF|JWT|SACK|CLUSTERS$).*|CUDA_VISIBLE_DEVICES"
    r"|LABKIT_NODE_GPUS"
)
_OF_THIS_STEP = re.compile(r"TMPDIR|SLURM_((CPU|MEM)_BIND.*|GPUS|GPUS_PER_(TASK|NODE)|GRES|TRES_PER_TASK|DISTRIBUTION)")


def call(*command: str, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Run one of Slurm's commands, and return its output."""
    clean = {name: value for name, value in (env or os.environ).items() if not _INHERITED.fullmatch(name)}
    try:
        done = capture(command, cwd=cwd, env=clean, timeout=120)
    except FileNotFoundError:
        raise SchedulerError(f"{command[0]} is not on PATH; run this on the cluster's login node") from None
    except subprocess.TimeoutExpired:
        raise ControllerUnreachable("Slurm", f"{command[0]} did not answer") from None
    if not done.returncode:
        return done.stdout
    lines = (re.sub(r"^\w+: (error|fatal): ", "", line) for line in (done.stderr or done.stdout).splitlines())
    message = f"{command[0]}: {'; '.join(filter(None, lines))}"
    if _UNREACHABLE.search(message):
        raise ControllerUnreachable("Slurm", message)
    raise (QueueFull if re.search("(Max|Grp)Submit", message) else SchedulerError)(message)


def squeue() -> dict[str, JobStatus]:
    """Return this user's jobs by name, with those that ended in the last minutes."""
    table = call("squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%L|%j|%r")
    rows = (line.split("|", 4) for line in table.splitlines())
    return {row[3]: _status(row[0], row[1], row[4], row[2]) for row in rows if len(row) == 5}


def sacct(name: str, id: str) -> JobStatus:
    """Look up how a job ended that the controller has forgotten. Not every cluster has the database for it."""
    with suppress(SchedulerError):
        options = ["--noheader", "--parsable2", "--allocations", f"--jobs={id}", "--format=JobName,State"]
        # A state can read "CANCELLED by 1000".
        states = re.findall(rf"^{re.escape(name)}\|([A-Z_]+)", call("sacct", *options), re.M) if id else []
        if states:
            status = _status(id, states[-1])
            if status.has_ended:
                return status
    return _status(id, "UNKNOWN")


def for_other_nodes(env: Mapping[str, str]) -> dict[str, str]:
    """Drop this node's temporary folder, and the variables that srun would take for options."""
    return {name: value for name, value in env.items() if not _OF_THIS_STEP.fullmatch(name)}


def is_in_a_step() -> bool:
    """The batch script and salloc's shell are steps too, but hold nothing, and have ids near 2**32."""
    id = os.environ.get("SLURM_STEP_ID", "")
    return id.isdecimal() and int(id) < 2**31


def _status(id: str, state: str, reason: str = "", time_left: str = "") -> JobStatus:
    if state in _BAD_ENDINGS:
        return JobStatus(id, _STATES.get(state, "killed"), fault=f"Slurm job {id} {_BAD_ENDINGS[state]}")
    reason = reason if state == "PENDING" and reason != "None" else ""
    fault = f"Slurm can never start job {id}: {reason}" if _NEVER_STARTS.fullmatch(reason) else ""
    return JobStatus(id, _STATES.get(state, "pending"), reason, time_left, fault)
