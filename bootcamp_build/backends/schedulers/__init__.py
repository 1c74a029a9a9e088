"""A scheduler's module has CONFIG: the model of its runner's keys in book.yml, which names its Scheduler class."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

from pydantic import Field

from bootcamp_build import backends
from bootcamp_build.diagnostics import UsageError, choices, did_you_mean
from bootcamp_build.formats.fields import Count, Section, Variables
from bootcamp_build.labkit._cluster.scheduler import BatchScheduler, JobRequest, Partition, Scheduler
from bootcamp_build.labkit._system.machine import Machine


class Capacity(NamedTuple):
    """How many jobs of one kind can run at once: on the idle cluster, and within `limit`, the site's tightest."""

    on_the_nodes: float = math.inf
    allowed: float = math.inf
    limit: str = ""


class Suggestion(NamedTuple):
    key: str
    value: object
    reason: str


class RunnerConfig(Section):
    scheduler_class: ClassVar[type[Scheduler]]
    # Keys that cannot change a lesson's result, and so stay out of the cache key.
    uncached_keys: ClassVar[set[str]] = {"max_jobs"}

    kind: str
    env: Variables = {}

    def settings(self) -> dict[str, Any]:
        """Return the keys that were given, as the scheduler takes them."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"kind", "max_jobs", "attendees"})

    def attendee_settings(self) -> dict[str, Any] | None:
        """Return the settings with which labkit may submit attendees' own jobs, if it may."""
        return None


class BatchRunnerConfig(RunnerConfig):
    scheduler_class: ClassVar[type[BatchScheduler]]

    max_jobs: Count = Field(default=16, ge=1)

    def scheduler(self, **changes: Any) -> BatchScheduler:
        return self.scheduler_class(self.settings() | changes)

    def capacity_for(self, request: JobRequest) -> Capacity:
        return Capacity()

    def most_gpus(self, partition: Partition) -> float:
        """Return how many GPUs the site lets this user hold."""
        return math.inf

    def suggestions(self, machines: Sequence[Machine]) -> list[Suggestion]:
        """Return the changes that would suit this site. `machines` are what its nodes showed of themselves."""
        return []


@cache
def configs() -> dict[str, type[RunnerConfig]]:
    """Return each scheduler's model, by its `kind`."""
    return {name: backends.load("schedulers", name).CONFIG for name in backends.names("schedulers")}


def find_scheduler(kind: str) -> Scheduler:
    """Return a scheduler with no settings, which is enough for jobs that have been submitted."""
    return configs()[kind].scheduler_class()


def find_runner(runners: Mapping[str, RunnerConfig], name: str, file: str) -> RunnerConfig:
    """`runners` are those that `file` describes. There is always one called local."""
    known = {"local": configs()["local"].model_validate({"kind": "local"}), **runners}
    if name not in known:
        fix = f"describe it under 'runners' in {file} (there is {choices(known)})"
        raise UsageError(f"no runner named '{name}'; {did_you_mean(name, known, fix)}")
    return known[name]
