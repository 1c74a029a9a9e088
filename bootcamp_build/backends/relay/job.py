"""Submit a job for a container, and stream its output. The arguments are its type of GPU, nodes, GPUs and minutes."""

import json
import os
import shlex
import signal
import sys
from functools import partial
from pathlib import Path

from bootcamp_build import installation
from bootcamp_build.backends.relay import TASK_VARIABLE, ContainerSpec
from bootcamp_build.backends.relay.requests import TASK
from bootcamp_build.labkit._cluster.monitor import follow
from bootcamp_build.labkit._cluster.scheduler import JobRequest, SchedulerError
from bootcamp_build.labkit._cluster.slurm import SlurmScheduler, relayed
from bootcamp_build.labkit.tiers import fitting


def main(gpu_type: str, nodes: int, gpus: int, minutes: int) -> None:
    # So that `follow` cancels the job.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    spec = ContainerSpec.from_json(json.loads(os.environ[TASK_VARIABLE])["spec"])
    slurm = SlurmScheduler(spec.settings)
    partition = slurm.partition()
    groups = [group for group in partition.groups if group.gpu_type == gpu_type]
    group = fitting({"nodes": nodes, "gpus": gpus}, groups)
    if not group:
        raise SchedulerError(f"partition {partition.name} has no {nodes} nodes of {gpus} GPUs")
    request = JobRequest(partition, group, nodes, gpus, partition.capped(max(1, minutes)))
    body = f"cd {shlex.quote(str(installation.HOME))}\n{shlex.join(TASK)}"
    show = partial(print, flush=True)
    follow(slurm, request, body, Path(spec.jobs), partial(show, end=""), partial(show, relayed.PROGRESS), os.environ)


if __name__ == "__main__":
    try:
        main(sys.argv[1], *map(int, sys.argv[2:]))
    except SchedulerError as error:
        sys.exit(f"{relayed.FAULT}{' '.join(str(error).split())}")
