"""Work out the runner's settings that suit a site."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from bootcamp_build.backends.schedulers import Suggestion
from bootcamp_build.backends.schedulers.slurm.limits import limits_of
from bootcamp_build.labkit._cluster.scheduler import NodeGroup, SchedulerError, Settings, best_first
from bootcamp_build.labkit._cluster.slurm import nodes
from bootcamp_build.labkit._cluster.slurm.commands import call
from bootcamp_build.labkit._system.machine import Machine

_OFTEN_REFUSED = {"mem": "--mem=1M", "export": "--export=ALL", "no-requeue": "--no-requeue"}


def suggestions(settings: Settings, machines: Sequence[Machine], most_jobs: int) -> Iterator[Suggestion]:
    """`machines` are what the runner's nodes showed of themselves."""
    partition = nodes.partition(settings)
    seen = Counter((each.gpus[0].name, len(each.gpus)) for each in machines if each.gpus)
    if not partition.gpu_types and seen:
        (name, count), _ = seen.most_common(1)[0]
        kind = re.sub(r"[^a-z0-9]+", "_", name.lower())
        yield Suggestion("node_gpus", f"{kind}:{count}", "the nodes have GPUs that Slurm does not count")
    elif not partition.gpu_types and (better := _partition_with_gpus()):
        partition = nodes.partition({"partition": better})
        yield Suggestion("partition", better, "it has the best GPUs, and the present one has none")
    elif not settings.get("partition") and "," not in partition.name:
        yield Suggestion("partition", partition.name, "the site's default")

    refused = _refused_options(settings, partition.name.partition(",")[0])
    if refused:
        yield Suggestion("omit", sorted({*settings.get("omit", ()), *refused}), "the site rejects jobs that give these")
    types = partition.gpu_types
    if len(types) > 1:
        yield Suggestion("gpu_type", types[0].gpu_type, f"the best of {', '.join(each.gpu_type for each in types)}")
    if types and not settings.get("node_gpus") and "select/cons_tres" not in call("scontrol", "show", "config"):
        yield Suggestion("gpu_option", "gres", "only select/cons_tres knows --gpus-per-node")
    if types and not settings.get("shards") and all(size.shards for size in types[0].sizes):
        yield Suggestion("shards", 1, "several seats can then share a GPU; leave it out to give each a whole one")
    jobs = [limit for limit in limits_of(settings, partition) if limit.resource == "jobs" and limit.amount < most_jobs]
    tightest = min(jobs, key=lambda limit: limit.amount, default=None)
    if tightest:
        yield Suggestion("max_jobs", max(1, tightest.amount), tightest.source)


def _partition_with_gpus() -> str:
    names = dict.fromkeys(call("sinfo", "--noheader", "--format=%R").split())
    found: dict[NodeGroup, str] = {}
    for name in names:
        with suppress(SchedulerError):
            found |= dict.fromkeys(nodes.partition({"partition": name}).gpu_types[:1], name)
    return found[best_first(found)[0]] if found else ""


def _refused_options(settings: Settings, partition: str) -> list[str]:
    """Find the options of ours that turn a job which the site would take into one that it rejects."""
    base = [f"--{key}={settings[key]}" for key in ("account", "qos", "reservation") if settings.get(key)]
    with_partition = [*base, f"--partition={partition}"]
    is_named = _is_accepted(with_partition)
    if is_named:
        base = with_partition
    elif not _is_accepted(base):
        return []
    refused = [name for name, option in _OFTEN_REFUSED.items() if not _is_accepted([*base, option])]
    return refused if is_named else ["partition", *refused]


def _is_accepted(options: Sequence[str]) -> bool:
    with suppress(SchedulerError):
        call("sbatch", "--test-only", "--nodes=1", "--time=1", *options, "--wrap=true")
        return True
    return False
