"""Become the seat's JupyterLab, or the container that holds it."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bootcamp_build.backends import processes, sandbox
from bootcamp_build.backends.engines import Container, container_gpus
from bootcamp_build.backends.relay import ContainerSpec
from bootcamp_build.backends.sandbox import software
from bootcamp_build.backends.schedulers import find_scheduler
from bootcamp_build.gate.secrets import secrets_among
from bootcamp_build.labkit._cluster.scheduler import BatchScheduler
from bootcamp_build.labkit._system.files import write_atomically
from bootcamp_build.labkit._system.machine import search_path, visible_gpus

from .spec import HOME, JUPYTER, NODE, ServerSpec, container_name, job_in

# Without it, a seat could submit no job on a cluster that uses tokens.
_FOR_SCHEDULERS = ("SLURM_JWT",)


def main(folder: Path) -> None:
    spec = ServerSpec.read(folder)
    script = Path(__file__).with_name("lab.py")
    own = folder / JUPYTER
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
        spec = replace(
            spec, env=spec.env | {"HOME": str(folder / HOME), "USER": "attendee", "CUDA_VISIBLE_DEVICES": _gpus(spec)}
        )
        variables = scheduler.allocation().variables if isinstance(scheduler, BatchScheduler) else {}
        command = _contained(command, spec, folder, variables)
    spec.write(own)
    os.chdir(spec.workspace)
    os.execvp(command[0], command)


def _gpus(spec: ServerSpec) -> str:
    # A sandbox numbers the GPUs as the host does.
    if spec.engine == sandbox.NAME and "CUDA_VISIBLE_DEVICES" in os.environ:
        return os.environ["CUDA_VISIBLE_DEVICES"]
    return ",".join(container_gpus([gpu.uuid for gpu in visible_gpus()]))


def _contained(command: Sequence[str], spec: ServerSpec, folder: Path, of_the_job: Mapping[str, str]) -> list[str]:
    python, script, own = command
    variables = {name: value for name, value in of_the_job.items() if name not in _FOR_SCHEDULERS}
    variables |= {name: os.environ[name] for name in spec.secrets if name in os.environ}
    if spec.engine == sandbox.NAME:
        problem = sandbox.problem()
        if problem:
            sys.exit(f"this node has no sandbox for seats: {problem}; give --container ENGINE, or --trust-attendees")
        variables = software.variables() | variables | spec.env
    else:
        python = "python3"
    read_only = [os.path.dirname(script), *spec.data]
    jobs = str(folder / "jobs")
    image = ContainerSpec(spec.engine, spec.image, [spec.workspace], read_only, spec.cluster, jobs, spec.hidden)
    gpus = list(filter(None, spec.env["CUDA_VISIBLE_DEVICES"].split(",")))
    container = Container(spec.workspace, gpus, [own], name=container_name(folder))
    Path(own).mkdir(exist_ok=True)
    return image.command('exec "$@"', [python, script, own], container, variables, Path(own))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
