"""Show the variants of a lesson as one, on the board and in the results."""

from collections.abc import Sequence
from dataclasses import replace

from bootcamp_build.answers.pairing import names_as_in
from bootcamp_build.labkit._workspace.course import LessonEntry


def as_one(lessons: Sequence[LessonEntry]) -> list[LessonEntry]:
    families: dict[str, LessonEntry] = {}
    for lesson in lessons:
        id = lesson.family or lesson.id
        if id in families:
            families[id] = _joined(families[id], lesson)
        else:
            families[id] = replace(lesson, id=id, ids={**lesson.ids, "class": lesson.key})
    return list(families.values())


def _joined(first: LessonEntry, other: LessonEntry) -> LessonEntry:
    exercises = {each.name: each for each in first.exercises}
    names = names_as_in(list(exercises), [each.name for each in other.exercises])
    for name, exercise in zip(names, other.exercises, strict=True):
        known = exercises.get(name)
        exercises[name] = replace(known, other_keys=[*known.other_keys, exercise.key]) if known else exercise
    return replace(
        first,
        exercises=list(exercises.values()),
        scores={**other.scores, **first.scores},
        tiers=list(dict.fromkeys([*first.tiers, *other.tiers])),
        other_keys=[*first.other_keys, other.key],
    )
