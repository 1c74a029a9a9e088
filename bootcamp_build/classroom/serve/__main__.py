"""Become the seat's JupyterLab, or the container that holds it."""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

from bootcamp_build.backends.engines import Container, container_gpus
from bootcamp_build.backends.relay import ContainerSpec
from bootcamp_build.backends.schedulers import find_scheduler
from bootcamp_build.gate.secrets import secrets_among
from bootcamp_build.labkit.files import write_atomically
from bootcamp_build.labkit.machine import search_path, visible_gpus
from bootcamp_build.labkit.scheduling.scheduler import BatchScheduler
from bootcamp_build.util import processes

from .spec import JUPYTER, NODE, ServerSpec, container_name, job_in

# Without it, a seat could submit no job on a cluster that uses tokens.
_FOR_SCHEDULERS = ("SLURM_JWT",)


def main(folder: Path) -> None:
    spec, script, own = ServerSpec.read(folder), Path(__file__).with_name("lab.py"), folder / JUPYTER
    if spec.parent:
        processes.signal_when_parent_ends(signal.SIGTERM)
        if os.getppid() != spec.parent:
            sys.exit("the command that started this server has ended")
    # A seat is started by the instructor, and used by someone else.
    for name in {name for name, _ in secrets_among(os.environ)} - {*spec.secrets, *_FOR_SCHEDULERS}:
        del os.environ[name]
    os.environ.update(spec.env, PATH=search_path())
    scheduler = find_scheduler(job_in(folder)[1])
    write_atomically(folder / NODE, scheduler.node_address().encode())
    command = [sys.executable, str(script), str(own)]
    if spec.engine:
        gpus = container_gpus([gpu.uuid for gpu in visible_gpus()])
        inside = {"CUDA_VISIBLE_DEVICES": ",".join(gpus), "HOME": str(own), "USER": "attendee"}
        spec = replace(spec, env=spec.env | inside)
        read_only = [str(script.parent), *spec.data]
        image = ContainerSpec(spec.engine, spec.image, [spec.workspace], read_only, spec.cluster, str(folder / "jobs"))
        container = Container(spec.workspace, gpus, [str(own)], name=container_name(folder))
        variables = scheduler.allocation().variables if isinstance(scheduler, BatchScheduler) else {}
        secrets = {name: os.environ[name] for name in spec.secrets if name in os.environ}
        own.mkdir(exist_ok=True)
        command = image.command('exec python3 "$@"', command[1:], container, {**variables, **secrets}, own)
    spec.write(own)
    os.chdir(spec.workspace)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
