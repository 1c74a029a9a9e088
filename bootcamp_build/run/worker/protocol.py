"""The files in a job's folder. The worker reports facts, and its caller judges them."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

WORKSPACE = "workspace"
PROGRESS = "progress"
CLAIMS = "claims.jsonl"
LOG = "worker.log"
# What the lesson's Pythons read and ran, as in_kernel/every_python writes it.
USE_LOG = "used.log"
# The folder in which each of those Pythons lists the work that it started.
ACCOUNTS = "accounts"
UNSEEN = "the lesson never looked at this failure, so check its result, or tag the cell `raises-exception` to show it"
# Every process of a job inherits this variable, so that they can be found even if the supervisor is killed.
JOB_VARIABLE = "BOOTCAMP_JOB"


class _JsonFile:
    @classmethod
    def read(cls, folder: Path) -> Self | None:
        try:
            return cls(**json.loads((folder / f"{cls.__name__.lower()}.json").read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def write(self, folder: Path) -> None:
        partial = folder / f"{type(self).__name__.lower()}.partial"
        partial.write_text(json.dumps(vars(self)), encoding="ascii")
        partial.replace(partial.with_suffix(".json"))


@dataclass
class Request(_JsonFile):
    """`notebook` holds code cells only. `shipped` are the paths in the lab that must survive.

    On this machine, `gpus` are the UUIDs of those leased. In a batch job, `needs` is what the allocation must have.
    `container` has an engine, an image and a name, and `data` the folders that it must be able to read.
    `python` is the kernel's, for a notebook that has no set-up cell to put it on PATH.
    `secrets` names the variables of the worker's own environment that the kernel must get too.
    With `hidden` folders, the code is someone else's, and must reach neither those nor the worker's own files.
    """

    notebook: dict[str, Any]
    lab: str
    working_folder: str
    timeout: float
    env: dict[str, str]
    shipped: list[str]
    keep_going: bool
    outputs: list[str]
    gpus: list[str] = field(default_factory=list)
    cpus: int = 1
    scheduler: str = ""
    needs: dict[str, Any] = field(default_factory=dict)
    container: dict[str, str] | None = None
    data: list[str] = field(default_factory=list)
    debug: bool = False
    python: str = ""
    secrets: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)


@dataclass
class WorkerResult(_JsonFile):
    """`cells` has an item for each cell that was started: outputs, execution_count, error, claims and deleted."""

    cells: list[dict[str, Any]] = field(default_factory=list)
    ending: Literal["finished", "timeout", "died", "no-kernel"] = "finished"
    exit_status: int | None = None
    detail: str = ""
    seconds: float = 0.0


@dataclass
class SupervisorResult(_JsonFile):
    """What the supervisor saw. `status` is its child's exit status, or minus a signal's number."""

    status: int
    overdue: bool
    gpu: dict[str, float] | None


@dataclass
class AllocationResult(_JsonFile):
    """A batch job's last file. `problem` is the allocation's fault, and `sizes` are those of the files that it made."""

    problem: str = ""
    hardware: str = ""
    driver: str = ""
    warnings: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def sizes_in(folder: Path, request: Request) -> dict[str, int]:
        outputs = [folder / WORKSPACE / request.lab / path for path in request.outputs]
        made = [*folder.glob("*.json"), *outputs, *(path for output in outputs for path in output.rglob("*"))]
        return {str(path.relative_to(folder)): path.stat().st_size for path in made if path.is_file()}

    @classmethod
    def read_delivered(cls, folder: Path) -> Self | None:
        """Read the result, once a shared file system has delivered all of the files."""
        result = cls.read(folder)
        with suppress(OSError):
            # Opened, since NFS may answer a bare stat from its cache.
            if result and all(_size_when_opened(folder / path) == size for path, size in result.sizes.items()):
                return result
        return None


def read_progress(folder: Path) -> int | None:
    """Return the index of the last cell that was started."""
    try:
        return int((folder / PROGRESS).read_text())
    except (OSError, ValueError):
        return None


def read_use_log(path: Path) -> list[tuple[str, str]]:
    """Return the kind and the text of each entry, in order. Nodes that append at once may have torn a line."""
    entries = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            kind, text = line.decode().split(" ")
            entries.append((kind, bytes.fromhex(text).decode(errors="surrogateescape")))
    return list(dict.fromkeys(entries))


def _size_when_opened(path: Path) -> int:
    with path.open("rb") as file:
        return file.seek(0, 2)
