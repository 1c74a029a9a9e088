"""Sum a class up: who is stuck or down, what fails most, and the rankings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from bootcamp_build.classroom.handouts import Card
from bootcamp_build.classroom.reports import STUCK_AFTER, CheckReport
from bootcamp_build.labkit.claims import format_figure
from bootcamp_build.labkit.course import LessonEntry

_MOST_FAILURES, _MOST_RANKED = 8, 10


def checks_of(lessons: Sequence[LessonEntry]) -> list[tuple[str, str]]:
    return [(lesson.id, each.name) for lesson in lessons for each in lesson.exercises if each.check is not None]


def summarize(cards: Sequence[Card], lessons: Sequence[LessonEntry], released: Sequence[str]) -> dict[str, Any]:
    """Return what the page shows."""
    columns = checks_of(lessons)
    failing = [(card, key, each) for card in cards for key, each in card.report.checks.items() if each.streak]
    commonest = Counter((*key, each.failure) for _, key, each in failing).most_common(_MOST_FAILURES)
    return {
        "lessons": [
            {"id": lesson.id, "title": lesson.title, "checks": names, "released": lesson.id in released}
            for lesson in lessons
            if (names := [name for _, name in checks_of([lesson])])
        ],
        "people": [_person(card, columns) for card in cards],
        "stuck": [
            {"name": card.seat.name, "lesson": key[0], "check": key[1], "times": each.streak, "failure": each.failure}
            for card, key, each in sorted(failing, key=lambda item: -item[2].streak)
            if each.streak >= STUCK_AFTER
        ],
        "failures": [dict(zip(("lesson", "check", "failure"), key, strict=True), people=n) for key, n in commonest],
        "rankings": list(_rankings(cards, lessons)),
    }


def mark_of(check: CheckReport | None) -> str:
    if not check or not check.tries:
        return ""
    if check.has_passed:
        return "adopted" if check.is_adopted else "passed"
    return "stuck" if check.streak >= STUCK_AFTER else "failing"


def _person(card: Card, columns: Sequence[tuple[str, str]]) -> dict[str, Any]:
    checks = map(card.report.checks.get, columns)
    readings = [gpu.busy_percent for gpu in card.report.gpus if gpu.busy_percent is not None]
    return {
        "seat": card.seat.number,
        "name": card.seat.name,
        "state": "closed" if card.seat.is_closed else card.look.state,
        "damaged": card.report.is_damaged,
        "gpu": round(sum(readings) / len(readings)) if readings else None,
        "marks": [[mark_of(check), check.streak if check else 0] for check in checks],
    }


def _rankings(cards: Sequence[Card], lessons: Sequence[LessonEntry]) -> Iterator[dict[str, Any]]:
    """Rank each tier apart, since a CPU's score says nothing against a GPU's."""
    for lesson in lessons:
        for name, best in lesson.scores.items():
            scores = [(card.seat.name, score) for card in cards if (score := card.report.scores.get((lesson.id, name)))]
            scores.sort(key=lambda each: each[1].value, reverse=best == "highest")
            for tier in lesson.tiers:
                places = [[who, format_figure(each.value, each.unit)] for who, each in scores if each.tier == tier]
                if places:
                    on_tier = f", tier {tier}" if len(lesson.tiers) > 1 else ""
                    yield {"title": f"{lesson.title}: {name}{on_tier}", "places": places[:_MOST_RANKED]}
