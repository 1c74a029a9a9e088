"""The plain files in a seat's private folder."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from bootcamp_build.util.files import Private, digest, to_json, write_atomically

# All of the folder that a container sees.
JUPYTER = "jupyter"
NODE = "node"
PORT = f"{JUPYTER}/port"


@dataclass(frozen=True)
class ServerSpec:
    """`port` is a wish, and 0 for any. `data` are the folders that the workspace links to.

    With a `parent`, the server ends when that process does.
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

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / "order.json").read_bytes()))

    def write(self, folder: Path) -> None:
        write_atomically(folder / "order.json", Private(to_json(asdict(self))))


def container_name(folder: Path) -> str:
    return f"bootcamp-seat-{digest(bytes(folder))[:16]}"
