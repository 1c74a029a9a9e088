"""Ask compute nodes what a scheduler cannot tell: their software, and the GPUs that they really have."""

import hashlib
import json
import logging
import os
import shlex
import socket
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from ..machine import Gpu, Machine, cpu_model, detect, find_tool, software_in
from ..tiers import Needs
from .monitor import follow
from .scheduler import BatchScheduler, NodeGroup, OnProgress, Partition, SchedulerError

log = logging.getLogger(__name__)
_CACHE_SECONDS = 24 * 3600
_MARK = "labkit node: "


@dataclass(frozen=True)
class NodeInfo:
    """`granted` counts the GPUs that the job has there. With no nvidia-smi there, `machine` has none."""

    name: str
    cpu: str
    granted: int
    has_nvidia_smi: bool
    machine: Machine


def probe_command(tools: Collection[str], packages: Collection[str]) -> str:
    """Return the shell command that asks one node."""
    importable_from = Path(__file__).parents[__name__.count(".")]
    wanted = json.dumps({"tools": sorted(tools), "packages": sorted(packages)})
    run = shlex.join([sys.executable, "-c", f"from {__name__} import main; main()", wanted])
    return f"cd {shlex.quote(str(importable_from))} && {run}"


def parse_answers(output: str) -> list[NodeInfo]:
    found = (json.loads(line.removeprefix(_MARK)) for line in output.splitlines() if line.startswith(_MARK))
    return sorted((NodeInfo(machine=_machine(each.pop("machine")), **each) for each in found), key=attrgetter("name"))


def main() -> None:
    """Print this node's answer, as a line that `parse_answers` reads."""
    name = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace("NoDevFiles", "")
    granted = len(visible.split(",")) if visible else int(os.environ.get("SLURM_GPUS_ON_NODE") or 0)
    node = NodeInfo(name, cpu_model(), granted, bool(find_tool("nvidia-smi")), detect([json.loads(sys.argv[1])]))
    print(_MARK + json.dumps(asdict(node), default=sorted))


def _machine(saved: Mapping[str, Any]) -> Machine:
    gpus = tuple(Gpu(**gpu) for gpu in saved["gpus"])
    return Machine(gpus, tools=frozenset(saved["tools"]), packages=frozenset(saved["packages"]))


def survey(
    scheduler: BatchScheduler,
    partition: Partition,
    needs: Sequence[Needs],
    cache: Path,
    on_progress: OnProgress,
    may_submit: bool = True,
) -> Partition:
    """Update the partition from a short job on one node. If no job is allowed, this machine's software stands in."""
    tools, packages = software_in(needs).values()
    with_gpus = [group for group in partition.groups if group.gpus and any(each.get("gpus") for each in needs)]
    group = next(filter(_is_unknown, with_gpus), [*with_gpus, *partition.groups][0])
    asks_for_a_kind = any(each.get("capability") or each.get("gpu_memory") for each in needs)
    if not tools and not packages and not (asks_for_a_kind and _is_unknown(group)):
        return partition

    header = scheduler.header(partition, group, 1, min(1, len(group.gpus)), partition.capped(5))
    command = probe_command(tools, packages)
    saved = cache / hashlib.sha256((header + command).encode(errors="replace")).hexdigest()[:16]
    nodes = []
    with suppress(OSError, ValueError, KeyError):
        if time.time() - saved.stat().st_mtime < _CACHE_SECONDS:
            nodes = parse_answers(saved.read_text(encoding="utf-8"))
    log.debug("cache %s for the survey of a node", "hit" if nodes else "miss")
    if not nodes and may_submit:
        output: list[str] = []
        try:
            follow(scheduler, header, command, cache, output.append, on_progress)
            if not (nodes := parse_answers("".join(output))):
                raise SchedulerError("its output did not arrive")
        except SchedulerError as error:
            raise SchedulerError(f"could not survey a node: {error}\n{''.join(output)[-2000:]}".strip()) from None
        saved.write_text("".join(output), encoding="utf-8")
    found = nodes[0].machine if nodes else replace(detect(needs), gpus=())
    return replace(partition, groups=tuple(_updated(each, group, found) for each in partition.groups))


def _is_unknown(group: NodeGroup) -> bool:
    return bool(group.gpus) and group.gpus[0].capability == "0.0"


def _updated(group: NodeGroup, asked: NodeGroup, found: Machine) -> NodeGroup:
    if found.gpus and _is_unknown(group) and group.gpu_type == asked.gpu_type:
        real = found.gpus[0]
        cards = (replace(gpu, capability=real.capability, memory_mib=real.memory_mib) for gpu in group.gpus)
        group = replace(group, gpus=tuple(cards))
    return replace(group, tools=found.tools, packages=found.packages)
