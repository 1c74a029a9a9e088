"""Submit a job from inside a container, which has no sbatch. The host starts it in the same image."""

import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from ..._system.subprocesses import popen
from ..scheduler import BatchScheduler, JobRequest, OnProgress, SchedulerError

# The host puts this program on a container's PATH. Its own lines start with these marks, and the rest are the job's.
PROGRAM = "labkit-job"
PROGRESS = "labkit-job: state: "
FAULT = "labkit-job: fault: "


def is_available() -> bool:
    return bool(shutil.which(PROGRAM))


def follow(
    scheduler: BatchScheduler,
    request: JobRequest,
    body: str,
    jobs: Path,
    on_output: Callable[[str], None],
    on_progress: OnProgress,
    env: Mapping[str, str],
) -> None:
    """Do what `monitor.follow` does. The host has its own copy of the settings, and its own folder for jobs."""
    shape = map(str, (request.nodes, request.gpus, request.minutes))
    fault = "the host could not submit the job"
    with popen(
        [PROGRAM, request.group.gpu_type, *shape, body], env=env, stdout=subprocess.PIPE, errors="replace"
    ) as job:
        try:
            for line in job.stdout or ():
                if line.startswith(PROGRESS):
                    on_progress(line.removeprefix(PROGRESS).strip())
                elif line.startswith(FAULT):
                    fault = line.removeprefix(FAULT).strip()
                else:
                    on_output(line)
        except BaseException:
            job.kill()
            raise
    if job.returncode:
        raise SchedulerError(fault)
