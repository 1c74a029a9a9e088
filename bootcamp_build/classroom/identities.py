"""Give each lesson and exercise of a class a key that outlasts rewording, moving and renaming.

Results and releases are stored under these keys. A key is the name that the class first saw.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from bootcamp_build.diagnostics import choices
from bootcamp_build.labkit._system.files import Files, Private, digest, digest_of, to_json, write_atomically
from bootcamp_build.labkit._workspace.course import ANSWERS_FOLDER, INDEX_FILE, LessonEntry
from bootcamp_build.labkit._workspace.delivery.cells import text_of
from bootcamp_build.labkit._workspace.delivery.identity import Description, Words, likeness, match, words
from bootcamp_build.labkit._workspace.delivery.outline import Outline
from bootcamp_build.labkit._workspace.state import UNMERGEABLE

FILE = "identities.json"

# The ids of lessons, each with how many of its exercises to release, or None for all.
Releases = Mapping[str, int | None]

# An answer that is less like the released one than this is another answer.
_SAME_ANSWER = 0.5


class Known(BaseModel):
    """A lesson or an exercise. `place` is its lesson's id and its name, and is empty once it has left the course.

    `answer` has digests of each cell and file of its solution, each with digests of its words.
    """

    key: tuple[str, ...]
    description: Description
    place: tuple[str, ...] = ()
    answer: dict[str, Words] = {}
    is_released: bool = False


class Identities(BaseModel):
    lessons: list[Known] = []
    exercises: list[Known] = []

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        with suppress(OSError, ValueError):
            return cls.model_validate_json((folder / FILE).read_bytes())
        return None

    @classmethod
    def of_delivered(cls, files: Files, released: Collection[str]) -> "Identities":
        """Work them out from what a workspace was given. Format 1 released whole lessons, by their ids."""
        with suppress(*UNMERGEABLE):
            found = cls().for_course(files, lambda message: None)
            found.release(dict.fromkeys(released))
            return found
        return cls()

    def write(self, folder: Path) -> None:
        write_atomically(folder / FILE, Private(self.model_dump_json().encode()))

    def for_course(self, files: Files, note: Callable[[str], None]) -> "Identities":
        """Return them for a new version, given as the attendee's files and all the answers."""
        outline = Outline(files)
        lessons = [
            Known(key=(each.key,), description=outline.describe_lesson(each), place=(each.id,))
            for each in outline.lessons
        ]
        retired_lessons = _recognise(self.lessons, lessons)
        exercises = [
            exercise
            for entry, lesson in zip(outline.lessons, lessons, strict=True)
            for exercise in _exercises_of(outline, entry, lesson.key[0])
        ]
        retired = _recognise(self.exercises, exercises)
        for message in _doubts(self.exercises, exercises):
            note(message)
        return Identities(lessons=[*lessons, *retired_lessons], exercises=[*exercises, *retired])

    def release(self, releases: Releases) -> None:
        for id, count in releases.items():
            for exercise in [each for each in self.exercises if each.place[:1] == (id,)][:count]:
                exercise.is_released = True

    def for_attendees(self, index: bytes, answers: Files) -> Files:
        """Return the index with the keys in it, and those of the answers that are released."""
        keyed = json.loads(index)
        files = {}
        for lesson in (each for each in self.lessons if each.place):
            id = lesson.place[0]
            identity = keyed["identities"][lesson.place[0]]
            exercises = [each for each in self.exercises if each.place[:1] == (id,)]
            identity["ids"]["class"] = lesson.key[0]
            for entry, exercise in zip(identity["exercises"], exercises, strict=True):
                entry |= {"key": exercise.key, "is_released": exercise.is_released}
            if any(each.is_released for each in exercises):
                pairs = zip(exercises, json.loads(answers[_answers_file(id)]), strict=True)
                files[_answers_file(id)] = to_json([answer if each.is_released else None for each, answer in pairs])
        return files | {f"labkit/{INDEX_FILE}": to_json(keyed)}


def _answers_file(lesson_id: str) -> str:
    return f"labkit/{ANSWERS_FOLDER}/{lesson_id}.json"


