"""Read the marks by which nbval and Quarto say that a cell is to be skipped, or may raise."""

import re
from collections.abc import Collection

SKIP = "skip-execution"
MAY_RAISE = "raises-exception"

_OTHER_TAGS = {SKIP: "nbval-skip", MAY_RAISE: "nbval-raises-exception"}
_COMMENTS = {
    SKIP: re.compile(r"^[ \t]*(#+ *NBVAL_SKIP|# ?\| *eval: *false)\s*$", re.M),
    MAY_RAISE: re.compile(r"^[ \t]*(#+ *NBVAL_RAISES_EXCEPTION|# ?\| *error: *true)\s*$", re.M),
}


def has_mark(mark: str, source: str, tags: Collection[str]) -> bool:
    return mark in tags or _OTHER_TAGS[mark] in tags or bool(_COMMENTS[mark].search(source))


def marks_of(source: str, tags: Collection[str]) -> list[str]:
    """Return our own tag for each mark that a cell has, in whichever tool's spelling."""
    return [mark for mark in (SKIP, MAY_RAISE) if has_mark(mark, source, tags)]
