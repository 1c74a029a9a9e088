"""What running a lesson gave. The runner makes these, and reports and the site show them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from bootcamp_build.labkit._system.files import Files
from bootcamp_build.labkit.claims import format_bounds, format_figure
from bootcamp_build.model.cells import Cell

# What running gave a code cell: its "outputs" and "execution_count".
CellRun = Mapping[str, Any]
Status = Literal["passed", "reduced", "skipped", "failed", "error"]


@dataclass(frozen=True)
class Claim:
    """`applies` says whether the bounds bind on the tier that ran. `value` is None if it was not a finite number."""

    name: str
    value: float | None
    unit: str
    at_least: float | None
    at_most: float | None
    tiers: list[str] | None
    applies: bool
    ok: bool

    @property
    def figure(self) -> str:
        return format_figure(self.value, self.unit)

    @property
    def bounds(self) -> str:
        return format_bounds(self.at_least, self.at_most, self.unit)


@dataclass(frozen=True)
class LessonResult:
    """One entry of report.json. The fields from `source` to `folder` describe a failure.

    `changes` are what differs from the lesson's recording, if it failed. `shortfall` says how it misses
    `--require recorded`.
    """

    id: str
    status: Status
    tier: str | None = None
    cached: bool = False
    seconds: float = 0.0
    reason: str = ""
    claims: Sequence[Claim] = ()
    warnings: Sequence[str] = ()
    hardware: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    date: str = ""
    params: Mapping[str, Any] = field(default_factory=dict)
    gpu: Mapping[str, float] | None = None
    source: str | None = None
    line: int | None = None
    cell: str | None = None
    output: str | None = None
    folder: str | None = None
    checks_proven: int = 0
    changes: Sequence[str] | None = None
    shortfall: str | None = None

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{**data, "claims": [Claim(**claim) for claim in data["claims"]]})

    @property
    def ran(self) -> bool:
        """Whether every cell ran."""
        return self.status in ("passed", "reduced")


@dataclass(frozen=True)
class Execution:
    """`runs` has an item for each code cell that ran, in order. `artifacts` are the declared outputs.

    `packages` lists what was installed, as name-version, and `image` names the container's, if it ran in one.
    `withheld` says why each other declared output is not among the artifacts. `used` has the paths in the lab that
    the run was seen to use, and `surroundings` signs what it used outside the book.
    """

    result: LessonResult
    runs: Sequence[CellRun] = ()
    artifacts: Files = field(default_factory=dict)
    packages: Sequence[str] = ()
    image: str = ""
    withheld: Mapping[str, str] = field(default_factory=dict)
    used: Sequence[str] = ()
    surroundings: Mapping[str, str] = field(default_factory=dict)

    def runs_by_cell(self, code: Sequence[Cell]) -> dict[str, CellRun]:
        return {cell.id: run for cell, run in zip(code, self.runs, strict=False)}
