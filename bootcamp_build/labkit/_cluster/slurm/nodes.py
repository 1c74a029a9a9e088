"""Read a partition's nodes from sinfo, and the current job's from scontrol."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ..._system.machine import Gpu
from ..scheduler import NodeGroup, NodeSize, Partition, SchedulerError, Settings, best_first
from .commands import call

# On a site with no GPU GRES, a job's script says in this what each of its nodes has.
NODE_GPUS_VARIABLE = "LABKIT_NODE_GPUS"

# Compute capability, and the GB of the smallest variant, by a word in the GPU's type.
_MODELS = {
    "k80": ("3.7", 12), "p100": ("6.0", 12), "gtx1080": ("6.1", 8), "v100": ("7.0", 16), "t4": ("7.5", 16),
    "a100": ("8.0", 40), "a30": ("8.0", 24), "a10": ("8.6", 24), "a40": ("8.6", 48), "a6000": ("8.6", 48),
    "l4": ("8.9", 24), "l40": ("8.9", 48), "l40s": ("8.9", 48), "h100": ("9.0", 80), "h200": ("9.0", 141),
    "gh200": ("9.0", 96), "b200": ("10.0", 180), "gb200": ("10.0", 180),
}  # fmt: skip
# Slurm's default for a node's memory is 1 MB, which means that nobody told it.
_LEAST_REAL_MIB = 1024


class _Node(NamedTuple):
    gpus: Counter[str]
    shards: int = 0
    cpus: int = 1
    memory_mib: int = 0


def partition(settings: Settings) -> Partition:
    # Nodes that are down count too: a job waits for them and says so, where a lower tier would hide the fault.
    table = call("sinfo", "--noheader", "--all", "--Node", "--format=%N|%P|%G|%c|%f|%l|%s|%m")
    rows = [row for line in table.splitlines() if len(row := line.strip().split("|")) == 8]
    default = next((row[1].rstrip("*") for row in rows if row[1].endswith("*")), "")
    known = sorted({row[1].rstrip("*") for row in rows})
    name = settings.get("partition") or os.environ.get("SBATCH_PARTITION") or default
    if "partition" in settings.get("omit", ()) and not settings.get("partition"):
        # The site will choose one, by what the job asks for.
        name = ",".join(known)
    if not set(name.split(",")) <= set(known):
        problem = f"has no partition '{name}'" if name else "has no default partition"
        raise SchedulerError(f"the cluster {problem}; set the runner's partition to one of {', '.join(known)}")
    rows = [row for row in rows if row[1].rstrip("*") in name.split(",")]
    allowed = {row[0] for row in rows if _has_features(row[4], settings.get("constraint", ""))}
    reservation = settings.get("reservation")
    if reservation:
        reserved = re.search(r"\bNodes=(\S+)", call("scontrol", "show", "reservation", reservation))
        allowed &= set(hostnames(reserved[1] if reserved else ""))
    outside = {row[0] for row in rows} - set(hostnames(settings["nodelist"])) if settings.get("nodelist") else set()
    usable = [row for row in rows if row[0] in allowed - outside]
    if not usable:
        raise SchedulerError(f"no node of partition {name} meets the runner's constraint, reservation and nodelist")

    largest = [row[6].rpartition("-")[2] for row in usable]
    most_nodes = max(map(int, largest)) if all(map(str.isdigit, largest)) else len(usable)
    declared = settings.get("node_gpus") and f"gpu:{settings['node_gpus']}"
    nodes = {row[0]: _node(declared or row[2], row[3], row[7]) for row in usable}
    limits = [_minutes(row[5]) for row in usable]
    rules = "\n".join([call("scontrol", "show", "config"), *describe_partitions(name)])
    return Partition(
        name,
        _groups(nodes.values(), f"partition {name}", settings.get("gpu_type", ""), most_nodes),
        None if None in limits else max(filter(None, limits), default=None),
        call("scontrol", "show", "hostlistsorted", ",".join(sorted(outside))).strip() if outside else "",
        {name: (node.gpus.total(), node.cpus) for name, node in nodes.items()},
        *(min(map(int, re.findall(rf"MaxMemPer{each} *= *(\d+)", rules)), default=0) for each in ("Node", "CPU")),
    )


def describe_partitions(names: str) -> list[str]:
    lines = call("scontrol", "--all", "--oneliner", "show", "partition").splitlines()
    return [line for line in lines if line.partition(" ")[0].removeprefix("PartitionName=") in names.split(",")]


def allocation(settings: Settings) -> tuple[NodeGroup, ...]:
    """Describe the nodes of the job that this process is in, if any."""
    declared = gpus_in(f"gpu:{os.environ.get(NODE_GPUS_VARIABLE) or settings.get('node_gpus')}")
    nodes = [node._replace(gpus=node.gpus or declared) for node in _granted().values()]
    return _groups(nodes, f"job {os.environ['SLURM_JOB_ID']}", "", len(nodes)) if nodes else ()


def granted_gpus() -> dict[str, int]:
    """Count the GPUs that Slurm gave this job on each node. Its variables cannot tell 7 + 1 from 4 + 4."""
    return {name: node.gpus.total() for name, node in _granted().items()}


def _granted() -> dict[str, _Node]:
    id = os.environ.get("SLURM_JOB_ID")
    details = call("scontrol", "--details", "show", "job", id) if id else ""
    return {
        # A shard is a share of one GPU.
        name: _Node(
            gpus_in(re.sub(r"\bshard(:[^:,]*)?:\d+", r"gpu\1:1", re.sub(r"\(.*?\)", "", gres))),
            cpus=sum(int(last or first) - int(first) + 1 for first, last in re.findall(r"(\d+)(?:-(\d+))?", cpus)) or 1,
        )
        for names, cpus, gres in re.findall(r"^\s+Nodes=(\S+) CPU_IDs=(\S*).*? GRES=(\S*)", details, re.M)
        for name in hostnames(names)
    }


def _node(gres: str, cpus: str, memory: str) -> _Node:
    mib = int(memory.rstrip("+"))
    return _Node(gpus_in(gres), gpus_in(gres, "shard").total(), int(cpus.rstrip("+")), mib * (mib >= _LEAST_REAL_MIB))


def hostnames(pattern: str) -> list[str]:
    return call("scontrol", "show", "hostnames", pattern).split() if pattern else []


def gpus_in(gres: str, name: str = "gpu") -> Counter[str]:
    """Count GPUs by type, in a text such as gpu:h100:8(S:0,1),shard:32."""
    counts: Counter[str] = Counter()
    plain = re.sub(r"\(.*?\)|:no_consume", "", gres)
    for kind, count in re.findall(rf"(?:^|,){name}(?::([^:,]*))?:(\d+)(?=,|$)", plain):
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


def _groups(nodes: Iterable[_Node], place: str, only_type: str, most: int) -> tuple[NodeGroup, ...]:
    nodes = list(nodes)
    types = {kind for node in nodes for kind in node.gpus}
    if only_type and only_type not in types:
        raise SchedulerError(f"{place} has no GPU of type '{only_type}'; it has {', '.join(sorted(types)) or 'none'}")

    def group(kind: str, count: int) -> NodeGroup:
        members = [node for node in nodes if node.gpus[kind] >= count]
        parts = [(node, count / node.gpus.total() if count else 1) for node in members]
        return NodeGroup(
            tuple(gpu_of_type(kind, index) for index in range(count)),
            min(most, len(members)),
            place=place,
            gpu_type=kind if only_type or len(types) > 1 else "",
            cpus=max(1, min(int(node.cpus * part) for node, part in parts)),
            memory_mib=min(int(node.memory_mib * part) for node, part in parts),
            sizes=tuple(NodeSize(node.gpus[kind], node.shards, node.cpus, node.memory_mib) for node in members),
        )

    pairs = {pair for node in nodes for pair in node.gpus.items() if only_type in ("", pair[0])}
    return best_first([group("", 0), *(group(*pair) for pair in pairs)])


def _has_features(features: str, constraint: str) -> bool:
    """Only plain `a&b` and `a|b` are judged here. sbatch judges the rest."""
    if not constraint or re.search(r"[\[(*!]", constraint) or ("|" in constraint and re.search("[&,]", constraint)):
        return True
    return any(set(re.split("[&,]", choice)) <= set(features.split(",")) for choice in constraint.split("|"))


def _minutes(limit: str) -> int | None:
    found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d\d", limit)
    if not found:
        return None
    days, hours, minutes = (int(part or 0) for part in found.groups())
    return (days * 24 + hours) * 60 + minutes
