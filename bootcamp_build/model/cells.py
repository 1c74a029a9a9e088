"""A notebook's cells, each line with its place in the author's file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats.cell_marks import MAY_RAISE, SKIP, has_mark

Edition = Literal["attendee", "solutions"]
CellKind = Literal["markdown", "code", "raw"]
Line = tuple[int, str]

# How the id starts of a cell that shows attendees a recorded output.
RECORDED_CELL = "bootcamp-recorded-"


@dataclass(frozen=True)
class Cell:
    """`lines` pairs each line of text with its number in `file`. `number` is the cell's own, in an .ipynb.

    In a verbatim cell, no template, directive or tag of ours acts, except the marks of an answer.
    """

    kind: CellKind
    file: str
    lines: tuple[Line, ...]
    metadata: Mapping[str, Any] = field(default_factory=dict)
    attachments: Mapping[str, Any] = field(default_factory=dict)
    id: str = ""
    number: int | None = None
    is_verbatim: bool = False

    @classmethod
    def of(cls, kind: CellKind, file: str, text: str, id: str = "", tags: Iterable[str] = ()) -> Self:
        """Make a generated cell; its faults are reported at the top of `file`."""
        metadata = {"tags": list(tags)} if tags else {}
        return cls(kind, file, tuple((1, line) for line in text.strip("\n").split("\n")), metadata, id=id)

    @cached_property
    def text(self) -> str:
        return "\n".join(text for _, text in self.lines)

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(self.metadata.get("tags", ()))

    @property
    def tiers(self) -> list[str]:
        return [tag.removeprefix("tier-") for tag in self.tags if tag.startswith("tier-") and not self.is_verbatim]

    @property
    def variants(self) -> list[str]:
        return [tag.removeprefix("variant-") for tag in self.tags if tag.startswith("variant-")]

    @property
    def steps(self) -> list[str]:
        """The steps whose answers this cell is the first to need."""
        return [tag.removeprefix("step-") for tag in self.tags if tag.startswith("step-")]

    @property
    def is_skipped(self) -> bool:
        return has_mark(SKIP, self.text, self.tags)

    @property
    def may_raise(self) -> bool:
        return has_mark(MAY_RAISE, self.text, self.tags)

    @property
    def is_generated(self) -> bool:
        return self.id.startswith("bootcamp-")

    def tagged(self, *tags: str) -> Self:
        return replace(self, metadata={**self.metadata, "tags": list(dict.fromkeys([*self.tags, *tags]))})

    def source_line(self, index: int = 0) -> int:
        return self.lines[min(index, len(self.lines) - 1)][0] if self.lines else 1

    def source_line_at(self, offset: int) -> int:
        return self.source_line(self.index_at(offset))

    def index_at(self, offset: int) -> int:
        """Return the index of the line that holds this character of the text."""
        return self.text.count("\n", 0, offset)

    def finding(self, problem: str, fix: str, rule: str, index: int = 0) -> Diagnostic:
        """Make a finding at the cell's line `index`."""
        return Diagnostic(self.file, self.source_line(index), problem, fix, rule, cell=self.number)

    def with_text(self, text: str) -> Self:
        """Return the cell after edits that keep each line in its place."""
        lines = tuple((self.source_line(index), line) for index, line in enumerate(text.split("\n")))
        return replace(self, lines=lines)


@dataclass(frozen=True)
class Solution:
    """Text that attendees must not see. A whole cell may also hold lines that are no part of the answer."""

    file: str
    lines: tuple[Line, ...]
    is_whole_cell: bool = False

    @property
    def place(self) -> str:
        return f"{self.file}:{self.lines[0][0]}"
