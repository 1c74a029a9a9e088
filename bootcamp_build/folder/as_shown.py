"""Read the MyST in a plain folder as Jupyter Book would, so that its references can be followed as links."""

import posixpath
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace

from bootcamp_build.book import lessons
from bootcamp_build.book.myst.convert import convert
from bootcamp_build.book.myst.normal import Normalizer
from bootcamp_build.book.myst.scope import Document
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.folder.tree import Tree
from bootcamp_build.model.pages import Page


@dataclass(frozen=True)
class Shown:
    """`tree` has the pages as plain Markdown. `included` has the files that each page takes in."""

    tree: Tree
    included: dict[str, list[str]]
    dead_includes: list[Diagnostic]


def top_of(tree: Tree, path: str) -> str | None:
    """Return the folder of the Jupyter Book that holds a path, if one does."""
    return max((top for top in tree.tocs if not top or path.startswith(f"{top}/")), key=len, default=None)


def as_shown(tree: Tree) -> Shown:
    included = defaultdict(list)
    faults = list[Diagnostic]()
    books = defaultdict(list)

    def document(page: Page, top: str) -> Document:
        def read(name: str) -> str | None:
            folder = top if name.startswith("/") else posixpath.dirname(page.path)
            path = posixpath.normpath(posixpath.join(folder, name.lstrip("/")))
            included[page.path].append(path)
            return tree.text(path)

        cells = [replace(cell, is_verbatim=False) for cell in page.cells]
        for cell in (cell for cell in page.code if "load" in cell.metadata):
            read(str(cell.metadata["load"]))
        with suppress(SourceError):
            cells = Normalizer(page.path, read, faults).cells(cells)
        return Document(page.path, top, lessons.first_heading(cells), cells)

    for path, page in tree.workspace.pages.items():
        top = top_of(tree, path)
        if top is not None or (path in tree.metadata and path not in tree.json):
            books[top].append(document(page, top or ""))
    pages = dict(tree.workspace.pages)
    for documents in books.values():
        pages |= {path: Page(path, "", cells) for path, cells in convert(documents, tree.paths, {}).cells.items()}
    shown = replace(tree, workspace=replace(tree.workspace, pages=pages)) if books else tree
    return Shown(shown, included, [each for each in faults if each.rule == "dead-link"])
