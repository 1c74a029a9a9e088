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

from .._system.machine import Gpu, Machine, cpu_model, detect, find_tool, software_in
from ..tiers import Needs, fitting
from .monitor import RunJob, follow
from .scheduler import BatchScheduler, JobRequest, NodeGroup, OnProgress, Partition, SchedulerError, best_first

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
    run_job: RunJob = follow,
) -> Partition:
    """Update the partition from short jobs. If no job is allowed, this machine's software stands in."""
    command = probe_command(*software_in(needs).values())
    answers = {}
    for group in _worth_asking(partition, needs):
        request = JobRequest(partition, group, 1, min(1, len(group.gpus)), partition.capped(5))
        saved = cache / hashlib.sha256((scheduler.header(*request) + command).encode(errors="replace")).hexdigest()[:16]
        nodes = []
        with suppress(OSError, ValueError, KeyError):
            if time.time() - saved.stat().st_mtime < _CACHE_SECONDS:
                nodes = parse_answers(saved.read_text(encoding="utf-8"))
        log.debug("cache %s for the survey of a node", "hit" if nodes else "miss")
        if not nodes and may_submit:
            output: list[str] = []
            try:
                run_job(scheduler, request, command, cache, output.append, on_progress, os.environ)
                nodes = parse_answers("".join(output))
                if not nodes:
                    raise SchedulerError("its output did not arrive")
            except SchedulerError as error:
                raise SchedulerError(f"could not survey a node: {error}\n{''.join(output)[-2000:]}".strip()) from None
            cache.mkdir(parents=True, exist_ok=True)
            saved.write_text("".join(output), encoding="utf-8")
        answers[group.gpu_type] = nodes[0].machine if nodes else replace(detect(needs), gpus=())
    return replace(partition, groups=best_first(_updated(each, answers) for each in partition.groups))


def _worth_asking(partition: Partition, needs: Sequence[Needs]) -> list[NodeGroup]:
    """Choose a node of each unknown type of GPU, if that could change the choice, or else one for its software."""
    wanted = [{**each, "tools": (), "packages": ()} for each in needs if each.get("gpus")]
    types = partition.gpu_types if wanted else []
    whole_cards = [group for group in partition.groups if not _is_unknown(group) and not group.is_sliced]
    has_a_choice = len(types) > 1 or any(each.get("capability") or each.get("gpu_memory") for each in wanted)
    is_settled = all(fitting(each, whole_cards) for each in wanted)
    if has_a_choice and not is_settled:
        unknown = list(filter(_is_unknown, types))
        if unknown:
            return unknown
    return [*types, *partition.groups][:1] if any(software_in(needs).values()) else []


def _is_unknown(group: NodeGroup) -> bool:
    return bool(group.gpus) and group.gpus[0].capability == "0.0"


def _updated(group: NodeGroup, answers: Mapping[str, Machine]) -> NodeGroup:
    own = answers.get(group.gpu_type)
    if own and own.gpus and _is_unknown(group):
        real = own.gpus[0]
        cards = (replace(gpu, capability=real.capability, memory_mib=real.memory_mib) for gpu in group.gpus)
        group = replace(group, gpus=tuple(cards))
    found = own or next(iter(answers.values()), group)
    return replace(group, tools=found.tools, packages=found.packages)
