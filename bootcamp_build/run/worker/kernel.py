"""A kernel of this very interpreter or of an image, on private sockets, whatever kernels and settings the user has."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec

from bootcamp_build.backends import sandbox
from bootcamp_build.backends.engines import Container, container_gpus
from bootcamp_build.backends.relay import ContainerSpec
from bootcamp_build.backends.sandbox import software
from bootcamp_build.labkit.claims import CLAIMS_VARIABLE

from . import in_kernel
from .papermill_engine.manager import StrictKernelManager
from .protocol import ACCOUNTS, CLAIMS, USE_LOG, WORKSPACE, Request

_ARGUMENTS = ("-m", "ipykernel_launcher", "-f", "{connection_file}", "--HistoryManager.enabled=False")
# The shell stays, to reap orphans and to report the signal that ends the kernel.
_START = """\
SHELL=$(command -v bash || echo /bin/sh)
export SHELL USER="${USER:-attendee}"
"$@"
exit $?
"""


class PrivateKernelManager(StrictKernelManager):
    def __init__(self, folder: Path, request: Request, scratch: Path) -> None:
        # Not TCP: between choosing a port and binding it, another kernel can take it.
        super().__init__(transport="ipc", ip=str(scratch / "k"), connection_file=str(scratch / "kernel.json"))
        self._folder = folder / WORKSPACE / request.working_folder
        self._is_contained = bool(request.container)
        temporary = scratch / "t"
        temporary.mkdir()
        self._variables = {
            "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(request.cpus),
            "IPYTHONDIR": str(scratch / "ipython"),
            "TMPDIR": str(temporary),
            CLAIMS_VARIABLE: str(folder / CLAIMS),
            **request.env,
        }
        self._command = [request.python or sys.executable, *_ARGUMENTS]
        if request.python:
            path = self._variables.get("PATH", os.environ.get("PATH", os.defpath))
            self._variables["PATH"] = os.pathsep.join([os.path.dirname(request.python), path])
        if request.container:
            self._command = _container_command(request, folder, scratch, self._variables)
            self._variables = {}

    @property
    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(argv=self._command, language="python")

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        options["env"] |= self._variables
        await super().start_kernel(cwd=str(self._folder), stdout=subprocess.DEVNULL, **options)

    def exit_status(self) -> int | None:
        status = super().exit_status()
        # In a container, a shell reports the signal.
        return 128 - status if status and status > 128 and self._is_contained else status


def _container_command(request: Request, folder: Path, scratch: Path, variables: Mapping[str, str]) -> list[str]:
    """Start the kernel in an image or a sandbox. The worker stays outside, so an image needs only ipykernel."""
    assert request.container
    home = scratch / "home"
    home.mkdir()
    engine, image, name = (request.container[key] for key in ("engine", "image", "name"))
    mounts = _kernels_own_files(folder) if request.hidden else [str(folder)]
    read_only = [os.path.dirname(in_kernel.__file__), *request.data]
    spec = ContainerSpec(engine, image, mounts, read_only, hidden=request.hidden)
    gpus = container_gpus(request.gpus, {**os.environ, **variables})
    container = Container(str(folder / WORKSPACE / request.working_folder), gpus, [str(scratch)], name=name)
    inside = {**variables, **{name: os.environ[name] for name in request.secrets}, "HOME": str(home)}
    if request.hidden:
        # With it, the code could submit any job as us.
        inside.pop("SLURM_JWT", None)
    python = "python3"
    if engine == sandbox.NAME:
        python = sys.executable
        inside = software.variables() | inside
    return spec.command(_START, [python, *_ARGUMENTS], container, inside, scratch)


def _kernels_own_files(folder: Path) -> list[str]:
    """Each is mounted alone. With the whole folder, the code could put a link where the worker is about to write."""
    (folder / ACCOUNTS).mkdir()
    (folder / CLAIMS).touch()
    (folder / USE_LOG).touch()
    return [str(folder / name) for name in (WORKSPACE, ACCOUNTS, CLAIMS, USE_LOG)]
