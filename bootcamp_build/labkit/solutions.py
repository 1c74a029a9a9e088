"""Show or adopt an exercise's solution, once the instructor has released it."""

import html
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from . import progress
from .course import ANSWERS_FOLDER, LessonEntry
from .delivery.state import SUBSCRIPTION, WorkspaceState
from .delivery.subscription import COURSE
from .files import Executable, write_atomically

# `bootcamp launch` names a folder that has every lesson's answers in this.
SOLUTIONS_VARIABLE = "LABKIT_SOLUTIONS"

# server/extensions acts on an output of this type.
_ADOPTION = "application/vnd.labkit.adoption+json"


def answers_path(lesson_id: str) -> Path:
    state = WorkspaceState.own()
    source = state.read(SUBSCRIPTION).get("source")
    folder = Path(source, COURSE) if source else Path(os.environ.get(SOLUTIONS_VARIABLE) or state.workspace)
    return folder / "labkit" / ANSWERS_FOLDER / f"{lesson_id}.json"


def show(shell: Any, lesson: LessonEntry, number: int | None) -> None:
    _show(shell, _answer(lesson, number))


def adopt(shell: Any, lesson: LessonEntry, number: int | None) -> None:
    answer = _answer(lesson, number)
    _show(shell, answer, {_ADOPTION: answer["cells"]})
    for name, text in answer["files"].items():
        _replace_file(WorkspaceState.own().workspace / name, text.encode())
    for cell in answer["cells"]:
        if cell["kind"] == "code" and not shell.run_cell(cell["text"]).success:
            raise LookupError("the solution did not run; run the cells above the exercise, and adopt it again")
    progress.record_adoption(lesson, answer["name"])
    print("The solution has run, and your attempt is kept. Run the check again.")


def _answer(lesson: LessonEntry, number: int | None) -> dict[str, Any]:
    if not (path := answers_path(lesson.id)).exists():
        raise LookupError(f"the solutions of {lesson.id} have not been released; ask your instructor")
    answers: list[dict[str, Any]] = json.loads(path.read_bytes())
    if number is None and len(answers) == 1:
        number = 1
    if number is None or number not in range(1, len(answers) + 1):
        names = (f"\n  {number}: {each['name']}" for number, each in enumerate(answers, 1))
        raise LookupError(f"give the exercise's number:{''.join(names)}")
    if not answers[number - 1]["cells"] and not answers[number - 1]["files"]:
        raise LookupError("this check has no answer of its own; it relies on the exercises above it")
    return answers[number - 1]


def _show(shell: Any, answer: dict[str, Any], more: dict[str, Any] | None = None) -> None:
    parts = [*((answer["name"], cell["text"]) for cell in answer["cells"]), *answer["files"].items()]
    forms = {
        "text/plain": "\n\n".join(f"{title}\n\n{text}" for title, text in parts),
        "text/html": "".join(f"<b>{html.escape(title)}</b><pre>{html.escape(text)}</pre>" for title, text in parts),
    }
    shell.display_pub.publish(forms | (more or {}))


def _replace_file(path: Path, data: bytes) -> None:
    if path.exists():
        if path.read_bytes() == data:
            return
        data = Executable(data) if os.access(path, os.X_OK) else data
        attempt = path.with_stem(f"{path.stem}.attempt-{time.strftime('%H%M%S')}")
        while attempt.exists():
            attempt = attempt.with_stem(f"{attempt.stem}+")
        path.rename(attempt)
        print(f"Your {path.name} is now {attempt.name}. If it is open, close it without saving.")
    write_atomically(path, data)
    if any(os.path.realpath(getattr(each, "__file__", "") or "") == str(path.resolve()) for each in _modules()):
        print(f"This kernel has imported {path.name}, so restart it and run the cells again.")


def _modules() -> list[Any]:
    return [module for module in list(sys.modules.values()) if "__file__" in getattr(module, "__dict__", ())]
