"""Find exercises that have a starter but no answer. The run uses the starter, and so proves nothing."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from bootcamp_build.answers.editions import STARTER_TAG
from bootcamp_build.answers.graders import is_solved_copy
from bootcamp_build.check.book_tree import BookTree
from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.folder.twins import has_placeholder
from bootcamp_build.formats import languages
from bootcamp_build.formats.text import as_text
from bootcamp_build.model.book import Lab, Lesson
from bootcamp_build.model.pages import Page

_RULE = "unanswered-exercise"
_PROBLEM = "this is left for attendees, but has no answer"
_BLANK = re.compile(r"(#|//|/\*|!)[ \t#*!]*(TODO|FIXME|(?i:your code here))\b")


@rule({_RULE: "warning"}, scope="book", stage="read")
def find_unanswered_exercises(tree: BookTree) -> Iterator[Diagnostic]:
    for lab in tree.book.labs:
        for lesson in lab.lessons:
            yield from _in_cells(lesson)
        yield from _in_files(lab, [tree.editions["attendee"].pages[lesson.path] for lesson in lab.lessons])


def _in_cells(lesson: Lesson) -> Iterator[Diagnostic]:
    solved = {cell.id: cell for cell in lesson.cells["solutions"]}
    code = [cell for cell in lesson.cells["solutions"] if cell.kind == "code"]
    # Other tools put the solved copy below the starter, and leave the starter in.
    answered = {cell.id for cell, below in pairwise(code) if is_solved_copy(below)}
    for cell in (cell for cell in lesson.cells["attendee"] if cell.kind == "code" and cell.id not in answered):
        blank = _BLANK.search(cell.text)
        if cell.id not in solved and STARTER_TAG in cell.tags and has_placeholder(cell.text) and cell.text.strip():
            yield cell.finding("this starter has no answer", "put a cell tagged `solution` below it", _RULE)
        elif blank and cell.id in solved and solved[cell.id].text == cell.text:
            fix = "write it between BEGIN SOLUTION and END SOLUTION"
            yield cell.finding(_PROBLEM, fix, _RULE, cell.index_at(blank.start()))


def _in_files(lab: Lab, pages: Sequence[Page]) -> Iterator[Diagnostic]:
    """Only a file that a lesson links to can be its exercise."""
    stepped = {name for files in lab.steps.values() for name in files}
    for name, data in lab.files["attendee"].items():
        if name in stepped or data != lab.files["solutions"][name] or not languages.is_code(name):
            continue
        text = as_text(data) or ""
        blank = _BLANK.search(text)
        if blank and any(f"{lab.id}/{name}" in page.linked_paths for page in pages):
            fix = "write it between solution markers, or name its file under 'twins' or 'steps' in lab.yml"
            yield Diagnostic(f"labs/{lab.id}/{name}", text.count("\n", 0, blank.start()) + 1, _PROBLEM, fix, _RULE)