def _exercises_of(outline: Outline, lesson: LessonEntry, lesson_key: str) -> Iterator[Known]:
    answers = json.loads(outline.files.get(_answers_file(lesson.id), b"[]")) or [None] * len(lesson.exercises)
    for entry, description, answer in zip(lesson.exercises, outline.describe_exercises(lesson), answers, strict=True):
        parts = dict(_answer_parts(answer, outline, lesson)) if answer else {}
        traits = {**description.traits, "answer": frozenset[str]().union(*parts.values())}
        description = replace(description, traits=traits, hints=frozenset([lesson_key]))
        yield Known(key=tuple(entry.key), description=description, place=(lesson.id, entry.name), answer=parts)


def _answer_parts(answer: Mapping[str, Any], outline: Outline, lesson: LessonEntry) -> Iterator[tuple[str, Words]]:
    starters = dict(enumerate(map(text_of, outline.cells[lesson.id])))
    pairs = [(cell["text"], starters.get(cell.get("position"), "")) for cell in answer["cells"]]
    pairs += [(text, outline.files.get(name, b"").decode(errors="replace")) for name, text in answer["files"].items()]
    for solved, starter in pairs:
        given = set(map(str.strip, starter.splitlines()))
        lines = [line for line in map(str.strip, solved.splitlines()) if line not in given and "###" not in line]
        yield digest_of(lines), frozenset(digest(word.encode())[:8] for word in words(*lines))


def _recognise(old: Sequence[Known], new: Sequence[Known]) -> list[Known]:
    """Give each new one the key and the release of the one that it was. Return those that have left the course."""
    pairs: dict[int, int] = {}
    # One that left earlier may come back, but must not compete with those that are here.
    for is_present in (True, False):
        earlier = {at: each.description for at, each in enumerate(old) if bool(each.place) == is_present}
        pairs |= match(earlier, {at: each.description for at, each in enumerate(new) if at not in pairs})
    taken = {each.key for each in old}
    for at, each in enumerate(new):
        if at in pairs:
            before = old[pairs[at]]
            each.key = before.key
            each.is_released = before.is_released and _has_the_released_answer(each, before)
        while at not in pairs and each.key in taken:
            each.key = (*each.key[:-1], f"{each.key[-1]}+")
        taken.add(each.key)
    return [each.model_copy(update={"place": ()}) for at, each in enumerate(old) if at not in pairs.values()]


def _has_the_released_answer(now: Known, before: Known) -> bool:
    """An answer may be corrected. But if its exercise has changed too, it may answer another question."""
    changed = [part for key, part in now.answer.items() if key not in before.answer]
    is_alike = all(any(likeness(part, old) >= _SAME_ANSWER for old in before.answer.values()) for part in changed)
    traits = now.description.traits.items()
    is_same_exercise = all(value == before.description.traits.get(name) for name, value in traits if name != "answer")
    return not changed or (is_alike and is_same_exercise)


def _doubts(old: Sequence[Known], new: Sequence[Known]) -> Iterator[str]:
    before = {each.key: each for each in old if each.place}
    known = {each.key for each in old}
    present = {each.key for each in new}
    added = [each for each in new if each.key not in known]
    lost = {each.description.hints for each in before.values() if each.key not in present}
    replaced = [each for each in added if each.description.hints in lost]
    if replaced:
        yield (
            f"These count as new exercises, and answers to the ones that they replace are kept apart: "
            f"{_named(replaced)}. To keep an exercise the same through any change, give it an `id` first"
        )
    released = {each.place[0] for each in (*before.values(), *new) if each.is_released}
    changed = [each for each in new if each.key in before and before[each.key].is_released and not each.is_released]
    withheld = [*changed, *(each for each in added if each.place[0] in released)]
    if withheld:
        yield f"These answers are not the ones that you released, and wait for `class release`: {_named(withheld)}"


def _named(exercises: Sequence[Known]) -> str:
    return choices([f"{each.place[0]} ({each.place[1]})" for each in exercises], 8)
