"""Compare two reports: what the second machine or image breaks, slows or fixes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from bootcamp_build.diagnostics import Diagnostic, SourceError, UsageError
from bootcamp_build.labkit.claims import format_figure
from bootcamp_build.model.history import Software, describe_change
from bootcamp_build.model.reference import DRIFT, is_same_hardware
from bootcamp_build.model.results import Claim, LessonResult, relative_change
from bootcamp_build.run.causes import cause_of

# A lesson's time includes starting and compiling, which vary much more than its figures do.
_SLOWER_BY = 1.5
_SLOWER_BY_SECONDS = 10
_TIME = re.compile(r"[nuµm]?s|seconds?|min|minutes?|h")

Verdict = Literal["worse", "better", "different"]


class _Gpu(BaseModel):
    name: str


class _Machine(BaseModel):
    cpu: str = ""
    gpus: list[_Gpu] = []
    versions: dict[str, str] = {}
    image: str = ""
    packages: list[str] = []


class _SavedReport(BaseModel):
    schema_version: Literal[1] = Field(alias="schema")
    machine: _Machine
    lessons: list[LessonResult]


@dataclass(frozen=True)
class Difference:
    """Differences that have the same `cause` are shown together."""

    verdict: Verdict
    cause: str
    lesson: str
    detail: str


@dataclass(frozen=True)
class Comparison:
    """`changes` are how the two machines and their software differ."""

    changes: Sequence[str]
    differences: Sequence[Difference]

    @classmethod
    def of_files(cls, first: Path, second: Path) -> Self:
        one = _read(first)
        other = _read(second)
        before = {each.id: each for each in one.lessons}
        after = {each.id: each for each in other.lessons}
        if not before.keys() & after.keys():
            raise UsageError(f"{first} and {second} have no lesson in common; give two reports of the same book")
        differences = [each for id in before | after for each in _differences(id, before.get(id), after.get(id))]
        context = " ".join([*other.machine.versions, *(f"{each.reason} {each.output}" for each in other.lessons)])
        return cls(list(_machine_changes(one.machine, other.machine, context)), differences)

    @property
    def exit_status(self) -> int:
        return int(any(each.verdict == "worse" for each in self.differences))

    def __str__(self) -> str:
        lines = [f"Changed: {', '.join(self.changes) or 'nothing that bootcamp can see'}"]
        for verdict in ("worse", "better", "different"):
            groups: dict[str, list[Difference]] = {}
            for each in self.differences:
                if each.verdict == verdict:
                    groups.setdefault(each.cause, []).append(each)
            for cause, group in groups.items():
                lines += [
                    "",
                    f"{verdict.capitalize()}: {cause}",
                    *(f"  {each.lesson}: {each.detail}" for each in group),
                ]
        worse = len({each.lesson for each in self.differences if each.verdict == "worse"})
        return "\n".join([*lines, "", f"Lessons that are worse: {worse}"])


def _read(path: Path) -> _SavedReport:
    try:
        return _SavedReport.model_validate_json(path.read_bytes())
    except ValidationError as error:
        fault = error.errors()[0]
        reason = ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
        fix = "give a report.json that `bootcamp run` wrote"
        raise SourceError(Diagnostic(str(path), 0, f"this is not a report ({reason})", fix)) from error


def _machine_changes(one: _Machine, other: _Machine, context: str) -> Iterator[str]:
    gpus = [each.gpus[0].name if each.gpus else "" for each in (one, other)]
    for name, (old, new) in {"GPU": gpus, "CPU": [one.cpu, other.cpu]}.items():
        if not is_same_hardware(old, new):
            yield describe_change(name, old, new)
    # Older reports list only the main packages.
    has_lists = bool(one.packages and other.packages)
    yield from _software(other, has_lists).changes_since(_software(one, has_lists), context)


def _software(machine: _Machine, has_list: bool) -> Software:
    versions = dict(machine.versions)
    driver = versions.pop("driver", "")
    python = versions.pop("python", "")
    packages = machine.packages if has_list else [f"{name}-{version}" for name, version in versions.items()]
    return Software(driver=driver, image=machine.image, python=python, packages=packages)


def _differences(id: str, before: LessonResult | None, after: LessonResult | None) -> Iterator[Difference]:
    if not before or not after:
        yield Difference("different", "in one report only", id, "the first" if before else "the second")
        return
    place = f", at {after.source}:{after.line}" if after.source else ""
    statuses = f"{before.status} -> {after.status}{place}"
    if before.ran and after.ran:
        statuses = f"tier {before.tier} -> {after.tier}"
    if _standing(after) < _standing(before):
        yield Difference("worse", cause_of(after) or after.reason, id, statuses)
    elif _standing(after) > _standing(before):
        yield Difference("better", cause_of(before) or before.reason, id, statuses)
    elif not after.ran:
        yield Difference("different", "ran in neither", id, f"{statuses}: {after.reason}")
    elif (before.tier, before.params) != (after.tier, after.params):
        yield Difference("different", "another tier or other parameters", id, f"{before.tier} -> {after.tier}")
    else:
        yield from _changes_in_speed(before, after)


def _standing(result: LessonResult) -> tuple[int, int]:
    return {"passed": 3, "reduced": 2, "skipped": 1}.get(result.status, 0), -result.rank if result.ran else 0


def _changes_in_speed(before: LessonResult, after: LessonResult) -> Iterator[Difference]:
    if after.flaky and not before.flaky:
        yield Difference("worse", "flaky", after.id, "it passed only when tried again")
    if after.seconds > max(before.seconds * _SLOWER_BY, before.seconds + _SLOWER_BY_SECONDS):
        yield Difference("worse", "slower", after.id, f"{before.seconds:.0f} s -> {after.seconds:.0f} s")
    for name, claim in after.measured.items():
        old = before.measured.get(name)
        if not old or old.unit != claim.unit or old.value is None or claim.value is None:
            continue
        change = relative_change(old.value, claim.value)
        if abs(change) > DRIFT and not claim.is_near_zero(old.value, claim.value):
            detail = f"{name} {format_figure(old.value, old.unit)} -> {claim.figure} ({change:+.0%})"
            yield Difference(_verdict_on(claim, change), "figures", after.id, detail)


def _verdict_on(claim: Claim, change: float) -> Verdict:
    """A figure is worse if it moves toward its only bound. With no such bound, a time should fall and a rate rise."""
    if (claim.at_least is None) != (claim.at_most is None):
        should_rise = claim.at_most is None
    elif _TIME.fullmatch(claim.unit) or claim.unit.endswith("/s"):
        should_rise = claim.unit.endswith("/s")
    else:
        return "different"
    return "better" if should_rise == (change > 0) else "worse"
