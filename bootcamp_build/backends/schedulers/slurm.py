"""The keys of a Slurm runner. The scheduler itself is in labkit."""

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from bootcamp_build.backends.schedulers import BatchRunnerConfig
from bootcamp_build.labkit.slurm import SlurmScheduler
from bootcamp_build.util.fields import Count, ListOf, OneLine

_OUR_SBATCH_OPTIONS = (
    "nodes", "ntasks-per-node", "gres", "gpus-per-node", "gpus-per-task", "gpus-per-socket", "job-name", "chdir",
    "output", "error", "array", "requeue", "wait", "wrap", "test-only", "clusters", "partition", "no-kill",
)  # fmt: skip


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _sbatch_option(option: str) -> str:
    if not (found := re.fullmatch(r"--([a-z][a-z-]+)(?:[= ] *(.*))?", option)):
        raise ValueError(f"{option!r} is not a long option; write one in each item, as in --mem=64G")
    name, value = found.groups()
    # sbatch takes any unambiguous start of a name.
    is_ours = any(ours.startswith(name) for ours in _OUR_SBATCH_OPTIONS)
    if is_ours and (name != "gres" or re.search(r"(^|,)(gres[:/])?(gpu|shard)\b", value or "")):
        raise ValueError(f"bootcamp decides --{name}; remove it, and state GPUs and nodes in the lesson's needs")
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
    shards: Count | None = Field(default=None, ge=1)
    modules: Annotated[tuple[OneLine, ...], ListOf] = ()
    options: Annotated[tuple[Annotated[OneLine, AfterValidator(_sbatch_option)], ...], ListOf] = ()
    attendees: bool = True

    def attendee_settings(self) -> dict[str, Any] | None:
        return self.settings() if self.attendees else None


CONFIG = SlurmConfig
