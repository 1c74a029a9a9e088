"""Decide how much of a node a job asks for. One that names no memory would, by default, get all of it."""

import re
from typing import NamedTuple

from ..scheduler import NodeGroup, Partition, Settings

_CPUS_FOR_EACH_GPU = 4
_CPUS_WITHOUT_A_GPU = 2
_MIB_FOR_EACH_CPU = 8 * 1024
# A node keeps some memory for its system, which sinfo does not show.
_USABLE_MEMORY = 0.9
_MIB = {"K": 1 / 1024, "M": 1, "G": 1024, "T": 1024**2}


class Share(NamedTuple):
    """What a job holds on each of its nodes. `memory_mib` is 0 if Slurm does not know the nodes' memory."""

    gpus: int
    shards: int
    cpus: int
    memory_mib: int
    is_whole_node: bool


def given_options(settings: Settings) -> dict[str, str]:
    return dict(option[2:].partition("=")[::2] for option in settings.get("options", ()))


def mebibytes(size: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)([KMGT]?)B?", size.upper())
    return int(float(found[1]) * _MIB[found[2] or "M"]) if found else 0


def share_of(settings: Settings, partition: Partition, group: NodeGroup, gpus: int, may_share: bool) -> Share:
    """A job's GPUs get no more than their part of the node, or its other GPUs would stand idle."""
    given = given_options(settings)
    shards = settings.get("shards", 0) if may_share and gpus == 1 else 0
    is_whole_node = "exclusive" in given or bool(gpus and settings.get("node_gpus"))
    if gpus:
        part = gpus / len(group.gpus)
        if shards:
            part *= min(1, shards / max([1, *(size.shards // size.gpus for size in group.sizes)]))
        wanted = _CPUS_WITHOUT_A_GPU if shards else _CPUS_FOR_EACH_GPU * gpus
        cpus = max(1, min(wanted, int(group.cpus * part)))
    else:
        cpus = min(_CPUS_WITHOUT_A_GPU, group.cpus)
        part = cpus / group.cpus
    memory = min(
        int(group.memory_mib * _USABLE_MEMORY * part), _MIB_FOR_EACH_CPU * max(cpus, _CPUS_FOR_EACH_GPU * gpus)
    )
    if given.get("cpus-per-task", "").isdecimal():
        cpus = int(given["cpus-per-task"])
    elif given.get("cpus-per-gpu", "").isdecimal() and gpus:
        cpus = int(given["cpus-per-gpu"]) * gpus
    memory = min(memory, partition.most_mib_a_node or memory, cpus * partition.most_mib_a_cpu or memory)
    for name, count in (("mem", 1), ("mem-per-cpu", cpus), ("mem-per-gpu", gpus)):
        if name in given:
            # To sbatch, 0 means all.
            memory = mebibytes(given[name]) * count or group.memory_mib
    return Share(0 if shards else gpus, shards, max(1, cpus), memory, is_whole_node)
