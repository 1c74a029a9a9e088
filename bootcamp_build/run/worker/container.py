"""Start the kernel inside an image. The rest of the worker stays outside, so the image needs only ipykernel."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from bootcamp_build.backends.engines import Container, container_gpus, find_engine

from . import in_kernel
from .protocol import WORKSPACE, Request

# The shell stays, to reap orphans and to report the signal that ends the kernel.
_START = """\
. "$0"
SHELL=$(command -v bash || echo /bin/sh)
export SHELL USER="${USER:-attendee}"
python3 "$@"
exit $?
"""


def kernel_command(
    request: Request, folder: Path, scratch: Path, variables: Mapping[str, str], arguments: Sequence[str]
) -> list[str]:
    assert request.container
    gpus = container_gpus(request.gpus, {**os.environ, **variables})
    (home := scratch / "home").mkdir()
    inside = {**variables, "HOME": str(home), "CUDA_VISIBLE_DEVICES": ",".join(gpus)}
    # In a file, because each engine has its own rules for quoting, and other users can read a command line.
    settings = scratch / "environment"
    lines = (f"export {name}={shlex.quote(value)}\n" for name, value in inside.items() if name.isidentifier())
    settings.write_bytes(os.fsencode("".join(lines)))
    container = Container(
        workdir=str(folder / WORKSPACE / request.working_folder),
        gpus=gpus,
        mounts=[str(folder), str(scratch)],
        read_only=[os.path.dirname(in_kernel.__file__), *request.data],
        name=request.container["name"],
    )
    command = ["sh", "-c", _START, str(settings), *arguments]
    return find_engine(request.container["engine"]).run_command(request.container["image"], command, container)


def remove(request: Request | None) -> None:
    if request and request.container:
        find_engine(request.container["engine"]).remove(request.container["name"])
