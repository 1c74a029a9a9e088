"""Merge two sets of changes to a text file, line by line."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

# Comparing takes a time that grows with the square of the length.
_MOST_LINES = 20_000


class Change(NamedTuple):
    """`lines` take the place of the base's lines from `start` up to `end`."""

    start: int
    end: int
    lines: Sequence[bytes]

    def overlaps(self, start: int, end: int) -> bool:
        return (self.start < end and start < self.end) or self.start == self.end == start == end


def changes(base: bytes, other: bytes) -> list[Change]:
    """Raise ValueError unless both are text. An editor may have changed the ends of lines, which is no change."""
    if any(b"\0" in each or each.count(b"\n") > _MOST_LINES for each in (base, other)):
        raise ValueError("it is not a script")
    lines = other.splitlines(keepends=True)
    steps = SequenceMatcher(None, base.splitlines(), other.splitlines(), autojunk=False).get_opcodes()
    return [Change(start, end, lines[first:last]) for kind, start, end, first, last in steps if kind != "equal"]


def changed(base: bytes, edits: Sequence[Change]) -> bytes:
    lines = base.splitlines(keepends=True)
    for start, end, new in sorted(edits, reverse=True):
        lines[start:end] = new
    return b"".join([*(line if line.endswith(b"\n") else line + b"\n" for line in lines[:-1]), *lines[-1:]])


def merge(base: bytes, theirs: bytes, ours: bytes) -> tuple[bytes, bool]:
    """Return their text with our changes, and whether it has all of them. Where both changed a line, theirs stays."""
    own = changes(base, theirs)
    if not own:
        return ours, True
    wanted = [each for each in changes(base, ours) if not any(_includes(mine, each) for mine in own)]
    taken = [each for each in wanted if not any(mine.overlaps(each.start, each.end) for mine in own)]
    return changed(base, [*own, *taken]) if taken else theirs, taken == wanted


def _includes(theirs: Change, ours: Change) -> bool:
    """Tell whether they have made our change already, perhaps together with one of their own."""
    has_the_lines = b"".join(ours.lines).rstrip() in b"".join(theirs.lines)
    return (
        theirs.start <= ours.start and ours.end <= theirs.end and has_the_lines and bool(ours.lines or not theirs.lines)
    )
