"""What a run is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bootcamp_build.model.cells import Edition


@dataclass(frozen=True)
class RunOptions:
    """The flags of `bootcamp run`. A parameter given as text is read as YAML, unless its default is text."""

    jobs: int | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    force: bool = False
    tier: str | None = None
    require_full: bool = False
    edition: Edition = "solutions"
    record: bool = False
    runner: str = "local"
    container: str | None = None
    require_recorded: bool = False
    retries: int = 0
    base: str = ""
    changed: str = ""
