"""The keys of a Slurm runner. The scheduler itself is in labkit."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bootcamp_build.backends.schedulers import BatchRunnerConfig, Capacity, Suggestion
from bootcamp_build.backends.schedulers.slurm import advice
from bootcamp_build.backends.schedulers.slurm.limits import limits_of
from bootcamp_build.formats.fields import Count, ListOf, OneLine, Text, matching
from bootcamp_build.labkit._cluster.scheduler import JobRequest, Partition
from bootcamp_build.labkit._cluster.slurm import SlurmScheduler
from bootcamp_build.labkit._cluster.slurm.shares import share_of
from bootcamp_build.labkit._system.machine import Machine

_OUR_SBATCH_OPTIONS = (
    "nodes", "ntasks-per-node", "gres", "gpus-per-node", "gpus-per-task", "gpus-per-socket", "job-name", "chdir",
    "output", "error", "array", "requeue", "wait", "wrap", "test-only", "clusters", "partition", "no-kill",
)  # fmt: skip
_UNITS = {"gres/gpu": "GPUs", "gres/shard": "shards", "cpu": "CPUs", "mem": "MiB", "node": "nodes"}
_Omittable = Literal["partition", "mem", "cpus-per-task", "ntasks-per-node", "export", "no-requeue"]


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _sbatch_option(option: str) -> str:
    found = re.fullmatch(r"--([a-z][a-z-]+)(?:[= ] *(.*))?", option)
    if not found:
        raise ValueError(f"{option!r} is not a long option; write one in each item, as in --mem=64G")
    name, value = found.groups()
    # sbatch takes any unambiguous start of a name.
    is_ours = any(ours.startswith(name) for ours in _OUR_SBATCH_OPTIONS)
    if is_ours and (name != "gres" or re.search(r"(^|,)(gres[:/])?(gpu|shard)\b", value or "")):
        advice = "the partition in the runner's own key, and GPUs and nodes in the lesson's needs"
        raise ValueError(f"bootcamp decides --{name}; remove it. State {advice}")
    return f"--{name}" if value is None else f"--{name}={value}"


class SlurmConfig(BatchRunnerConfig):
    scheduler_class = SlurmScheduler
    uncached_keys: ClassVar = {"max_jobs", "attendees", "account", "qos"}

    kind: Literal["slurm"]
    partition: OneLine | None = None
    account: OneLine | None = None
    qos: OneLine | None = None
    reservation: OneLine | None = None
    constraint: OneLine | None = None
    nodelist: Annotated[OneLine | None, BeforeValidator(_joined, str | list[str] | None)] = None
    gpu_type: OneLine | None = None
    gpu_option: Literal["gpus-per-node", "gres"] = "gpus-per-node"
    node_gpus: Annotated[Text, matching(r"([\w.-]+:)?[1-9]\d{0,2}", "each node's GPUs, as in a100:4")] | None = None
    omit: Annotated[tuple[_Omittable, ...], ListOf] = ()
    shards: Count | None = Field(default=None, ge=1)
    modules: Annotated[tuple[OneLine, ...], ListOf] = ()
    options: Annotated[tuple[Annotated[OneLine, AfterValidator(_sbatch_option)], ...], ListOf] = ()
    attendees: bool = True

    def attendee_settings(self) -> dict[str, Any] | None:
        return self.settings() if self.attendees else None

    @model_validator(mode="after")
    def _gpus_are_counted_or_declared(self) -> Self:
        if self.node_gpus and (self.shards or self.gpu_type):
            raise ValueError("'node_gpus' is for a site whose Slurm counts no GPUs; remove 'shards' and 'gpu_type'")
        return self

    def capacity_for(self, request: JobRequest) -> Capacity:
        share = share_of(self.settings(), request.partition, request.group, request.gpus, may_share=True)
        held = (share.gpus, share.shards, share.cpus, share.memory_mib)
        each_node = (
            min(has // needs for has, needs in zip(size, held, strict=True) if needs) for size in request.group.sizes
        )
        on_the_nodes = len(request.group.sizes) if share.is_whole_node else sum(each_node)
        uses = dict(zip(("gres/gpu", "gres/shard", "cpu", "mem"), held, strict=True), jobs=1)
        uses |= {f"gres/gpu:{gpu.name}": share.gpus for gpu in request.group.gpus[:1]}
        uses["node"] = int(share.is_whole_node)
        allowed = [
            (
                limit.amount // uses[limit.resource],
                f"{limit.source} is {limit.amount} {_UNITS.get(limit.resource, limit.resource)}",
            )
            for limit in limits_of(self.settings(), request.partition)
            if uses.get(limit.resource)
        ]
        return Capacity(on_the_nodes, *min(allowed)) if allowed else Capacity(on_the_nodes)

    def most_gpus(self, partition: Partition) -> float:
        limits = limits_of(self.settings(), partition)
        return min((limit.amount for limit in limits if limit.resource == "gres/gpu"), default=math.inf)

    def suggestions(self, machines: Sequence[Machine]) -> list[Suggestion]:
        return list(advice.suggestions(self.settings(), machines, self.max_jobs))


CONFIG = SlurmConfig
