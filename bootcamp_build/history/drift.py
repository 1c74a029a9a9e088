"""Say which of a lesson's figures have drifted: by their own history, or while that is short, from the recording."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from bootcamp_build.history.shifts import LEAST_AFTER, LEAST_RUNS, find_shift
from bootcamp_build.history.store import Point
from bootcamp_build.model.history import Software, describe_change
from bootcamp_build.model.reference import DRIFT, Figure
from bootcamp_build.model.results import Claim, Drift, LessonResult

# A change is reported for a week of nights. After that it is the figure's usual level.
_REPORTED_RUNS = 7

FindSoftware = Callable[[str], Software | None]


def with_figure(points: Sequence[Point], claim: Claim) -> list[Point]:
    """Return the runs that measured this figure, in the same unit."""
    return [each for each in points if each.entry.figures.get(claim.name, (0, None))[1] == claim.unit]


def new_drift(points: Sequence[Point], result: LessonResult, find_software: FindSoftware) -> Iterator[Drift]:
    """Find the changes that the last of these runs is first to show. `result` is of that run."""
    for claim in result.measured.values():
        series = with_figure(points, claim)
        found_at = [index for index, each in enumerate(series) if drift_in(each, claim.name)]
        # The runs that showed the last change are the first of the new level.
        start = found_at[-1] + 1 - LEAST_AFTER if found_at else 0
        shift = find_shift([each.entry.figures[claim.name][0] for each in series], start)
        if shift and not claim.is_near_zero(shift.before, shift.after):
            first = series[shift.began]
            changes = list(_changes(series[shift.began - 1], first, find_software, result))
            before = float(f"{shift.before:.6g}")
            after = float(f"{shift.after:.6g}")
            yield Drift(claim.name, shift.kind, before, after, claim.unit, first.run.date, changes)


def standing_drift(points: Sequence[Point], result: LessonResult, recorded: Mapping[str, Figure]) -> Iterator[Drift]:
    """Yield what is to be reported of this result, which is of the last of these runs."""
    for claim in result.measured.values():
        series = with_figure(points, claim)
        if len(series) >= LEAST_RUNS:
            recent = (drift_in(each, claim.name) for each in reversed(series[-_REPORTED_RUNS:]))
            drift = next(filter(None, recent), None)
        else:
            drift = _from_recording(claim, result, recorded.get(claim.name))
        if drift:
            yield drift


def drift_in(point: Point, name: str) -> Drift | None:
    return next((each for each in point.entry.drift if each.name == name), None)


def _from_recording(claim: Claim, result: LessonResult, figure: Figure | None) -> Drift | None:
    if not figure or claim.value is None or claim.is_near_zero(figure.value, claim.value):
        return None
    if abs(figure.change_in(result, claim) or 0) <= DRIFT:
        return None
    return Drift(claim.name, "recording", figure.value, claim.value, claim.unit)


def _changes(before: Point, after: Point, find_software: FindSoftware, result: LessonResult) -> Iterator[str]:
    old = find_software(before.entry.software)
    new = find_software(after.entry.software)
    if old and new:
        yield from new.changes_since(old, context=" ".join(result.versions))
    if before.entry.code != after.entry.code:
        yield "the lesson's code or files"
    if before.run.commit != after.run.commit:
        yield describe_change("commit", before.run.commit, after.run.commit)
