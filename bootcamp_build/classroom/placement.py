"""Where seats run and what each holds, as a job script and a server spec."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self

from bootcamp_build.backends.schedulers import BatchRunnerConfig, Capacity
from bootcamp_build.book.selection import select_runner
from bootcamp_build.classroom import servers
from bootcamp_build.classroom.serve.spec import ServerSpec
from bootcamp_build.classroom.state import SeatOptions
from bootcamp_build.diagnostics import MachineError, UsageError
from bootcamp_build.labkit._cluster.scheduler import JobRequest
from bootcamp_build.labkit._system.machine import visible_gpus
from bootcamp_build.model.book import Book

_HOURS = 8


@dataclass(frozen=True)
class Placement:
    """`gpus` are for CUDA_VISIBLE_DEVICES, to be dealt out in turn. `template` is what every seat's spec shares.

    On a cluster, seats fill the `pools` in order, and each pool has its own script.
    """

    scheduler: str
    scripts: Sequence[str]
    gpus: Sequence[str]
    template: ServerSpec
    pools: Sequence["_Pool"] = ()

    @classmethod
    def of(cls, book: Book, options: SeatOptions, note: Callable[[str], None], with_start: bool = True) -> Self:
        runner = select_runner(book, options.runner or "local")
        if with_start and not options.container and not find_spec("jupyterlab"):
            raise MachineError("JupyterLab is not installed; run `pip install jupyterlab`, or give --container ENGINE")
        env = {**book.environments[environment_of(book, options)].env, **runner.env, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        cluster = book.attendee_settings(options.runner)
        if isinstance(runner, BatchRunnerConfig):
            pools = _pools(runner, options, note)
            scripts = [book.template("class/seat.sbatch", head=pool.header, start=servers.START) for pool in pools]
            # The SSH tunnel ends on the login node, so a compute node has to answer from outside.
            template = ServerSpec("", "", options.ip or "0.0.0.0", 0, env, cluster=cluster)
            return cls(runner.kind, scripts, [] if pools[0].has_gpu else [""], template, pools)
        gpus = [gpu.id for gpu in visible_gpus() if options.hold != "none"]
        if options.hold in ("gpu", "shard") and not gpus:
            raise MachineError(f"this machine shows no GPU; leave out --hold {options.hold}, or give --runner")
        template = ServerSpec("", "", options.ip or "127.0.0.1", 0, env, cluster=cluster)
        return cls(runner.kind, [servers.START], gpus or [""], template)

    def script(self, number: int = 1) -> str:
        """Return the script of seat `number`. One for which there is no room waits for the best GPU."""
        ends = accumulate(pool.capacity.on_the_nodes for pool in self.pools)
        return self.scripts[next((index for index, end in enumerate(ends) if number <= end), 0)]

    def warnings(self, count: int) -> Iterator[str]:
        """Say what would keep a class of this size from all working at once on the best GPUs."""
        if not self.pools:
            return
        capacity = self.pools[0].capacity
        on_the_nodes = sum(pool.capacity.on_the_nodes for pool in self.pools)
        if capacity.allowed < min(count, on_the_nodes):
            fix = "ask the site to raise it, or let people use their own accounts with `bootcamp class publish`"
            cause = f"all are your jobs, and {capacity.limit}"
            yield f"Only {capacity.allowed} of {count} seats can run at once: {cause}; {fix}"
        elif on_the_nodes < count:
            fix = "give --hold shard or --hold none, or use more nodes" if self.pools[0].has_gpu else "use more nodes"
            yield f"Only {on_the_nodes} of {count} seats fit on this runner's nodes, and the rest will wait; {fix}"
        others = [pool.gpu_type for pool in self.pools[1:] if count > capacity.on_the_nodes]
        if others:
            best = f"The first {capacity.on_the_nodes} seats get {self.pools[0].gpu_type}"
            yield f"{best}, and later ones {', then '.join(others)}"

    @property
    def is_batch(self) -> bool:
        return self.scheduler != "local"

    def inside(self, engine: str, image: str, readable: Sequence[Path], hidden: Sequence[Path] = ()) -> Self:
        template = replace(self.template, engine=engine, image=image)
        template = replace(template, data=list(map(str, readable)), hidden=list(map(str, hidden)))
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


def labs_of_other_images(book: Book, options: SeatOptions) -> list[str]:
    """A seat has one image, and these labs need another."""
    return [lab.id for lab in book.labs if lab.environment != environment_of(book, options)]


def account_header(book: Book, options: SeatOptions, note: Callable[[str], None]) -> str:
    """Return the start of a Slurm job that holds a JupyterLab in someone's own account."""
    runner = select_runner(book, options.runner or "local")
    if isinstance(runner, BatchRunnerConfig):
        return _pools(runner, options, note)[0].header
    gpu = "" if options.hold == "none" else "#SBATCH --gpus-per-node=1\n"
    return f"#!/bin/bash\n{gpu}#SBATCH --time={math.ceil(60 * (options.hours or _HOURS))}\n#SBATCH --export=ALL\n"


class _Pool(NamedTuple):
    """The seats that one type of GPU can hold. `header` is their script up to its commands."""

    header: str
    gpu_type: str
    has_gpu: bool
    capacity: Capacity


def _pools(runner: BatchRunnerConfig, options: SeatOptions, note: Callable[[str], None]) -> list[_Pool]:
    """Return a pool for each type of GPU, best first."""
    settings = runner.settings()
    partition = runner.scheduler().partition()
    hold = options.hold or ("none" if not partition.gpu_types else "shard" if settings.get("shards") else "gpu")
    if hold != "none" and not partition.gpu_types:
        fix = "give --hold none, or use another partition; if Slurm does not count its GPUs, give the runner node_gpus"
        raise MachineError(f"partition {partition.name} has no GPU; {fix}")
    wanted = math.ceil(60 * (options.hours or _HOURS))
    minutes = partition.capped(wanted)
    if minutes < wanted:
        note(f"A seat lasts {minutes} minutes, which is all that partition {partition.name} allows")
    runner = runner.model_copy(update={"shards": settings.get("shards", 1) if hold == "shard" else None})
    gpus = int(hold != "none")
    pools = []
    for group in partition.gpu_types if gpus else partition.groups[:1]:
        request = JobRequest(partition, group, 1, gpus, minutes)
        pools.append(
            _Pool(runner.scheduler().header(*request), group.gpu_type, bool(gpus), runner.capacity_for(request))
        )
    return [pool for pool in pools if pool.capacity.on_the_nodes] or pools[:1]
