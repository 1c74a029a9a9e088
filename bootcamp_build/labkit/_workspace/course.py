"""What a workspace knows of its lessons: their exercises, checks and scores. It holds no solution."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Literal

from .._system.layout import LABKIT

INDEX_FILE = "course.json"
ANSWERS_FOLDER = "answers"


@dataclass(frozen=True)
class ExerciseEntry:
    """`check` is the position of its check in the lesson's `cells`, if it has one, and `check_id` that cell's id."""

    name: str
    check: int | None
    check_id: str
    # A fingerprint of each line of its check.
    check_lines: Sequence[str] = ()
    # What results are stored under: the lesson and the name that it had when the class first saw it.
    key: Sequence[str] = ()
    is_released: bool = False
    # On the board, the keys of the same exercise in the lesson's other variants.
    other_keys: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class LessonEntry:
    """`cells` are the fingerprints of the code cells that attendees run as they are. `files` are what a reset restores.

    `shipped` are its lab's files, and `starters` those of them in which attendees write.
    `ids` outlast a renaming. One may be the author's, and one the class's.
    """

    id: str
    title: str
    tiers: Sequence[str]
    scores: Mapping[str, Literal["highest", "lowest"]]
    cells: Sequence[str]
    exercises: Sequence[ExerciseEntry]
    files: Sequence[str]
    shipped: Sequence[str] = ()
    starters: Sequence[str] = ()
    ids: Mapping[str, str] = field(default_factory=dict)
    variant: str = ""
    family: str = ""
    other_keys: Sequence[str] = ()

    @property
    def path(self) -> str:
        return f"{self.id}.ipynb"

    @property
    def key(self) -> str:
        """What its scores are stored under."""
        return self.ids.get("class", self.id)


def parse_index(data: bytes) -> list[LessonEntry]:
    index: dict[str, Any] = json.loads(data)
    found = []
    for lesson in index["lessons"]:
        identity = index.get("identities", {}).get(lesson["id"], {})
        pairs = zip_longest(lesson["exercises"], identity.get("exercises", ()), fillvalue=dict[str, Any]())
        exercises = [ExerciseEntry(**each | {"key": [lesson["id"], each["name"]]} | more) for each, more in pairs]
        of_its_lab = index["labs"][lesson["id"].partition("/")[0]]
        known_as = {name: identity[name] for name in ("ids", "variant", "family") if name in identity}
        found.append(LessonEntry(**lesson | {"exercises": exercises}, **of_its_lab, **known_as))
    return found


def lessons() -> list[LessonEntry]:
    """Return the lessons as they now stand. The solutions edition, and a lesson that `bootcamp` runs, have none."""
    try:
        return parse_index((LABKIT / INDEX_FILE).read_bytes())
    except FileNotFoundError:
        return []


def find_lesson(name: str) -> LessonEntry:
    wanted = name.removesuffix(".ipynb")
    known = lessons()
    found = [each for each in known if wanted in (each.id, each.id.partition("/")[2])]
    if len(found) != 1:
        raise LookupError(f"name one of these lessons: {', '.join(each.id for each in found or known)}")
    return found[0]


def running_lesson(ran: Collection[str]) -> LessonEntry | None:
    """Work out which lesson this kernel serves, given the fingerprints of the cells that it has run."""
    # Jupyter's server sets this, but other front ends do not.
    notebook = os.environ.get("JPY_SESSION_NAME", "")
    folder = ""
    # A renamed lab's folder is gone.
    with suppress(FileNotFoundError):
        folder = os.getcwd()

    def evidence(lesson: LessonEntry) -> tuple[bool, bool, int]:
        count = sum(cell in ran for cell in set(lesson.cells))
        is_in_folder = count > 0 and folder.endswith(f"/{os.path.dirname(lesson.id)}")
        return f"/{notebook}".endswith(f"/{lesson.id}.ipynb"), is_in_folder, count

    best = max(lessons(), key=evidence, default=None)
    return best if best and any(evidence(best)) else None
