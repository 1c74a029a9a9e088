"""Choose the lines that would give an answer away, and find them in other text, whatever its spacing."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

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
    """A compiler's directive looks like one, but is code."""
    return line.startswith(("#", "//", "!", "%", "/*", "* ")) and not line.startswith(("#pragma", "!$"))


def squeeze(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, delete=_SPACING)


class _Wanted(NamedTuple):
    place: int
    words: set[bytes]
    squeezed: bytes


class LineSearch:
    """Finds which of many lines a text contains. A line is tried only if the text has its words."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = list(dict.fromkeys(lines))

    @cached_property
    def _by_word(self) -> dict[bytes, list[_Wanted]]:
        """File each line under its longest word, which few texts have."""
        index = defaultdict(list)
        for place, line in enumerate(self._lines):
            # The first and last words may run into what stands beside the line, as in binary data.
            words = _words_of(line)[1:-1]
            index[max(words, key=len, default=b"")].append(_Wanted(place, set(words), squeeze(line)))
        return dict(index)

    def found_in(self, text: str) -> list[str]:
        if not self._lines:
            return []
        words = {b"", *_words_of(text)}
        filed = (each for word in self._by_word.keys() & words for each in self._by_word[word])
        candidates = sorted(each for each in filed if each.words <= words)
        haystack = squeeze(text) if candidates else b""
        return [self._lines[each.place] for each in candidates if each.squeezed in haystack]


def _words_of(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_TO_SPACES).split()
