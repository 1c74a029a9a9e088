"""Run a job of a few seconds to learn what a scheduler cannot tell: a node's software, and an unknown GPU's kind."""

import hashlib
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..machine import Machine, detect, software_in
from ..tiers import Needs
from . import probe
from .follow import follow
from .scheduler import BatchScheduler, NodeGroup, OnProgress, Partition, SchedulerError

log = logging.getLogger(__name__)
_CACHE_SECONDS = 24 * 3600


def survey(
    scheduler: BatchScheduler,
    partition: Partition,
    needs: Sequence[Needs],
    cache: Path,
    on_progress: OnProgress,
    may_submit: bool = True,
) -> Partition:
    """Return the partition with what one node answered. If no job is allowed, this machine's software stands in."""
    tools, packages = software_in(needs).values()
    with_gpus = [group for group in partition.groups if group.gpus and any(each.get("gpus") for each in needs)]
    group = next(filter(_is_unknown, with_gpus), [*with_gpus, *partition.groups][0])
    asks_for_a_kind = any(each.get("capability") or each.get("gpu_memory") for each in needs)
    if not tools and not packages and not (asks_for_a_kind and _is_unknown(group)):
        return partition

    header = scheduler.header(partition, group, 1, min(1, len(group.gpus)), partition.capped(5))
    command = probe.command(tools, packages)
    saved = cache / hashlib.sha256((header + command).encode(errors="replace")).hexdigest()[:16]
    nodes = []
    with suppress(OSError, ValueError):
        if time.time() - saved.stat().st_mtime < _CACHE_SECONDS:
            nodes = probe.parse_answers(saved.read_text(encoding="utf-8"))
    log.debug("cache %s for the survey of a node", "hit" if nodes else "miss")
    if not nodes and may_submit:
        output: list[str] = []
        try:
            follow(scheduler, header, command, cache, output.append, on_progress)
            if not (nodes := probe.parse_answers("".join(output))):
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
