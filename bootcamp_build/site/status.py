"""The rows of the status page: each lesson's result, and what became of each of its figures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from bootcamp_build.formats import markdown
from bootcamp_build.history.drift import standing_drift
from bootcamp_build.history.store import History
from bootcamp_build.labkit.claims import format_figure
from bootcamp_build.model.book import Book, Lesson
from bootcamp_build.model.reference import Figure, is_same_hardware
from bootcamp_build.model.results import Claim, Drift, LessonResult
from bootcamp_build.site.outputs import LessonRuns
from bootcamp_build.site.plots import Line


@dataclass(frozen=True)
class ClaimRow:
    """`verdict` is on `result`. If that did not measure the figure, `recorded_verdict` is on the recording."""

    claim: Claim
    recorded: Figure | None
    result: LessonResult
    verdict: str
    drift: Drift | None
    line: Line | None
    recorded_verdict: str = ""

    @property
    def recorded_text(self) -> str:
        """The hardware is named only if it is not the run's."""
        if self.recorded and is_same_hardware(self.recorded.hardware, self.result.hardware):
            return format_figure(self.recorded.value, self.recorded.unit)
        return str(self.recorded or "none")

    @property
    def has_drifted(self) -> bool:
        return self.drift is not None

    @property
    def change(self) -> float | None:
        return self.recorded.change_in(self.result, self.claim) if self.recorded else None


@dataclass(frozen=True)
class LessonRow:
    """`result` is of the run here, or with none, of a recording that is not stale."""

    lesson: Lesson
    url: str
    result: LessonResult | None
    claims: list[ClaimRow]
    runs: LessonRuns


def status_rows(book: Book, runs: Mapping[str, LessonRuns], history: History) -> list[LessonRow]:
    rows = []
    for each in runs.values():
        # A stale recording says nothing of whether the lesson passes now.
        latest = each.here or (None if each.is_stale else each.recorded)
        url = markdown.url_from("", f"{each.lesson.id}.html")
        claims = _claim_rows(book, each, latest.result, history) if latest else []
        rows.append(LessonRow(each.lesson, url, latest.result if latest else None, claims, each))
    return rows


def _claim_rows(book: Book, runs: LessonRuns, result: LessonResult, history: History) -> list[ClaimRow]:
    lesson = runs.lesson
    figures = book.lab_of(runs.lesson).figures(runs.lesson)
    recorded = {claim.name: claim for claim in runs.recorded.result.claims} if runs.recorded else {}
    # A figure whose cell this tier skips is no claim of this run, but the text still relies on it.
    claims = {name: Claim(name, None, each.unit, None, None, None, False, True) for name, each in figures.items()}
    claims |= {name: replace(claim, value=None, applies=False) for name, claim in recorded.items()}
    points = history.points_like(result, _image_of(result, history))
    drift = {each.name: each for each in standing_drift(points, result, figures)}
    rows = []
    for name, claim in (claims | {claim.name: claim for claim in result.claims}).items():
        verdict = _verdict(claim, lesson, result)
        row = ClaimRow(claim, figures.get(name), result, verdict, drift.get(name), Line.of(points, claim))
        if runs.recorded and not runs.is_stale and not claim.applies and name in recorded and recorded[name].applies:
            row = replace(row, recorded_verdict=_verdict(recorded[name], lesson, runs.recorded.result))
        rows.append(row)
    return rows


def _image_of(result: LessonResult, history: History) -> str:
    """Return the kind of image in which the lesson last ran like this. A trial of another base comes last."""
    runs = [each.run for each in history.points(result.id) if each.entry.is_like(result)]
    return max(runs, key=lambda run: (not run.base, run.time)).image if runs else ""


def _verdict(claim: Claim, lesson: Lesson, result: LessonResult) -> str:
    if not claim.applies:
        return "not measured on this tier" if result.ran else "not measured"
    if not claim.ok:
        return "out of bounds"
    verdict = "holds" if claim.bounds else "measured"
    return f"{verdict} in a rehearsal" if _is_rehearsal(lesson, result.tier) else verdict


def _is_rehearsal(lesson: Lesson, tier: str | None) -> bool:
    """Tell whether a lesson about several GPUs or nodes ran on fewer."""
    full = lesson.tiers[0].needs
    used = lesson.tiers[lesson.rank(tier)].needs
    return max(full.nodes, full.gpus) > 1 and (used.nodes < full.nodes or used.gpus < full.gpus)
