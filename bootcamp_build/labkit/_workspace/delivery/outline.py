"""Describe the lessons and exercises of one version of a course, from the files that are delivered."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from ..._system.files import Files
from ..course import INDEX_FILE, LessonEntry, parse_index
from .cells import (
    JsonCell,
    authors_id,
    describe,
    heading_words,
    is_check,
    is_generated,
    is_starter,
    question_traits,
    text_of,
)
from .identity import Description, words


class Outline:
    """Raises one of `UNMERGEABLE` if the files are damaged."""

    def __init__(self, files: Files) -> None:
        self.files = files
        index = files.get(f"labkit/{INDEX_FILE}")
        self.lessons = parse_index(index) if index else []

    @cached_property
    def cells(self) -> dict[str, list[JsonCell]]:
        return {lesson.id: json.loads(self.files[lesson.path])["cells"] for lesson in self.lessons}

    def describe_lesson(self, lesson: LessonEntry) -> Description:
        own = [cell for cell in self.cells[lesson.id] if not is_generated(cell)]
        code = words(*(text_of(cell) for cell in own if cell["cell_type"] == "code"))
        prose = words(*(text_of(cell) for cell in own if cell["cell_type"] != "code"))
        return Description({"text": code, "prose": prose}, frozenset([lesson.id]), lesson.ids, lesson.variant)

    def describe_exercises(self, lesson: LessonEntry) -> Iterator[Description]:
        rest = [cell for cell in self.cells[lesson.id] if not is_generated(cell)]
        for exercise in lesson.exercises:
            end = next((at + 1 for at, cell in enumerate(rest) if cell["id"] == exercise.check_id), len(rest))
            yield replace(_describe_exercise(exercise.name, rest[:end]), variant=lesson.variant)
            rest = rest[end:]

    def starters(self) -> dict[tuple[str, int], Description]:
        """Describe each cell in which attendees write, by its notebook and its position there."""
        found = {}
        for lesson in self.lessons:
            own = self.cells[lesson.id]
            for at, description in enumerate(describe(own)):
                if is_starter(own[at]):
                    hints = description.hints | {lesson.key}
                    found[lesson.path, at] = replace(description, hints=hints, variant=lesson.variant)
        return found


def _describe_exercise(name: str, section: Sequence[JsonCell]) -> Description:
    starters = list(filter(is_starter, section))
    checks = list(filter(is_check, section))
    last = section.index([*reversed(starters), *checks][0]) if starters or checks else 0
    above = "\n\n".join(text_of(cell) for cell in section[:last] if cell["cell_type"] == "markdown")
    traits = {
        "heading": heading_words(name),
        **question_traits(above),
        "text": words(*map(text_of, starters)),
        "check": words(*map(text_of, checks)),
    }
    if len(starters) > 1:
        # Several questions share this check, in any order.
        traits |= {"question": frozenset(), "heading": frozenset(), "prose": words(above)}
    return Description(traits, ids=authors_id(*starters, *checks))
