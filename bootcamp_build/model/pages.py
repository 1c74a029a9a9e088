"""A book as it is rendered: its pages, and all the files of one edition."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from bootcamp_build.formats import markdown
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.model.book import Lab, Lesson
from bootcamp_build.model.cells import Cell


@dataclass(frozen=True)
class Page:
    """A notebook or a README as it is rendered. `path` is its place in the workspace."""

    path: str
    title: str
    cells: tuple[Cell, ...]
    lab: Lab | None = None
    lesson: Lesson | None = None

    @property
    def prose(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.kind == "markdown"]

    @property
    def code(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.kind == "code"]

    @property
    def linked_paths(self) -> list[str]:
        return [link.path_from(self.path) for cell in self.prose for link in markdown.links(cell.text) if link.is_local]

    @cached_property
    def anchors(self) -> dict[str, str]:
        return markdown.anchors(cell.text for cell in self.prose)


@dataclass(frozen=True)
class Workspace:
    """One edition, rendered. `files` is all of it, pages included; `outputs` are the paths that running adds."""

    pages: Mapping[str, Page]
    files: Files
    outputs: frozenset[str]

    @cached_property
    def folders(self) -> set[str]:
        return {str(folder) for path in (*self.files, *self.outputs) for folder in PurePosixPath(path).parents}

    @cached_property
    def families(self) -> dict[str, list[Lesson]]:
        """The variants of each lesson that has any."""
        found = defaultdict(list)
        for page in self.pages.values():
            if page.lesson and page.lesson.variant:
                found[page.lesson.family].append(page.lesson)
        return dict(found)

    def is_output(self, path: str) -> bool:
        return path in self.outputs or any(str(folder) in self.outputs for folder in PurePosixPath(path).parents)

    def has(self, path: str) -> bool:
        return path in self.files or path in self.folders or self.is_output(path)
