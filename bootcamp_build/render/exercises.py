"""Write what labkit knows of exercises: the index that every workspace has, and the answers that are released."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from bootcamp_build.answers.exercises import Exercise, exercises_of, starter_files
from bootcamp_build.answers.notes import without_boxes
from bootcamp_build.answers.shown_parts import Span, answers_in, is_inside
from bootcamp_build.labkit._system.files import Files, to_json
from bootcamp_build.labkit._workspace.course import ANSWERS_FOLDER, INDEX_FILE
from bootcamp_build.labkit._workspace.delivery import lines
from bootcamp_build.labkit._workspace.delivery.cells import fingerprint, line_fingerprints
from bootcamp_build.model.book import Book, Lab
from bootcamp_build.model.cells import Edition
from bootcamp_build.model.pages import Page, Workspace


def index_file(book: Book, pages: Mapping[str, Page]) -> Files:
    """`pages` are the attendee's."""
    index: dict[str, Any] = {"title": book.title, "labs": {}, "lessons": [], "identities": {}}
    for lab in book.labs:
        shipped = [f"{lab.id}/{name}" for name in lab.files["attendee"]]
        stepped = [name for files in lab.steps.values() for name in files if name in lab.files["attendee"]]
        starters = [f"{lab.id}/{name}" for name in dict.fromkeys([*starter_files(lab), *stepped])]
        index["labs"][lab.id] = {"shipped": shipped, "starters": starters}
        exercises = exercises_of(lab)
        # A reset must leave alone the file that holds another lesson's answers.
        others = [name for name in shipped if name not in starters]
        for lesson in lab.lessons:
            index["lessons"].append(_entry(pages[lesson.path], exercises[lesson.id], others))
            index["identities"][lesson.id] = _identity(pages[lesson.path], exercises[lesson.id])
    return {f"labkit/{INDEX_FILE}": to_json(index)}


def _identity(page: Page, exercises: Sequence[Exercise]) -> dict[str, object]:
    assert page.lesson
    code = {cell.id: cell.text for cell in page.code}
    return {
        **({"variant": page.lesson.variant_name, "family": page.lesson.family} if page.lesson.variant else {}),
        "ids": {"author": page.lesson.front.id} if page.lesson.front.id else {},
        "exercises": [{"check_lines": line_fingerprints(code.get(each.check, ""))} for each in exercises],
    }


def _entry(page: Page, exercises: Sequence[Exercise], shipped: Sequence[str]) -> dict[str, object]:
    lesson = page.lesson
    assert lesson
    answers = {id for exercise in exercises for id in exercise.answers}
    cells = [
        cell for cell in page.code if cell.id not in answers and ("exercise" not in cell.tags or "check" in cell.tags)
    ]
    positions = {cell.id: position for position, cell in enumerate(cells)}
    own = {f"{lesson.lab_id}/{name}" for exercise in exercises for name in exercise.files}
    linked = set(shipped).intersection(page.linked_paths) if shipped else ()
    return {
        "id": lesson.id,
        "title": lesson.title,
        "tiers": [tier.name for tier in lesson.tiers],
        "scores": lesson.front.scores,
        "cells": [fingerprint(cell.text) for cell in cells],
        "exercises": [
            {"name": each.name, "check": positions.get(each.check), "check_id": each.check} for each in exercises
        ],
        "files": [page.path, *sorted(own.union(linked))],
    }


def answer_files(book: Book, editions: Mapping[Edition, Workspace], lesson_ids: Collection[str]) -> Files:
    """Return the solutions of these lessons, as `labkit.solution` reads them."""
    files = {}
    for lab in (lab for lab in book.labs if any(lesson.id in lesson_ids for lesson in lab.lessons)):
        found = exercises_of(lab)
        every = [exercise for exercises in found.values() for exercise in exercises]
        for id, exercises in found.items():
            if id in lesson_ids and exercises:
                starter, solved = (editions[edition].pages[f"{id}.ipynb"] for edition in ("attendee", "solutions"))
                answers = [_answer(exercise, every, starter, solved) for exercise in exercises]
                files[f"labkit/{ANSWERS_FOLDER}/{id}.json"] = to_json(answers)
    return files


def _answer(exercise: Exercise, every: Sequence[Exercise], starter: Page, solved: Page) -> dict[str, object]:
    assert solved.lab
    lab = solved.lab.parent or solved.lab
    # With these, JupyterLab finds the starter in the notebook's stamp.
    places = {
        cell.id: {"position": position, "starter": fingerprint(cell.text, cell.kind), "blank": cell.text}
        for position, cell in enumerate(starter.cells)
        if cell.id in exercise.answers
    }
    cells = [cell for cell in solved.cells if cell.id in exercise.answers]
    others = {name: _spans_of_others(exercise, every, name) for name in exercise.files}
    files = {name: _solved_part(lab, name, others[name]) for name in exercise.files}
    files |= {name: lab.files["solutions"][answer] for name, answer in exercise.step_answers.items()}
    return {
        "name": exercise.name,
        "cells": [{"kind": cell.kind, "text": without_boxes(cell), **places.get(cell.id, {})} for cell in cells],
        "files": {f"{lab.id}/{name}": data.decode(errors="replace") for name, data in files.items()},
        "others": {f"{lab.id}/{name}": spans for name, spans in others.items() if spans},
    }


def _spans_of_others(exercise: Exercise, every: Sequence[Exercise], name: str) -> list[Span]:
    own = exercise.spans.get(name, ())
    spans = (span for each in every for span in each.spans.get(name, ()))
    return [span for span in spans if not any(start <= span[0] and span[1] <= end for start, end in own)]


def _solved_part(lab: Lab, name: str, others: Sequence[Span]) -> bytes:
    """Return a file with its answers, but for those that belong to other exercises."""
    starter = lab.files["attendee"][name]
    solved = lab.files["solutions"][name]
    if others:
        solved = lines.changed(starter, [each for each in answers_in(starter, solved) if not is_inside(each, others)])
    return solved
