"""Merge a starter notebook with its solved twin, into one lesson with both editions."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import zip_longest

from bootcamp_build.answers.editions import STARTER_TAG
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.pages import Workspace

_CLIMBING_PATH = re.compile(r"(?<![\w./])(?:\.\./)*\.\.(?:/[\w.%+-]+)*(?![\w.])")


def merged(starter: Sequence[Cell], solved: Sequence[Cell], given_prose: str) -> list[Cell]:
    """A cell that both have is kept once. The others are tagged for their edition, each solution after its starter.

    Text that is in `given_prose`, which attendees read anyway, is no answer.
    Where the starter only adds to the twin's text, both editions get the starter's.
    """
    cells: list[Cell] = []
    before, after = ([(cell.kind, cell.text.strip()) for cell in each] for each in (starter, solved))
    for change, first, end, other_first, other_end in SequenceMatcher(None, before, after, False).get_opcodes():
        own = list(starter[first:end])
        theirs = list(solved[other_first:other_end])
        if change == "equal":
            cells += own
            continue
        for mine, other in zip_longest(_up_to_each_code_cell(own), _up_to_each_code_cell(theirs), fillvalue=()):
            own_prose = "\n".join(each.text for each in mine if each.kind == "markdown")
            repeats = [each for each in other if each.kind == "markdown" and each.text.strip() in own_prose]
            # Prose first, so that the two code cells meet.
            for is_code in (False, True):
                cells += [
                    each if repeats and not is_code else each.tagged(STARTER_TAG)
                    for each in mine
                    if (each.kind == "code") == is_code and "solution" not in each.tags
                ]
                cells += [
                    _from_the_twin(each, given_prose)
                    for each in other
                    if (each.kind == "code") == is_code and STARTER_TAG not in each.tags and each not in repeats
                ]
    return cells


def _from_the_twin(cell: Cell, given_prose: str) -> Cell:
    is_given = cell.kind == "markdown" and cell.text.strip() in given_prose
    return replace(cell, id="") if is_given else replace(cell, id="").tagged("solution")


def _up_to_each_code_cell(cells: Sequence[Cell]) -> list[list[Cell]]:
    groups: list[list[Cell]] = [[]]
    for cell in cells:
        groups[-1].append(cell)
        if cell.kind == "code":
            groups.append([])
    return groups


def moved(cell: Cell, old: str, new: str, workspace: Workspace) -> Cell:
    """Fix the paths that climb out of the folder `old`, for a cell that now lies in `new`."""

    def relocate(found: re.Match[str]) -> str:
        path = posixpath.normpath(posixpath.join(old, found[0]))
        is_real = workspace.has(path) or (found[0] != ".." and workspace.has(posixpath.dirname(path) or "."))
        return posixpath.relpath(f"/{path}", f"/{new}") if is_real and not path.startswith("..") else found[0]

    text = _CLIMBING_PATH.sub(relocate, cell.text) if old != new else cell.text
    return cell if text == cell.text else cell.with_text(text)
