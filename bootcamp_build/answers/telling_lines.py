"""Choose the lines that would give an answer away, and find them in other text, whatever its spacing."""

import re
import string
from collections.abc import Iterable
from functools import cached_property

from bootcamp_build.model.cells import Solution

# A line shorter than this, spaces aside, gives nothing away.
MIN_CHARACTERS = 16

_COMMON = re.compile(
    r"(import|from)\s.*|#include.*|(return |print\()?[\w.]+(\(\))?\)?;?|[\w.]+\((\w+=)?(True|False|None|\d*)\);?"
    r"|for \w+(, \w+)? in [\w.]+(\([\w.]*(\(\w*\))?\))?:|with [\w.]+\(\):|if __name__ ==.*|raise NotImplementedError.*"
    r"|for ?\((int )?\w+ ?= ?0; ?\w+ ?< ?\w+; ?[\w+]+\) ?\{?|[\W_]+"
    # MyST's fences and options, and a line that is only HTML's tags.
    r"|[`~:]{3,} *\{[\w:-]+\}|:[\w-]+: [\w %-]*|(<[^<>]*>)+"
    # A thread's index, or the size of the grid.
    r"|[\w ]+= *(?:[\s()*+]|\(\w+\)|(?:cuda\.)?(?:blockIdx|blockDim|threadIdx|gridDim)[.%][xyz]|- ?1)+"
    r";?( *(//|#|!).*)?"
)
_IN_WORDS = (string.ascii_letters + string.digits + "_").encode()
_TO_SPACES = bytes(each if each in _IN_WORDS else ord(" ") for each in range(256))
# Backslashes go too, since repr() and JSON add them.
_SPACING = f"{string.whitespace}\\".encode()


def telling_lines(solution: Solution) -> list[str]:
    lines = (text.strip() for _, text in solution.lines)
    return [
        line
        for line in lines
        if len(squeeze(line)) >= MIN_CHARACTERS and not _COMMON.fullmatch(line) and "SOLUTION" not in line.split()
    ]


def is_comment(line: str) -> bool:
    return line.startswith(("#", "//", "!", "%", "/*", "* "))


def squeeze(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, delete=_SPACING)


class LineSearch:
    """Finds which of many lines a text contains. A line is tried only if the text has its words."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = list(dict.fromkeys(lines))

    @cached_property
    def _wanted(self) -> list[tuple[str, set[bytes], bytes]]:
        # The first and last words may run into what stands beside the line, as in binary data.
        return [(line, set(_words_of(line)[1:-1]), squeeze(line)) for line in self._lines]

    def found_in(self, text: str) -> list[str]:
        if not self._lines:
            return []
        words = set(_words_of(text))
        candidates = [(line, squeezed) for line, needed, squeezed in self._wanted if needed <= words]
        haystack = squeeze(text) if candidates else b""
        return [line for line, squeezed in candidates if squeezed in haystack]


def _words_of(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_TO_SPACES).split()
