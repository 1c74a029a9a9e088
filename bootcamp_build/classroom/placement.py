"""What each seat holds, and the order and batch script that give it that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from bootcamp_build.book.model import Book
from bootcamp_build.book.selection import select_runner
from bootcamp_build.classroom import servers
from bootcamp_build.classroom.serve.spec import ServerSpec
from bootcamp_build.classroom.state import SeatOptions
from bootcamp_build.diagnostics import MachineError, UsageError
from bootcamp_build.engines import Image
from bootcamp_build.labkit.machine import visible_gpus
from bootcamp_build.labkit.slurm import nodes, script
from bootcamp_build.util import interpreter

_HOURS = 8


@dataclass(frozen=True)
class Placement:
    """`script` is empty on this machine. `gpus` are for CUDA_VISIBLE_DEVICES, to be dealt out in turn."""

    script: str
    gpus: Sequence[str]
    model: ServerSpec

    @classmethod
    def of(cls, book: Book, options: SeatOptions, note: Callable[[str], None], with_start: bool = True) -> Self:
        runner = select_runner(book, options.runner or "local")
        if with_start and not options.container and not find_spec("jupyterlab"):
            raise MachineError("JupyterLab is not installed; run `pip install jupyterlab`, or give --container ENGINE")
        env = {**book.environments[environment_of(book, options)].env, **runner.env, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        if runner.kind == "slurm":
            batch, has_gpu = _batch_script(book, options, note)
            gpus = [] if has_gpu else [""]
        else:
            batch, gpus = "", [gpu.id for gpu in visible_gpus() if options.hold != "none"] or [""]
            if options.hold in ("gpu", "shard") and gpus == [""]:
                raise MachineError(f"this machine shows no GPU; leave out --hold {options.hold}, or give --runner")
        # The SSH tunnel ends on the login node, so a compute node has to answer from outside.
        return cls(batch, gpus, ServerSpec("", "", options.ip or ("0.0.0.0" if batch else "127.0.0.1"), 0, env))

    def inside(self, image: Image, data: Sequence[Path]) -> Self:
        model = replace(self.model, engine=image.engine, image=image.reference, data=list(map(str, data)))
        return replace(self, model=model)

    def order(self, workspace: Path, token: str, port: int, number: int | None = None) -> ServerSpec:
        """With no seat's `number`, for one person who has all the GPUs."""
        share = self.gpus if number is None or not self.gpus else [self.gpus[(number - 1) % len(self.gpus)]]
        env = self.model.env | ({"CUDA_VISIBLE_DEVICES": ",".join(share)} if share else {})
        return replace(self.model, workspace=str(workspace), token=token, port=port, env=env)


def environment_of(book: Book, options: SeatOptions) -> str:
    if options.environment not in (None, *book.environments):
        raise UsageError(f"the book has no environment '{options.environment}'; it has {', '.join(book.environments)}")
    return options.environment or book.labs[0].environment


def _batch_script(book: Book, options: SeatOptions, note: Callable[[str], None]) -> tuple[str, bool]:
    settings = select_runner(book, options.runner or "").for_labkit()
    partition = nodes.partition(settings)
    with_gpus = [kind for kind in partition.kinds if kind.gpus]
    hold = options.hold or ("none" if not with_gpus else "shard" if settings.get("shards") else "gpu")
    if hold != "none" and not with_gpus:
        raise MachineError(f"partition {partition.name} has no GPU; give --hold none, or use another partition")
    kind = replace(with_gpus[0], gpu_type=settings.get("gpu_type", "")) if hold != "none" else partition.kinds[0]
    minutes = math.ceil(60 * (options.hours or _HOURS))
    if (partition.most_minutes or minutes) < minutes:
        minutes = partition.most_minutes or minutes
        note(f"A seat lasts {minutes} minutes, which is all that partition {partition.name} allows")
    settings["shards"] = settings.get("shards", 1) if hold == "shard" else None
    head = script.head(settings, partition, kind, 1, int(hold != "none"), minutes)
    return book.template("class/seat.sbatch", head=head, start=interpreter.in_a_job(servers.COMMAND)), hold != "none"
