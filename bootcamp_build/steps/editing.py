"""Set up the kernel in which an author runs a lesson's source."""

import os
import sys
from pathlib import Path
from typing import Any

from bootcamp_build.book.load import load
from bootcamp_build.datasets import DataStore
from bootcamp_build.diagnostics import BootcampError
from bootcamp_build.editor import LESSON_VARIABLE, ROOT_VARIABLE
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.gate.writing import sync
from bootcamp_build.model.book import Book, Lesson, one_of_each
from bootcamp_build.model.pages import Workspace
from bootcamp_build.model.parameters import parameters_cell_index
from bootcamp_build.render import workspace
from bootcamp_build.steps.building import ledger


class AuthorsKernel:
    """It works in a solved copy of the book, so that what cells write does not land among the sources."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._root = Path(os.environ[ROOT_VARIABLE])
        self._book = load(self._root)
        self._saved = self._last_saved()
        self._lesson = self._find_lesson(self._book)
        self._folder = self._book.build_dir / "edit"

    def start(self) -> None:
        store = DataStore(self._book, lambda name, state: None)
        page = self._copy().pages[self._lesson.path]
        store.fetch(self._book.lab_of(self._lesson).data)
        store.link_into(self._folder)
        os.chdir(self._folder / self._lesson.folder)
        self._shell.ex(next(cell.text for cell in page.code if cell.id == "bootcamp-setup"))
        self._shell.input_transformers_cleanup.insert(0, self._expand)
        self._shell.events.register("pre_run_cell", self._refresh)
        self._shell.events.register("post_run_cell", self._override)

    def _find_lesson(self, book: Book) -> Lesson:
        """Any of the book's lessons may be opened."""
        name = os.environ.get("JPY_SESSION_NAME", "")
        asked = next((each for each in book.lessons if each.id == os.environ[LESSON_VARIABLE]), book.lessons[0])
        opened = (each for each in book.lessons if name.endswith((each.source, f"{each.source}.ipynb")))
        return next(iter(one_of_each(opened, asked.variant_name)), asked)

    def _copy(self) -> Workspace:
        solved = workspace.render(self._book, "solutions")
        sync(self._folder, Gate(self._book).clear(solved.files, "staff"), ledger(self._book.build_dir, "edit"))
        return solved

    def _last_saved(self) -> list[tuple[Path, int]]:
        return [
            (path, path.lstat().st_mtime_ns) for path in (*self._root.glob("book*.yml"), *self._root.glob("labs/**/*"))
        ]

    def _refresh(self, _: object = None) -> None:
        """Take in the scripts and settings that have been saved since the last cell."""
        saved = self._last_saved()
        if saved != self._saved:
            self._saved = saved
            try:
                self._book = load(self._root)
                self._lesson = next((each for each in self._book.lessons if each.id == self._lesson.id), self._lesson)
                self._copy()
            except BootcampError as error:
                print(f"The lab's files are as they were before this fault:\n{error}", file=sys.stderr)

    def _expand(self, lines: list[str]) -> list[str]:
        text = "".join(lines)
        if "@{" not in text or any(cell.is_verbatim for cell in self._lesson.cells["solutions"]):
            return lines
        lab = self._book.lab_of(self._lesson)
        config = self._book.config
        context: dict[str, Any] = {
            "book": config,
            "vars": config.vars,
            "lab": {"id": lab.id, "title": lab.title},
            "params": self._lesson.front.params,
        }
        variant = self._lesson.variant
        if variant:
            values = self._lesson.front.variants[variant.name] or {}
            context["variant"] = {**values, "name": variant.name, "title": variant.title}
        return [f"{line}\n" for _, line in self._book.templates.expand(text, self._lesson.source, context)]

    def _override(self, result: Any) -> None:
        """As in a run, the tier's parameters replace the defaults of the `parameters` cell."""
        cells = self._lesson.cells["solutions"]
        index = parameters_cell_index(cells)
        if index is not None and result and result.info.raw_cell.strip() == cells[index].text.strip():
            self._shell.ex("globals().update(labkit.overrides())")


def prepare() -> None:
    from IPython.core.getipython import get_ipython

    shell: Any = get_ipython()
    try:
        AuthorsKernel(shell).start()
    except BootcampError as error:
        # A kernel's first words reach no cell.
        message = f"The lesson's set-up has not run. Fix this, and restart the kernel:\n{error}"
        shell.events.register("pre_run_cell", lambda _: print(message, file=sys.stderr))
