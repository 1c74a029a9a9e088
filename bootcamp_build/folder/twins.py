"""Pair a course's starters with their solved twins: notebooks, source files, and files that a cell loads."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from bootcamp_build.answers.editions import STARTER_TAG
from bootcamp_build.answers.twin_names import is_named_solved, pairs_by_name, solved_copies
from bootcamp_build.folder import code
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats import languages
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.pages import Page

_PLACEHOLDER = re.compile(
    r"TODO|FIX[ _]?ME|NotImplemented|(?i:your (code|answer|solution|turn)|fill in|complete th(is|e))|\b___|\?\?\?"
    r"|(^|=|return|\() *\.\.\. *($|#|\))|^\s*pass\s*$",
    re.M,
)
# Once the cell has been run, the file's code stands below the magic, which is then a comment.
_LOAD = re.compile(r"(?:\s*#.*\n)*?\s*(#)? *%load +['\"]?(?P<file>[^'\"\n]+?)['\"]?\s*(?(1)(?:\n(?s:.*))?)")
_LEAST_IN_COMMON = 0.3


def has_placeholder(text: str) -> bool:
    return not text.strip() or bool(_PLACEHOLDER.search(text))


class Twins:
    """`notebooks` and `files` map starters to their twins. A starter among `files` may be one that a cell writes.

    `solved_files` also has the further copies of a twin, such as its master.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.notebooks = pairs_by_name(each.page.path for each in tree.notebooks)
        written = {
            self._path(each.page, cell.writes): cell.body
            for each in tree.notebooks
            for cell in each.codes
            if cell.writes
        }
        sources = (path for path in (*tree.workspace.files, *written) if languages.is_code(path))
        copies = {
            starter: twins
            for starter, twins in solved_copies(dict.fromkeys(sources)).items()
            if _is_solved_by(tree.text(starter) or written.get(starter, ""), tree.text(twins[0]))
        }
        self.files = {starter: twins[0] for starter, twins in copies.items()}
        self.solved_files = [path for twins in copies.values() for path in twins]

    def with_solutions(self, page: Page) -> list[Cell]:
        """Return the page's cells, with each solution that lies in a file as a cell after its starter."""
        cells: list[Cell] = []
        for cell in page.cells:
            cells += self._solved(cell, page, cells) if cell.kind == "code" else [cell]
        return cells

    def _solved(self, cell: Cell, page: Page, earlier: list[Cell]) -> Iterator[Cell]:
        loaded = _LOAD.fullmatch(cell.text)
        writes = "%%" in cell.text and code.parse_cell(cell).writes
        if loaded and is_named_solved(path := self._path(page, loaded["file"])) and (text := self._tree.text(path)):
            index = max((index for index, each in enumerate(earlier) if each.kind == "code"), default=None)
            if index is not None and "solution" not in earlier[index].tags and has_placeholder(earlier[index].text):
                earlier[index] = earlier[index].tagged(STARTER_TAG)
            comment = "" if text.lstrip().startswith("%%") else f"# %load {loaded['file']}\n"
            yield cell.with_text(comment + text.strip("\n")).tagged("solution")
        elif writes and (twin := self.files.get(self._path(page, writes))):
            magic = cell.text.lstrip().partition("\n")[0]
            yield cell.tagged(STARTER_TAG)
            yield replace(cell, id="").with_text(f"{magic}\n{self._tree.text(twin)}".rstrip("\n")).tagged("solution")
        else:
            yield cell

    def _path(self, page: Page, name: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(page.path), name))


def _is_solved_by(starter: str, twin: str | None) -> bool:
    """heat_solution.py may well be the exact solution that heat.py is compared with."""
    if twin is None:
        return False
    own, theirs = ({line.strip() for line in text.split("\n") if line.strip()} for text in (starter, twin))
    return has_placeholder(starter) or len(own & theirs) >= _LEAST_IN_COMMON * len(own)
