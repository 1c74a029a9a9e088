"""Become the seat's JupyterLab, or the container that holds it."""

import os
import signal
import socket
import sys
from dataclasses import replace
from pathlib import Path

from bootcamp_build import engines
from bootcamp_build.labkit.machine import search_path, visible_gpus
from bootcamp_build.labkit.slurm import nodes
from bootcamp_build.util import processes
from bootcamp_build.util.files import write_atomically

from .spec import JUPYTER, NODE, ServerSpec, container_name


def main(folder: Path) -> None:
    order, script, own = ServerSpec.read(folder), Path(__file__).with_name("lab.py"), folder / JUPYTER
    if order.parent:
        processes.signal_when_parent_ends(signal.SIGTERM)
        if os.getppid() != order.parent:
            sys.exit("the command that started this server has ended")
    os.environ.update(order.env, PATH=search_path())
    write_atomically(folder / NODE, (nodes.own_address() or socket.gethostname()).encode())
    command = [sys.executable, str(script), str(own)]
    if order.engine:
        granted = filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))
        gpus = [gpu.uuid for gpu in visible_gpus()] or list(granted)
        inside = {"CUDA_VISIBLE_DEVICES": ",".join(gpus), "HOME": str(own), "USER": "attendee"}
        order = replace(order, env=order.env | inside)
        command = engines.run_command(
            order.engine,
            order.image,
            ["python3", *command[1:]],
            folder=order.workspace,
            gpus=gpus,
            mounts=[order.workspace, str(own)],
            read_only=[str(script.parent), *order.data],
            name=container_name(folder),
        )
    order.write(own)
    os.chdir(order.workspace)
    os.execvp(command[0], command)


main(Path(sys.argv[1]))
