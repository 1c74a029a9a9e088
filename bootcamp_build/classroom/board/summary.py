"""Sum a class up: who is stuck or down, what fails most, and the rankings."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bootcamp_build.classroom.handouts import Card
from bootcamp_build.classroom.reports import STUCK_AFTER
from bootcamp_build.labkit._workspace.course import LessonEntry
from bootcamp_build.labkit.claims import format_figure

_MOST_RANKED = 10
_ROOM_SECONDS = 1800


def checks_of(lessons: Sequence[LessonEntry]) -> list[tuple[str, str]]:
    return [(lesson.id, each.name) for lesson in lessons for each in lesson.exercises if each.check is not None]


def summarize(cards: Sequence[Card], lessons: Sequence[LessonEntry]) -> dict[str, Any]:
    """Return what the page shows."""
    columns = checks_of(lessons)
    labels = _labels(cards)
    troubles = _troubles(dict(zip(labels, cards, strict=True)), columns)
    return {
        "lessons": [
            {"id": lesson.id, "title": lesson.title, "checks": names, "released": _is_released(lesson)}
            for lesson in lessons
            if (names := [name for _, name in checks_of([lesson])])
        ],
        "room": _lab_of_the_room(cards),
        "people": [_person(card, label, columns) for card, label in zip(cards, labels, strict=True)],
        "stuck": [each for each in troubles if each["times"] >= STUCK_AFTER],
        "failures": _commonest_failures(troubles),
        "rankings": list(_rankings(dict(zip(labels, cards, strict=True)), lessons)),
    }


def _is_released(lesson: LessonEntry) -> bool:
    return all(each.is_released for each in lesson.exercises)


def _labels(cards: Sequence[Card]) -> list[str]:
    counts = Counter(card.seat.name for card in cards)
    seats = (card.seat for card in cards)
    return [f"#{seat.number} {seat.name}" if counts[seat.name] > 1 and seat.number else seat.name for seat in seats]


def _lab_of_the_room(cards: Sequence[Card]) -> str:
    """Return the lab in which most people ran their last check. Those who have left the room do not count."""
    latest = [(card.report.checks[key].time, key[0]) for card in cards if (key := card.report.latest)]
    newest = min(max((when for when, _ in latest), default=0), time.time())
    labs = Counter(id.partition("/")[0] for when, id in sorted(latest, reverse=True) if newest - when < _ROOM_SECONDS)
    return next((lab for lab, _ in labs.most_common(1)), "")


def _person(card: Card, label: str, columns: Sequence[tuple[str, str]]) -> dict[str, Any]:
    report = card.report
    readings = [gpu.busy_percent for gpu in report.gpus if gpu.busy_percent is not None]
    return {
        "seat": card.seat.number,
        "name": label,
        "state": "closed" if card.seat.is_closed else card.server.state,
        "damaged": report.is_damaged,
        "gpu": round(sum(readings) / len(readings)) if readings else None,
        "marks": [[report.mark(key), report.checks[key].streak if key in report.checks else 0] for key in columns],
    }


def _troubles(cards: Mapping[str, Card], columns: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
    """Return an entry for each person who is failing a check now, the worst first."""
    troubles: list[dict[str, Any]] = []
    for name, card in cards.items():
        key = card.report.failing_now
        if key and key in columns:
            check = card.report.checks[key]
            minutes = max(0, int(time.time() - check.time) // 60)
            where = {"lesson": key[0], "check": key[1]}
            troubles.append(
                {"name": name, **where, "times": check.streak, "failure": check.failure, "minutes": minutes}
            )
    return sorted(troubles, key=lambda each: (-each["times"], each["minutes"]))


def _commonest_failures(troubles: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    counts = Counter((each["lesson"], each["check"], each["failure"]) for each in troubles)
    return [
        {"lesson": lesson, "check": check, "failure": failure, "people": people}
        for (lesson, check, failure), people in counts.most_common()
    ]


def _rankings(cards: Mapping[str, Card], lessons: Sequence[LessonEntry]) -> Iterator[dict[str, Any]]:
    """Rank each tier apart, since a CPU's score says nothing against a GPU's."""
    for lesson in lessons:
        for name, best in lesson.scores.items():
            scores = [
                (who, score) for who, card in cards.items() if (score := card.report.scores.get((lesson.id, name)))
            ]
            scores.sort(key=lambda each: each[1].value, reverse=best == "highest")
            for tier in lesson.tiers:
                places = [[who, format_figure(each.value, each.unit)] for who, each in scores if each.tier == tier]
                if places:
                    on_tier = f", tier {tier}" if len(lesson.tiers) > 1 else ""
                    yield {
                        "lesson": lesson.id,
                        "title": f"{lesson.title}: {name}{on_tier}",
                        "places": places[:_MOST_RANKED],
                    }
