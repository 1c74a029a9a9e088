"""Learn what sinfo cannot tell, from a job of a few seconds: a node's software, and a GPU whose type says nothing."""

import hashlib
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..machine import Machine, detect, software_in
from ..tiers import Needs
from . import Settings, job, probe, script
from .commands import SlurmError
from .nodes import Nodes, Partition

_TRUSTED_SECONDS = 24 * 3600


def surveyed(
    settings: Settings,
    partition: Partition,
    needs: Sequence[Needs],
    memory: Path,
    on_progress: Callable[[str], None],
    may_submit: bool = True,
) -> Partition:
    """The answer is kept in the folder `memory` for a day. With no job allowed, this machine's software stands in."""
    tools, packages = software_in(needs).values()
    with_gpus = [kind for kind in partition.kinds if kind.gpus] if any(each.get("gpus") for each in needs) else []
    kind = next((each for each in with_gpus if _is_unknown(each)), [*with_gpus, *partition.kinds][0])
    asks_for_a_kind = any(each.get("capability") or each.get("gpu_memory") for each in needs)
    if not tools and not packages and not (asks_for_a_kind and _is_unknown(kind)):
        return partition

    head = script.head(settings, partition, kind, 1, min(1, len(kind.gpus)), min(5, partition.most_minutes or 5))
    command = probe.command(tools, packages)
    note = memory / hashlib.sha256((head + command).encode(errors="replace")).hexdigest()[:16]
    nodes = []
    with suppress(OSError, ValueError):
        if time.time() - note.stat().st_mtime < _TRUSTED_SECONDS:
            nodes = probe.answers(note.read_text(encoding="utf-8"))
    if not nodes and may_submit:
        output = _ask(head, command, memory, on_progress)
        note.write_text(output, encoding="utf-8")
        nodes = probe.answers(output)
    found = nodes[0].machine if nodes else replace(detect(needs), gpus=())
    return replace(partition, kinds=tuple(_informed(each, kind, found) for each in partition.kinds))


def forget(memory: Path) -> None:
    shutil.rmtree(memory, ignore_errors=True)


def _ask(head: str, command: str, memory: Path, on_progress: Callable[[str], None]) -> str:
    output: list[str] = []
    try:
        job.follow(head, command, memory, output.append, on_progress)
        if not probe.answers("".join(output)):
            raise SlurmError("its output did not arrive")
    except SlurmError as error:
        raise SlurmError(f"could not survey a node: {error}\n{''.join(output)[-2000:]}".strip()) from None
    return "".join(output)


def _is_unknown(kind: Nodes) -> bool:
    return bool(kind.gpus) and kind.gpus[0].capability == "0.0"


def _informed(kind: Nodes, asked: Nodes, found: Machine) -> Nodes:
    if found.gpus and _is_unknown(kind) and kind.gpu_type == asked.gpu_type:
        real = found.gpus[0]
        cards = (replace(gpu, capability=real.capability, memory_mib=real.memory_mib) for gpu in kind.gpus)
        kind = replace(kind, gpus=tuple(cards))
    return replace(kind, tools=found.tools, packages=found.packages)
