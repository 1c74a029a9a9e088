"""Choose a repository's lessons and their order, and give each its solutions."""

import posixpath
import re
from collections.abc import Collection, Sequence

from bootcamp_build.answers import stray_marks
from bootcamp_build.answers.editions import STARTER_TAG
from bootcamp_build.answers.twin_names import is_named_solved, solved_copies
from bootcamp_build.folder import outline
from bootcamp_build.folder.as_shown import top_of
from bootcamp_build.folder.outline import is_archived
from bootcamp_build.folder.tree import Tree
from bootcamp_build.folder.twins import Twins
from bootcamp_build.importer import folds, merge, writing
from bootcamp_build.importer.steps import find_steps
from bootcamp_build.model.cells import Cell

_PRINTS_A_FILE = re.compile(r"[!%]\s*(cat|pycat|head|tail|less|more|pygmentize|sed|diff|load)\b|\bCode\(")


class Pages:
    """`cells` has each lesson in order. `merged` maps a twin that is now part of a lesson to that lesson.

    `withheld` are the other solutions. `verbatim` lessons are to be taken as they are, and `texts` stay text files.
    In `marked` lessons, a cell or a folded box that is named as an answer has been given our tag or markers.
    """

    def __init__(self, tree: Tree, usable: Collection[str]) -> None:
        self._tree = tree
        self._twins = Twins(tree)
        self.verbatim: list[str] = []
        self.texts: list[str] = []
        self.marked: list[str] = []
        self.merged: dict[str, str] = {}
        self.twin_files = {
            starter: twin for starter, twin in self._twins.files.items() if starter in usable and twin in usable
        }
        listed = [page for parts in tree.tocs.values() for part in parts for page in part.pages]
        linked, self.unlinked = outline.reading_order(tree)
        found = [
            path
            for path in dict.fromkeys([*listed, *linked, *self.unlinked])
            if path in usable and path in tree.workspace.pages
        ]
        self.unlinked = [path for path in self.unlinked if path not in listed and (linked or listed)]
        # Jupytext pairs a notebook with a text file of the same name.
        found = [path for path in found if f"{path.removesuffix('.md')}.ipynb" not in found]
        found = [path for path in found if path in listed or not is_archived(path)] or found
        copies = solved_copies(found)
        copied = {path for each in copies.values() for path in each}
        solved = {path for path in found if path in copied or (is_named_solved(path) and path not in listed)}
        self.not_python = [path for path in found if tree.language(path) != "python"]
        # A table of contents may list the master, whose place its starter then takes.
        starters = {path: starter for starter, each in copies.items() for path in each if path in listed}
        runnable = [
            path for path in dict.fromkeys(starters.get(each, each) for each in found) if path not in self.not_python
        ]
        order = [path for path in runnable if path not in solved] or runnable
        twins = {starter: each[0] for starter, each in copies.items() if each[0] not in self.not_python}
        self._given_prose = "\n".join(cell.text for path in order for cell in tree.workspace.pages[path].prose)
        self.cells = {path: self._read(path, twins.get(path)) for path in order}
        self.steps = find_steps(tree, self.cells, usable, self.twin_files)
        for step in self.steps:
            self.cells[step.lesson][step.cell] = self.cells[step.lesson][step.cell].tagged(f"step-{step.name}")
        self._stepped = [starter for step in self.steps for starter in step.answers]
        self.texts = [path for path in self.texts if not any(step.lesson == path for step in self.steps)]
        self.twin_files = {starter: twin for starter, twin in self.twin_files.items() if starter not in self._stepped}
        # In a course that has no exercises, a file may be named so for another reason.
        has_exercises = bool(copies or self._twins.files or self.steps)
        named = (
            path
            for path in usable
            if is_named_solved(path if has_exercises or path in solved else f"{posixpath.dirname(path)}/_")
        )
        pictures = {
            path
            for each in order
            for path in tree.workspace.pages[each].linked_paths
            if path.endswith((".png", ".jpg", ".svg", ".gif"))
        }
        taken = {*named, *copied, *self._twins.solved_files}
        self.withheld = [path for path in usable if path in taken and path not in {*order, *self.merged, *pictures}]
        for path in order:
            self._mark_named_answers(path)
            self._mark_uses_of_solutions(path)

    def _read(self, path: str, twin: str | None) -> list[Cell]:
        page = self._tree.workspace.pages[path]
        can_stay = False
        own = list(page.cells)
        if path.lower().endswith(".md"):
            own, can_stay = writing.text_cells(self._tree.text(path) or "", path)
        cells = self._twins.with_solutions(page) if page.code else own
        if twin:
            folders = posixpath.dirname(twin), posixpath.dirname(path)
            theirs = self._twins.with_solutions(self._tree.workspace.pages[twin])
            theirs = [each for each in theirs if STARTER_TAG not in each.tags]
            cells = merge.merged(
                own, [merge.moved(each, *folders, self._tree.workspace) for each in theirs], self._given_prose
            )
        if (twin or cells != own) and any("solution" in each.tags for each in cells) and writing.is_readable(cells):
            if twin:
                self.merged[twin] = path
            return cells
        # This twin has nothing of its own.
        if twin and cells == own:
            self.merged[twin] = path
        if can_stay and writing.is_readable(own):
            self.texts.append(path)
        elif writing.needs_verbatim(own, top_of(self._tree, path) is not None or path not in self._tree.json):
            self.verbatim.append(path)
        return own

    def _mark_named_answers(self, path: str) -> None:
        cells = [cell.tagged("solution") if stray_marks.is_named_as_answer(cell) else cell for cell in self.cells[path]]
        cells = list(map(folds.with_markers, cells))
        if cells != self.cells[path]:
            self.cells[path] = cells
            self.marked.append(path)
            self.texts = [each for each in self.texts if each != path]

    def _mark_uses_of_solutions(self, path: str) -> None:
        """Attendees lack a withheld file, and the site must not show a starter as it is once solved."""
        folder = posixpath.dirname(path)
        cells = self.cells[path]

        def names_any(cell: Cell, files: Sequence[str]) -> bool:
            code = re.sub(r"(?m)^\s*#.*", "", cell.text)
            return any(
                re.search(rf"(?<![\w-]){re.escape(posixpath.relpath(each, folder or '.'))}(?![\w-])", code)
                for each in files
            )

        for index, cell in enumerate(cells):
            if cell.kind == "code" and not {"solution", STARTER_TAG} & set(cell.tags):
                if names_any(cell, self.withheld):
                    cells[index] = cell.tagged("solution")
                elif _PRINTS_A_FILE.search(cell.text) and names_any(cell, [*self.twin_files, *self._stepped]):
                    cells[index] = cell.tagged("exercise")
                if cells[index] is not cell and path in self.texts:
                    self.texts.remove(path)
