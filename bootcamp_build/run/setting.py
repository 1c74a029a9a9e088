"""Where and how units are run, as the book or the folder that they come from says."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from bootcamp_build.backends.kernel import Kernel
from bootcamp_build.backends.schedulers import RunnerConfig
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.model.results import LessonResult
from bootcamp_build.run.host import Host


class DataSets(Protocol):
    def fetch(self, names: Iterable[str]) -> None: ...

    def is_intact(self, name: str) -> bool: ...


@dataclass(frozen=True)
class Setting:
    """`output` takes the cache, the working folders and the reports. `template` renders one of ours by its name."""

    output: Path
    gate: Gate
    template: Callable[..., str]
    runner: RunnerConfig
    runner_secrets: Mapping[str, str] = field(repr=False)
    # By the name of a unit's environment. Any other runs in our own Python.
    kernels: Mapping[str, Kernel] = field(default_factory=dict)
    data: DataSets | None = None
    # A last look at each result, before it is reported.
    review: Callable[[LessonResult, Host], LessonResult] = lambda result, host: result
    # It is called with the name of the machine's hardware, once a run has ended without being interrupted.
    finish: Callable[[str], None] = lambda hardware: None
