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
# A time or a size has no natural scale, but a ratio has.
_NEAR_ZERO = {"": 0.01, "x": 0.01, "%": 1.0}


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

    def is_near_zero(self, *values: float) -> bool:
        """Tell whether these values of the figure are all so small that their ratio means nothing, as of an error."""
        limit = _NEAR_ZERO.get(self.unit, 1e-6)
        if self.unit in _NEAR_ZERO and self.at_most:
            limit = max(limit, self.at_most / 10)
        return all(abs(value) < limit for value in values)


@dataclass(frozen=True)
class Drift:
    """A figure that has moved: in a `step` or a `slide` of its history, or away from its `recording`.

    `began` is the date of the first run that shows it, and `changes` are what differed from the run before.
    """

    name: str
    kind: Literal["step", "slide", "recording"]
    before: float
    after: float
    unit: str = ""
    began: str = ""
    changes: Sequence[str] = ()

    @property
    def change(self) -> float:
        return relative_change(self.before, self.after)

    def __str__(self) -> str:
        before = format_figure(self.before, self.unit)
        after = format_figure(self.after, self.unit)
        opening = f"the figure '{self.name}' has drifted by {self.change:+.0%}"
        if self.kind == "recording":
            return f"{opening}: it is {after}, and was recorded as {before}"
        how = "in a step on" if self.kind == "step" else "in a slide that began on"
        changes = ", ".join(self.changes) or "nothing that bootcamp can see"
        return f"{opening}: it went from {before} to {after} {how} {self.began} (changed then: {changes})"


def relative_change(before: float, after: float) -> float:
    return (after - before) / (abs(before) or abs(after) or 1)


@dataclass(frozen=True)
class LessonResult:
    """One entry of report.json. The fields from `source` to `folder` describe a failure.

    `changes` are what differs from the lesson's recording, if it failed. `shortfall` says how it misses
    `--require recorded`. A `flaky` lesson failed, for the reason in `first_failure`, and then passed when it was tried
    again. `rank` counts the tiers above the one that ran.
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
    flaky: bool = False
    first_failure: str | None = None
    rank: int = 0
    drift: Sequence[Drift] = ()

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        claims = [Claim(**claim) for claim in data["claims"]]
        drift = [Drift(**each) for each in data.get("drift", ())]
        return cls(**{**data, "claims": claims, "drift": drift})

    @property
    def ran(self) -> bool:
        """Whether every cell ran."""
        return self.status in ("passed", "reduced")

    @property
    def measured(self) -> dict[str, Claim]:
        """The claims that gave a figure: the finite ones, but none that is limited to other tiers."""
        return {claim.name: claim for claim in self.claims if claim.applies and claim.value is not None}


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
