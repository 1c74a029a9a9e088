"""Let a container use Slurm. Its `srun` is a stand-in that asks the host, which starts each task in the same image.

Binding the host's Slurm into the image would need the two to share a C library, and would let a seat out of its
container. `client.py` is the stand-in, `server.py` answers it, and `task.py` runs on each node.
"""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from bootcamp_build import installation
from bootcamp_build.backends.engines import Container
from bootcamp_build.backends.sandbox import find_runtime
from bootcamp_build.diagnostics import MachineError
from bootcamp_build.labkit._system.subprocesses import popen

RELAYED_COMMANDS = ("srun", "scontrol", "sinfo")
# How the server hands a task to `task.py`. Unlike a command line, a process's variables are private.
TASK_VARIABLE = "BOOTCAMP_CONTAINER_TASK"
# How long a container may take to start and read its variables.
_START_SECONDS = 600


@dataclass(frozen=True)
class ContainerSpec:
    """An image, and the folders that it may see. With a runner's `settings` it may submit jobs, kept under `jobs`."""

    engine: str
    image: str
    mounts: Sequence[str]
    read_only: Sequence[str]
    settings: Mapping[str, Any] | None = None
    jobs: str = ""
    hidden: Sequence[str] = ()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def command(
        self,
        script: str,
        arguments: Sequence[str],
        container: Container,
        variables: Mapping[str, str],
        scratch: Path,
        with_slurm: bool = True,
    ) -> list[str]:
        """Return the command that runs a shell script in the image, and start its relay, which ends when we do.

        `container` has no mounts but those of this one run, which must include `scratch`.
        """
        inside = {**variables, "CUDA_VISIBLE_DEVICES": ",".join(container.gpus)}
        # Through a pipe: some are secrets, which no file or command line may hold, and engines differ in quoting.
        lines = [f"export {name}={shlex.quote(value)}" for name, value in inside.items() if name.isidentifier()]
        read_only = list(self.read_only)
        if with_slurm and shutil.which("srun"):
            folder = self._start_relay()
            read_only.append(folder)
            lines.append(f'export PATH={shlex.quote(folder)}:"$PATH"')
        settings = scratch / "environment"
        _serve_once(settings, os.fsencode("\n".join([*lines, ""])))
        mounts = [*self.mounts, *container.mounts]
        whole = replace(container, mounts=mounts, read_only=read_only, hidden=self.hidden)
        return find_runtime(self.engine).run_command(
            self.image, ["sh", "-c", f'. "$0"\n{script}', str(settings), *arguments], whole
        )

    def _start_relay(self) -> str:
        """Return the folder of the stand-ins."""
        command = [*installation.module(f"{__name__}.server"), str(os.getpid())]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": None}
        server = popen(command, cwd=installation.HOME, env=installation.environment(), text=True, **pipes)
        assert server.stdin
        assert server.stdout
        with server.stdin, server.stdout:
            print(self.to_json(), file=server.stdin, flush=True)
            folder = server.stdout.readline().strip()
            if not folder:
                raise MachineError("the container's link to Slurm did not start")
        return str(folder)


def _serve_once(path: Path, content: bytes) -> None:
    """Make a named pipe, whose first reader gets `content`. The writer is a process, since the caller may exec."""
    path.unlink(missing_ok=True)
    os.mkfifo(path, 0o600)
    command = ["timeout", str(_START_SECONDS), "sh", "-c", 'exec cat >"$0"', str(path)]
    writer = popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, pipesize=max(len(content), 2**16))
    assert writer.stdin
    with writer.stdin:
        writer.stdin.write(content)
