"""Where seats run and what each holds, as a job script and a server spec."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from bootcamp_build.backends.engines import Image
from bootcamp_build.backends.schedulers import BatchRunnerConfig
from bootcamp_build.book.model import Book
from bootcamp_build.book.selection import select_runner
from bootcamp_build.classroom import servers
from bootcamp_build.classroom.serve.spec import ServerSpec
from bootcamp_build.classroom.state import SeatOptions
from bootcamp_build.diagnostics import MachineError, UsageError
from bootcamp_build.labkit.machine import visible_gpus

_HOURS = 8


@dataclass(frozen=True)
class Placement:
    """`gpus` are for CUDA_VISIBLE_DEVICES, to be dealt out in turn. `template` is what every seat's spec shares."""

    scheduler: str
    script: str
    gpus: Sequence[str]
    template: ServerSpec

    @classmethod
    def of(cls, book: Book, options: SeatOptions, note: Callable[[str], None], with_start: bool = True) -> Self:
        runner = select_runner(book, options.runner or "local")
        if with_start and not options.container and not find_spec("jupyterlab"):
            raise MachineError("JupyterLab is not installed; run `pip install jupyterlab`, or give --container ENGINE")
        env = {**book.environments[environment_of(book, options)].env, **runner.env, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        if isinstance(runner, BatchRunnerConfig):
            head, has_gpu = _batch_header(runner, options, note)
            script = book.template("class/seat.sbatch", head=head, start=servers.START)
            # The SSH tunnel ends on the login node, so a compute node has to answer from outside.
            template = ServerSpec("", "", options.ip or "0.0.0.0", 0, env)
            return cls(runner.kind, script, [] if has_gpu else [""], template)
        gpus = [gpu.id for gpu in visible_gpus() if options.hold != "none"]
        if options.hold in ("gpu", "shard") and not gpus:
            raise MachineError(f"this machine shows no GPU; leave out --hold {options.hold}, or give --runner")
        return cls(runner.kind, servers.START, gpus or [""], ServerSpec("", "", options.ip or "127.0.0.1", 0, env))

    @property
    def is_batch(self) -> bool:
        return self.scheduler != "local"

    def inside(self, image: Image, data: Sequence[Path]) -> Self:
        template = replace(self.template, engine=image.engine, image=image.reference, data=list(map(str, data)))
        return replace(self, template=template)

    def spec(self, workspace: Path, token: str, port: int, number: int | None = None) -> ServerSpec:
        """Make the spec of seat `number`, or with none, of one person who has all the GPUs."""
        share = self.gpus if number is None or not self.gpus else [self.gpus[(number - 1) % len(self.gpus)]]
        env = self.template.env | ({"CUDA_VISIBLE_DEVICES": ",".join(share)} if share else {})
        return replace(self.template, workspace=str(workspace), token=token, port=port, env=env)


def environment_of(book: Book, options: SeatOptions) -> str:
    if options.environment not in (None, *book.environments):
        raise UsageError(f"the book has no environment '{options.environment}'; it has {', '.join(book.environments)}")
    return options.environment or book.labs[0].environment


def account_header(book: Book, options: SeatOptions, note: Callable[[str], None]) -> str:
    """Return the start of a Slurm job that holds a JupyterLab in someone's own account."""
    if isinstance(runner := select_runner(book, options.runner or "local"), BatchRunnerConfig):
        return _batch_header(runner, options, note)[0]
    gpu = "" if options.hold == "none" else "#SBATCH --gpus-per-node=1\n"
    return f"#!/bin/bash\n{gpu}#SBATCH --time={math.ceil(60 * (options.hours or _HOURS))}\n#SBATCH --export=ALL\n"


def _batch_header(runner: BatchRunnerConfig, options: SeatOptions, note: Callable[[str], None]) -> tuple[str, bool]:
    """Return a seat's script up to its commands, and whether it holds a GPU."""
    settings, partition = runner.settings(), runner.scheduler().partition()
    with_gpus = [group for group in partition.groups if group.gpus]
    hold = options.hold or ("none" if not with_gpus else "shard" if settings.get("shards") else "gpu")
    if hold != "none" and not with_gpus:
        raise MachineError(f"partition {partition.name} has no GPU; give --hold none, or use another partition")
    group = replace(with_gpus[0], gpu_type=settings.get("gpu_type", "")) if hold != "none" else partition.groups[0]
    wanted = math.ceil(60 * (options.hours or _HOURS))
    if (minutes := partition.capped(wanted)) < wanted:
        note(f"A seat lasts {minutes} minutes, which is all that partition {partition.name} allows")
    scheduler = runner.scheduler(shards=settings.get("shards", 1))
    head = scheduler.header(partition, group, 1, int(hold != "none"), minutes, may_share=hold == "shard")
    return head, hold != "none"
