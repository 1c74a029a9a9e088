"""The shapes that the status page draws of the history: a strip of statuses, and a line for each figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from bootcamp_build.history.drift import drift_in, with_figure
from bootcamp_build.history.listing import counts_of
from bootcamp_build.history.store import History, Point
from bootcamp_build.labkit.claims import format_figure
from bootcamp_build.model.book import Lesson
from bootcamp_build.model.results import Claim

SHOWN_RUNS = 60
LINE_WIDTH = 150
LINE_HEIGHT = 28
# A plot spans at least this share of its figure, or every steady figure would look wild.
_LEAST_SPAN = 0.2


@dataclass(frozen=True)
class Stretch:
    """Runs in a row that ended alike. `start` counts from the left of the strip."""

    start: int
    length: int
    status: str
    dates: str


@dataclass(frozen=True)
class Strip:
    lesson: str
    stretches: list[Stretch]
    counts: str


@dataclass(frozen=True)
class Line:
    """`points` are for an SVG polyline. `marks` are the places along it at which a step or a slide began."""

    points: str
    marks: list[float]
    title: str

    @classmethod
    def of(cls, points: Sequence[Point], claim: Claim) -> Self | None:
        shown = with_figure(points, claim)[-SHOWN_RUNS:]
        if len(shown) < 2:
            return None
        values = [each.entry.figures[claim.name][0] for each in shown]
        low = min(values)
        high = max(values)
        middle = (low + high) / 2
        span = max(high - low, _LEAST_SPAN * abs(middle)) or 1
        xs = [round(LINE_WIDTH * index / (len(shown) - 1), 1) for index in range(len(shown))]
        ys = [round(LINE_HEIGHT * (0.5 - (value - middle) / span), 1) for value in values]
        dates = [each.run.date for each in shown]
        began = {drift.began for drift in (drift_in(each, claim.name) for each in shown) if drift}
        marks = [xs[dates.index(date)] for date in sorted(began) if date in dates]
        extent = f"{format_figure(low, claim.unit)} to {format_figure(high, claim.unit)}"
        title = f"{extent}, in {len(shown)} runs from {dates[0]} to {dates[-1]} on {shown[-1].run.label}"
        return cls(" ".join(f"{x},{y}" for x, y in zip(xs, ys, strict=True)), marks, title)


def strips_by_machine(history: History, lessons: Sequence[Lesson]) -> dict[str, list[Strip]]:
    """Return each lesson's strip, for each machine and image that has run the book more than once."""
    found = {}
    for label in dict.fromkeys(run.label for run in reversed(history.runs)):
        runs = [run for run in history.runs if run.label == label][-SHOWN_RUNS:]
        # The latest run is at the right end, and a lesson that a run left out has a gap there.
        places = {run.time: place for place, run in enumerate(runs, SHOWN_RUNS - len(runs))}
        strips = []
        for lesson in lessons:
            points = [each for each in history.points(lesson.id) if each.run.label == label and each.run.time in places]
            if points:
                strips.append(
                    Strip(lesson.id, _stretches({places[each.run.time]: each for each in points}), counts_of(points))
                )
        if len(runs) > 1 and strips:
            found[label] = strips
    return found


def _stretches(points: dict[int, Point]) -> list[Stretch]:
    def status_at(place: int) -> str:
        point = points.get(place)
        return "" if not point else "flaky" if point.entry.flaky else point.entry.status

    stretches = []
    for status, group in groupby(range(SHOWN_RUNS), status_at):
        places = list(group)
        if status:
            dates = dict.fromkeys(points[place].run.date for place in (places[0], places[-1]))
            stretches.append(Stretch(places[0], len(places), status, " to ".join(dates)))
    return stretches
