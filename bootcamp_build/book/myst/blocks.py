"""Find MyST's blocks with markdown-it, and edit text so that each line keeps its number in the author's file."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

from markdown_it.token import Token
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.myst_blocks import myst_block_plugin

from bootcamp_build.book.myst.options import split_options
from bootcamp_build.formats.markdown_syntax import Span, line_starts, parse_blocks, parser
from bootcamp_build.model.cells import Line

Lines = Sequence[Line]
Edit = tuple[Span, str | Lines]

_PARSER, _CELL_PARSER = (
    parser().use(colon_fence_plugin).use(myst_block_plugin).use(footnote_plugin).use(deflist_plugin) for _ in range(2)
)
# MyST-NB splits a notebook into cells before it looks for maths.
_CELL_PARSER.disable(["math_block", "amsmath"])
_NAME = re.compile(r"\s*\{([\w:.-]+)\}\s*(.*)")
_LIST_MARKER = re.compile(r"[^>\s]")


class Source:
    """Numbered lines, as one text."""

    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        self.text = join(lines)
        self._starts = line_starts(self.text)

    @cached_property
    def tokens(self) -> Sequence[Token]:
        return _tokens(self.text)

    def span(self, first: int, end: int) -> Span:
        """Return the place of these lines, without the last newline."""
        return self._starts[first], self._starts[min(end, len(self.lines))] - 1

    def number_at(self, offset: int) -> int:
        return self.lines[min(bisect_right(self._starts, offset), len(self.lines)) - 1][0]

    def fences(self) -> Iterator["Fence"]:
        return (Fence.of(self, token) for token in self.tokens if token.type in ("fence", "colon_fence"))

    def edited(self, edits: Iterable[Edit]) -> tuple[Line, ...]:
        """Apply edits. Of two that overlap, the one that starts first wins."""
        made = list(self.lines[:0])
        done = 0

        def add(lines: Lines) -> None:
            if made and lines:
                number, text = made.pop()
                made.append((number if text.strip() else lines[0][0], text + lines[0][1]))
                lines = lines[1:]
            made.extend(lines)

        def keep(start: int, end: int) -> None:
            text = self.text[start:end]
            add(
                [
                    (self.number_at(start + at), line)
                    for at, line in zip(line_starts(text), text.split("\n"), strict=False)
                ]
            )

        for (start, end), new in sorted(edits, key=lambda edit: (edit[0][0], -edit[0][1])):
            if start >= done:
                keep(done, start)
                add(at_line(self.number_at(start), new) if isinstance(new, str) else new)
                done = end
        if self.lines:
            keep(done, len(self.text))
        return tuple(made)

    def block_edit(self, first: int, end: int, prefix: str, new: Lines) -> Edit:
        """Replace lines by a block of its own. `prefix` is the first line's indent, quote marks and list marker."""
        number = self.lines[first][0]
        indent = _LIST_MARKER.sub(" ", prefix)
        above, below = (any(text.strip() for _, text in self.lines[n : n + 1]) for n in (first - 1, end))
        gap = [(number, "")]
        lines = [*gap * (above and prefix == indent), *(trim(new) or gap), *gap * below]
        placed = [(n, (indent if index else prefix) + text) for index, (n, text) in enumerate(lines)]
        return self.span(first, end), [(n, text if text.strip() else "") for n, text in placed]


class NotebookSource(Source):
    """A whole text notebook, to be split into cells."""

    @cached_property
    def tokens(self) -> Sequence[Token]:
        return parse_blocks(_CELL_PARSER, self.text)


@dataclass(frozen=True)
class Fence:
    """A fenced block, from line index `first` to before `end`. `name` is its directive, if any."""

    first: int
    end: int
    prefix: str
    marker: str
    name: str
    argument: str
    body: Lines
    is_closed: bool

    @classmethod
    def of(cls, source: Source, token: Token) -> Self:
        assert token.map
        first = token.map[0]
        end = min(token.map[1], len(source.lines))
        texts = token.content.removesuffix("\n").split("\n") if token.content else []
        body = [(number, text) for (number, _), text in zip(source.lines[first + 1 : end], texts, strict=False)]
        named = _NAME.match(token.info)
        opening = source.lines[first][1]
        # After a list's or a definition's marker, the fence is the last thing before its info string.
        prefix = opening[: opening.rfind(token.markup, 0, len(opening) - len(token.info))]
        name, argument = (named[1], named[2].strip()) if named else ("", token.info.strip())
        return cls(first, end, prefix, token.markup, name, argument, body, len(body) == end - first - 2)


@dataclass(frozen=True)
class Directive:
    name: str
    argument: str
    options: Mapping[str, str]
    body: Lines
    number: int

    @classmethod
    def of(cls, fence: Fence, source: Source) -> Self:
        options = split_options(fence.body)
        return cls(
            fence.name.lower(), fence.argument, options.as_text(), trim(options.body), source.lines[fence.first][0]
        )

    @property
    def label(self) -> str:
        return self.options.get("label") or self.options.get("name", "")

    def at(self, text: str) -> list[Line]:
        return at_line(self.number, text)

    def written(self, is_code: bool = False) -> list[Line]:
        """Write it as MyST. With colons, a parser that knows no MyST sees the body as the Markdown that it is."""
        mark = ":" if not is_code else "~" if "`" in self.argument else "`"
        longest = max(map(len, re.findall(f"{mark}{{3,}}", join(self.body))), default=2)
        options = "".join(f"\n:{key}: {_quoted(value)}".rstrip() for key, value in self.options.items())
        opening = f"{mark * (longest + 1)}{{{self.name}}} {self.argument}".rstrip()
        gap = self.at("") if self.body else []
        return [
            *self.at(opening + options),
            *gap,
            *self.body,
            *([] if is_code else gap),
            *self.at(mark * (longest + 1)),
        ]


def _quoted(value: str) -> str:
    # MyST reads options much as YAML does.
    return "'" + value.replace("'", "''") + "'" if re.search(r" #|^[\"'|>#]", value) else value


@lru_cache(maxsize=4096)
def _tokens(text: str) -> Sequence[Token]:
    return parse_blocks(_PARSER, text)


def join(lines: Lines) -> str:
    return "\n".join(text for _, text in lines)


def at_line(number: int, text: str) -> list[Line]:
    return [(number, line) for line in text.split("\n")]


def trim(lines: Lines) -> tuple[Line, ...]:
    filled = [index for index, (_, text) in enumerate(lines) if text.strip()]
    return tuple(lines[filled[0] : filled[-1] + 1]) if filled else ()
