"""Show or adopt an exercise's solution, once the instructor has released it."""

import html
import json
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._system.files import write_atomically
from .._system.words import say
from .._workspace import editors, progress
from .._workspace.course import ANSWERS_FOLDER, INDEX_FILE, ExerciseEntry, LessonEntry, parse_index
from .._workspace.delivery import lines, replace_file
from .._workspace.state import SUBSCRIPTION, WorkspaceState
from .._workspace.subscription import COURSE
from .stale_modules import imported_files

# `bootcamp launch` names a folder that has every lesson's answers in this.
SOLUTIONS_VARIABLE = "LABKIT_SOLUTIONS"

# server/extensions acts on an output of this type.
_ADOPTION = "application/vnd.labkit.adoption+json"


def released_answer(exercise: ExerciseEntry) -> dict[str, Any] | None:
    """A published course may be newer than this workspace, so the answer is found by the exercise's key."""
    state = WorkspaceState.own()
    source = state.read(SUBSCRIPTION).get("source")
    published = [Path(source, COURSE)] if source else []
    for folder in (*published, state.workspace):
        answers = Path(os.environ.get(SOLUTIONS_VARIABLE) or folder, "labkit", ANSWERS_FOLDER)
        with suppress(OSError, ValueError):
            for lesson in parse_index((folder / "labkit" / INDEX_FILE).read_bytes()):
                keys = [each.key for each in lesson.exercises]
                if exercise.key in keys:
                    found: list[dict[str, Any] | None] = json.loads((answers / f"{lesson.id}.json").read_bytes())
                    return found[keys.index(exercise.key)]
    return None


def show(shell: Any, lesson: LessonEntry, number: int | None) -> None:
    _show(shell, _answer(_exercise(lesson, number)))


def adopt(shell: Any, lesson: LessonEntry, number: int | None) -> None:
    exercise = _exercise(lesson, number)
    state = WorkspaceState.own()
    answer = _answer(exercise)
    editors.save_all(state)
    _show(shell, answer, {_ADOPTION: answer["cells"]})
    for name, text in answer["files"].items():
        _adopt_file(state, name, text.encode(), answer.get("others", {}).get(name, ()))
    for cell in answer["cells"]:
        if cell["kind"] == "code" and not shell.run_cell(cell["text"]).success:
            raise LookupError(say("solution.failed"))
    progress.record_adoption(exercise)
    print(say("solution.adopted"))


def _exercise(lesson: LessonEntry, number: int | None) -> ExerciseEntry:
    if not any(map(released_answer, lesson.exercises)):
        raise LookupError(say("solution.lesson_held", lesson=lesson.id))
    if number is None and len(lesson.exercises) == 1:
        number = 1
    if number is None or number not in range(1, len(lesson.exercises) + 1):
        names = (f"\n  {number}: {each.name}" for number, each in enumerate(lesson.exercises, 1))
        raise LookupError(say("solution.which") + "".join(names))
    return lesson.exercises[number - 1]


def _answer(exercise: ExerciseEntry) -> dict[str, Any]:
    answer = released_answer(exercise)
    if not answer:
        raise LookupError(say("solution.held", exercise=exercise.name))
    if not answer["cells"] and not answer["files"]:
        raise LookupError(say("solution.none"))
    return answer


def _show(shell: Any, answer: dict[str, Any], more: dict[str, Any] | None = None) -> None:
    parts = [*((answer["name"], cell["text"]) for cell in answer["cells"]), *answer["files"].items()]
    forms = {
        "text/plain": "\n\n".join(f"{title}\n\n{text}" for title, text in parts),
        "text/html": "".join(f"<b>{html.escape(title)}</b><pre>{html.escape(text)}</pre>" for title, text in parts),
    }
    shell.display_pub.publish(forms | (more or {}))


def _adopt_file(state: WorkspaceState, name: str, solved: bytes, others: Sequence[Sequence[int]]) -> None:
    """`others` are the ranges of the starter's lines that belong to other exercises. Their work in those stays."""
    path = state.workspace / name
    if not path.exists():
        write_atomically(path, solved)
        return
    with state.locked():
        theirs = path.read_bytes()
        starter = state.original(name)
        if starter and others:
            with suppress(ValueError):
                solved = _with_other_work(starter, solved, theirs, others)
        if solved == theirs:
            return
        if theirs != starter:
            attempt = path.with_stem(f"{path.stem}.attempt-{time.strftime('%H%M%S')}")
            while attempt.exists():
                attempt = attempt.with_stem(f"{attempt.stem}+")
            shutil.copy(path, attempt)
            print(say("solution.kept", file=path.name, copy=attempt.name))
        replace_file(state, name, theirs, solved)
    if name in imported_files():
        print(say("solution.restart", file=path.name))


def _with_other_work(starter: bytes, solved: bytes, theirs: bytes, others: Sequence[Sequence[int]]) -> bytes:
    answer = lines.changes(starter, solved)
    kept = [
        change
        for change in lines.changes(starter, theirs)
        if any(start <= change.start and change.end <= end for start, end in others)
        and not any(change.overlaps(each.start, each.end) for each in answer)
    ]
    return lines.changed(starter, [*answer, *kept])
