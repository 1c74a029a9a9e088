"""`--record`: merge a run's claims into a lab's reference figures."""

from collections.abc import Mapping

from bootcamp_build.book.model import Lab, Lesson
from bootcamp_build.book.reference import Figure
from bootcamp_build.book.results import LessonResult
from bootcamp_build.util.files import to_json


def recorded(lab: Lab, results: Mapping[str, LessonResult]) -> bytes | None:
    """Return the new reference.json, or None if it would not change."""
    lessons = dict(lab.reference.lessons)
    for lesson in lab.lessons:
        if (result := results.get(lesson.id)) and result.ran:
            lessons[lesson.name] = _merged(lessons.get(lesson.name, {}), lesson, result)
    lessons = {name: figures for name, figures in sorted(lessons.items()) if figures}
    if lessons == lab.reference.lessons:
        return None
    as_json = {
        lesson: {name: figure.model_dump(exclude_defaults=True) for name, figure in figures.items()}
        for lesson, figures in lessons.items()
    }
    return to_json({"schema": 1, "lessons": as_json})


def unclaimed_figures(lab: Lab, lesson: Lesson, result: LessonResult) -> list[str]:
    """Warn of each recorded figure whose claim is gone: prose may still quote it, and nothing checks it."""
    claimed = {claim.name for claim in result.claims}
    return [
        f"the figure '{name}' is recorded, but no longer claimed; claim it again, or run with --record to drop it"
        for name, figure in lab.reference.lessons.get(lesson.name, {}).items()
        if result.ran and figure.tier == result.tier and name not in claimed
    ]


def _merged(old: Mapping[str, Figure], lesson: Lesson, result: LessonResult) -> dict[str, Figure]:
    """Merge in the new figures. A laptop's must not replace those of an earlier tier, such as an H100's."""
    tiers = [tier.name for tier in lesson.tiers]
    better = tiers[: tiers.index(result.tier or "")]
    new = {
        claim.name: Figure(
            value=float(f"{claim.value:.6g}"),
            unit=claim.unit,
            tier=result.tier or "",
            hardware=result.hardware,
            versions=dict(result.versions),
            date=result.date,
            params=dict(result.params),
        )
        for claim in result.claims
        if claim.applies and claim.value is not None
    }
    others = {name: figure for name, figure in old.items() if figure.tier in tiers and figure.tier != result.tier}
    return others | new | {name: figure for name, figure in others.items() if figure.tier in better}
