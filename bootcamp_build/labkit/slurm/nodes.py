"""Read a partition's nodes from sinfo, and the current job's from scontrol."""

import os
import re
from collections import Counter
from collections.abc import Iterable

from ..machine import Gpu
from ..scheduling.scheduler import NodeGroup, Partition, SchedulerError, Settings
from .commands import call

# Compute capability, and the GB of the smallest variant, by a word in the GPU's type.
_MODELS = {
    "v100": ("7.0", 16), "t4": ("7.5", 16), "a100": ("8.0", 40), "a30": ("8.0", 24), "a10": ("8.6", 24),
    "a40": ("8.6", 48), "a6000": ("8.6", 48), "l4": ("8.9", 24), "l40": ("8.9", 48), "l40s": ("8.9", 48),
    "h100": ("9.0", 80), "h200": ("9.0", 141), "gh200": ("9.0", 96), "b200": ("10.0", 180), "gb200": ("10.0", 180),
}  # fmt: skip


def partition(settings: Settings) -> Partition:
    # Nodes that are down count too: a job waits for them and says so, where a lower tier would hide the fault.
    table = call("sinfo", "--noheader", "--all", "--Node", "--format=%N|%P|%G|%c|%f|%l|%s")
    rows = [row for line in table.splitlines() if len(row := line.strip().split("|")) == 7]
    default = next((row[1].rstrip("*") for row in rows if row[1].endswith("*")), "")
    name = settings.get("partition") or os.environ.get("SBATCH_PARTITION") or default
    known = sorted({row[1].rstrip("*") for row in rows})
    if not set(name.split(",")) <= set(known):
        problem = f"has no partition '{name}'" if name else "has no default partition"
        raise SchedulerError(f"the cluster {problem}; set the runner's partition to one of {', '.join(known)}")
    rows = [row for row in rows if row[1].rstrip("*") in name.split(",")]
    allowed = {row[0] for row in rows if _has_features(row[4], settings.get("constraint", ""))}
    if reservation := settings.get("reservation"):
        reserved = re.search(r"\bNodes=(\S+)", call("scontrol", "show", "reservation", reservation))
        allowed &= set(hostnames(reserved[1] if reserved else ""))
    outside = {row[0] for row in rows} - set(hostnames(settings["nodelist"])) if settings.get("nodelist") else set()
    if not (usable := [row for row in rows if row[0] in allowed - outside]):
        raise SchedulerError(f"no node of partition {name} meets the runner's constraint, reservation and nodelist")

    largest = [row[6].rpartition("-")[2] for row in usable]
    most_nodes = max(map(int, largest)) if all(map(str.isdigit, largest)) else len(usable)
    nodes = {row[0]: (gpus_in(row[2]), int(row[3].rstrip("+"))) for row in usable}
    limits = [_minutes(row[5]) for row in usable]
    return Partition(
        name,
        _groups(nodes.values(), f"partition {name}", settings.get("gpu_type", ""), most_nodes),
        None if None in limits else max(filter(None, limits), default=None),
        call("scontrol", "show", "hostlistsorted", ",".join(sorted(outside))).strip() if outside else "",
        {node: (sum(gpus.values()), cpus) for node, (gpus, cpus) in nodes.items()},
    )


def allocation() -> tuple[NodeGroup, ...]:
    """Describe the nodes of the job that this process is in, if any."""
    nodes = [(gpus, 1) for gpus in granted().values()]
    return _groups(nodes, f"job {os.environ['SLURM_JOB_ID']}", "", len(nodes)) if nodes else ()


def granted() -> dict[str, Counter[str]]:
    """Count this job's GPUs on each of its nodes. Slurm's variables cannot tell 7 + 1 from 4 + 4."""
    id = os.environ.get("SLURM_JOB_ID")
    details = call("scontrol", "--details", "show", "job", id) if id else ""
    return {
        # A shard is a share of one GPU.
        name: gpus_in(re.sub(r"\bshard(:[^:,]*)?:\d+", r"gpu\1:1", re.sub(r"\(.*?\)", "", gres)))
        for names, gres in re.findall(r"^\s+Nodes=(\S+) CPU_IDs=.*? GRES=(\S*)", details, re.M)
        for name in hostnames(names)
    }


def hostnames(pattern: str) -> list[str]:
    return call("scontrol", "show", "hostnames", pattern).split() if pattern else []


def gpus_in(gres: str) -> Counter[str]:
    """Count GPUs by type, in a text such as gpu:h100:8(S:0,1),shard:32."""
    counts: Counter[str] = Counter()
    for kind, count in re.findall(r"(?:^|,)gpu(?::([^:,]*))?:(\d+)(?=,|$)", re.sub(r"\(.*?\)", "", gres)):
        counts[kind] += int(count)
    return +counts


def gpu_of_type(kind: str, index: int = 0) -> Gpu:
    """Describe a GPU from its GRES type. Its capability is 0.0 if that does not tell."""
    words = re.split(r"[^a-z0-9]+", kind.lower())
    capability, gigabytes = next((_MODELS[word] for word in words if word in _MODELS), ("0.0", 0))
    # The last size is a MIG slice's own. The 480 in a GH200's name is its CPU's memory.
    gigabytes = int([gigabytes, *re.findall(r"(\d+)gb", kind.lower().replace("480gb", ""))][-1])
    card = "a MIG slice's" if re.search(r"\dg\.\d+gb", kind) else str(index)
    return Gpu(str(index), str(index), card, kind or "GPU", gigabytes * 1e9 / 2**20, capability, "")


def _groups(nodes: Iterable[tuple[Counter[str], int]], place: str, only_type: str, most: int) -> tuple[NodeGroup, ...]:
    nodes = list(nodes)
    types = {kind for gpus, _ in nodes for kind in gpus}
    if only_type and only_type not in types:
        raise SchedulerError(f"{place} has no GPU of type '{only_type}'; it has {', '.join(sorted(types)) or 'none'}")
    groups = [NodeGroup(nodes=min(most, len(nodes)), place=place, cpus=min(cpus for _, cpus in nodes))]
    for kind, count in sorted({pair for gpus, _ in nodes for pair in gpus.items() if only_type in ("", pair[0])}):
        cores = [cpus for gpus, cpus in nodes if gpus[kind] >= count]
        cards = tuple(gpu_of_type(kind, index) for index in range(count))
        named = kind if only_type or len(types) > 1 else ""
        groups.append(NodeGroup(cards, min(most, len(cores)), place=place, gpu_type=named, cpus=min(cores)))
    return tuple(groups)


def _has_features(features: str, constraint: str) -> bool:
    """Only plain `a&b` and `a|b` are judged here. sbatch judges the rest."""
    if not constraint or re.search(r"[\[(*!]", constraint) or ("|" in constraint and re.search("[&,]", constraint)):
        return True
    return any(set(re.split("[&,]", choice)) <= set(features.split(",")) for choice in constraint.split("|"))


def _minutes(limit: str) -> int | None:
    if not (found := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d\d", limit)):
        return None
    days, hours, minutes = (int(part or 0) for part in found.groups())
    return (days * 24 + hours) * 60 + minutes
