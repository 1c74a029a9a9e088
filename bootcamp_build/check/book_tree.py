"""A rendered book, as a tree for the rules to look at."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from bootcamp_build.folder.tree import GENERATED_CELLS, Tree
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.model.book import Book
from bootcamp_build.model.cells import Cell, Edition
from bootcamp_build.model.pages import Workspace


@dataclass(frozen=True, kw_only=True)
class BookTree(Tree):
    """Its `workspace` is the solutions edition. None of that is on the disk."""

    scope = "book"
    is_seeded = True

    book: Book
    editions: Mapping[Edition, Workspace]
    gate: Gate

    @cached_property
    def badges(self) -> dict[str, str]:
        return {}

    def source_of(self, path: str) -> str | None:
        return next((name for name in (f"labs/{path}", f"labs/{path}.j2") if (self.root / name).is_file()), None)

    def is_authors(self, cell: Cell) -> bool:
        return cell.file.startswith("labs/") and cell.id not in GENERATED_CELLS

    def has(self, path: str) -> bool:
        return self.workspace.has(path)

    @property
    def authors_files(self) -> list[str]:
        return [path for path in self.workspace.files if not path.startswith("labkit/")]

    @property
    def starters(self) -> Collection[str]:
        return ()
