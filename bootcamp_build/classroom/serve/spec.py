"""The plain files in a seat's private folder."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from bootcamp_build.labkit._cluster.scheduler import read_shared
from bootcamp_build.labkit._system.files import Private, digest, to_json, write_atomically

# All of the folder that a container sees.
JUPYTER = "jupyter"
HOME = f"{JUPYTER}/home"
NODE = "node"
PORT = f"{JUPYTER}/port"
# A batch job's name, and on a second line its scheduler.
JOB = "job"


@dataclass(frozen=True)
class ServerSpec:
    """How to start one JupyterLab. `port` is tried first, and 0 means any.

    `data` are the folders that it may also read. With a `parent`, the server ends when that process does.
    `cluster` has the runner's settings with which a container may submit jobs.
    `secrets` names those of this process that the server is to have. It gets no other.
    `hidden` are the folders that an attendee must not see.
    """

    workspace: str
    token: str = field(repr=False)
    ip: str
    port: int
    env: dict[str, str]
    engine: str = ""
    image: str = ""
    data: list[str] = field(default_factory=list)
    parent: int = 0
    cluster: dict[str, Any] | None = None
    secrets: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / "order.json").read_bytes()))

    def write(self, folder: Path) -> None:
        write_atomically(folder / "order.json", Private(to_json(asdict(self))))


def job_in(folder: Path) -> tuple[str, str]:
    """Return the name of a seat's job, and its scheduler. A process on this machine has no name."""
    name, _, scheduler = read_shared(folder / JOB).decode(errors="replace").partition("\n")
    # Format 1 had only Slurm, and so no second line.
    return name, (scheduler or "slurm") if name else "local"


def container_name(folder: Path) -> str:
    return f"bootcamp-seat-{digest(bytes(folder.resolve()))[:16]}"
