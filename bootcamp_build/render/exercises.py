"""Write what labkit knows of exercises: the index that every workspace has, and the answers that are released."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict

from bootcamp_build.answers.exercises import Exercise, exercises_of, starter_files
from bootcamp_build.answers.notes import without_boxes
from bootcamp_build.labkit.course import ANSWERS_FOLDER, INDEX_FILE, ExerciseEntry
from bootcamp_build.labkit.delivery.merge import fingerprint
from bootcamp_build.labkit.files import Files, to_json
from bootcamp_build.model.book import Book, Edition, Page, Workspace


def index_file(book: Book, pages: Mapping[str, Page]) -> Files:
    """`pages` are the attendee's."""
    labs, lessons = {}, []
    for lab in book.labs:
        shipped, starters = (
            [f"{lab.id}/{name}" for name in each] for each in (lab.files["attendee"], starter_files(lab))
        )
        labs[lab.id], exercises = {"shipped": shipped, "starters": starters}, exercises_of(lab)
        lessons += [_entry(pages[lesson.path], exercises[lesson.id], shipped) for lesson in lab.lessons]
    return {f"labkit/{INDEX_FILE}": to_json({"title": book.title, "labs": labs, "lessons": lessons})}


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
        "exercises": [asdict(ExerciseEntry(each.name, positions.get(each.check), each.check)) for each in exercises],
        "files": [page.path, *sorted(own.union(linked))],
    }


def answer_files(book: Book, editions: Mapping[Edition, Workspace], lesson_ids: Collection[str]) -> Files:
    """Return the solutions of these lessons, as `labkit.solution` reads them."""
    files = {}
    for lab in (lab for lab in book.labs if any(lesson.id in lesson_ids for lesson in lab.lessons)):
        for id, exercises in exercises_of(lab).items():
            if id in lesson_ids and exercises:
                starter, solved = (editions[edition].pages[f"{id}.ipynb"] for edition in ("attendee", "solutions"))
                answers = [_answer(exercise, starter, solved) for exercise in exercises]
                files[f"labkit/{ANSWERS_FOLDER}/{id}.json"] = to_json(answers)
    return files


def _answer(exercise: Exercise, starter: Page, solved: Page) -> dict[str, object]:
    lab = solved.lab
    assert lab
    # With these, JupyterLab finds the starter in the notebook's stamp.
    places = {
        cell.id: {"position": position, "starter": fingerprint(cell.text, cell.kind)}
        for position, cell in enumerate(starter.cells)
        if cell.id in exercise.answers
    }
    cells = [cell for cell in solved.cells if cell.id in exercise.answers]
    return {
        "name": exercise.name,
        "cells": [{"kind": cell.kind, "text": without_boxes(cell), **places.get(cell.id, {})} for cell in cells],
        "files": {f"{lab.id}/{name}": lab.files["solutions"][name].decode(errors="replace") for name in exercise.files},
    }
