"""Show a MyST file as a notebook, and write it back so that a cell that was not changed keeps its every byte."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NamedTuple

from bootcamp_build.book.myst import cells as myst
from bootcamp_build.book.myst.blocks import Fence, NotebookSource, Source, join, trim
from bootcamp_build.book.myst.options import split_options
from bootcamp_build.diagnostics import SourceError
from bootcamp_build.editor import metadata
from bootcamp_build.model.cells import Cell, CellKind
from bootcamp_build.model.notebook import notebook_of

# In a cell's metadata: the text before and after its source, and what the cell was when it was read.
_FRAME = "bootcamp_frame"
_Json = Mapping[str, Any]


class _Piece(NamedTuple):
    """A cell's source lies in the lines from `first` to before `end`. With its closing fence, it ends at `last`."""

    kind: CellKind
    first: int
    end: int
    last: int
    indent: str = ""
    options: _Json = MappingProxyType({})


def to_notebook(text: str) -> dict[str, Any]:
    """The front matter is a raw cell. Templates and comments are shown as they are written."""
    source = Source(list(enumerate(text.split("\n"))))
    pieces = list(_pieces(text)) or [_Piece("markdown", 0, len(source.lines), len(source.lines))]
    cells = []
    done = 0
    for index, (kind, first, end, last, indent, options) in enumerate(pieces):
        start, stop = source.span(first, end) if end > first else (source.span(first, first + 1)[0],) * 2
        close = len(text) if index == len(pieces) - 1 else min(source.span(first, last)[1] + 1, len(text))
        body = "\n".join(line.removeprefix(indent) for line in text[start:stop].split("\n"))
        frame = {
            "before": text[done:start], "written": text[start:stop], "after": text[stop:close], "indent": indent,
            "kind": kind, "options": dict(options), "index": index, "is_front": kind == "raw" and last == end,
        }  # fmt: skip
        cells.append(Cell(kind, "", (), {**options, _FRAME: frame}, id=f"cell-{index}").with_text(body))
        done = close
    return notebook_of(cells)


def _pieces(text: str) -> Iterator[_Piece]:
    lines = list(enumerate(text.split("\n")))
    done = 0
    options: _Json = {}
    with suppress(SourceError):
        done = myst.split_front_matter(text, "")[2]
        if done:
            yield _Piece("raw", 0, done, done)
    source = NotebookSource(lines[done:])
    offset = done

    def prose(end: int) -> Iterator[_Piece]:
        filled = trim(lines[done:end])
        if filled:
            yield _Piece("markdown", filled[0][0], filled[-1][0] + 1, filled[-1][0] + 1, "", options)

    for token in (token for token in source.tokens if token.map):
        assert token.map
        if myst.is_break(token):
            yield from prose(offset + token.map[0])
            done = offset + token.map[1]
            options = _options_of(f"{lines[offset + token.map[0]][1]}\nx")
        elif (fence := myst.cell_fence(source, token)) and fence.is_closed:
            yield from prose(offset + fence.first)
            done = offset + fence.end
            options = {}
            first = _first_line(fence, offset)
            own = _options_of(join(lines[offset + fence.first : done]).lstrip())
            yield _Piece(myst.CELL_KINDS[fence.name], first, done - 1, done, fence.prefix, own)
    yield from prose(len(lines))


def _first_line(fence: Fence, offset: int) -> int:
    with suppress(SourceError):
        return offset + fence.end - 1 - len(split_options(fence.body).body)
    return offset + fence.first + 1


def _options_of(text: str) -> _Json:
    with suppress(SourceError):
        for cell in myst.parse_cells(list(enumerate(text.split("\n"), 1)), "", False):
            return cell.metadata
    return {}


def to_text(cells: Sequence[_Json]) -> str:
    text = ""
    previous = None
    for cell in cells:
        frame = cell["metadata"].get(_FRAME, {})
        was_next = frame.get("index") == (previous["metadata"].get(_FRAME, {}).get("index", -2) + 1 if previous else 0)
        piece = _written(cell, frame if frame.get("kind") == cell["cell_type"] else {})
        if not was_next or frame["kind"] != cell["cell_type"]:
            if not piece.strip():
                continue
            text = text.rstrip("\n") + "\n\n" if text else ""
            piece = piece.lstrip("\n").rstrip("\n") + "\n"
        is_second = previous and previous["cell_type"] == cell["cell_type"] == "markdown"
        text += f"+++\n\n{piece.lstrip(chr(10))}" if is_second and not piece.lstrip().startswith("+++") else piece
        previous = cell
    return text


def _written(cell: _Json, frame: _Json) -> str:
    kind = cell["cell_type"]
    source = "".join(cell["source"])
    is_fenced = kind != "markdown" and not frame.get("is_front")
    before: str = frame.get("before", f"```{{{kind}-cell}}\n" * is_fenced)
    after: str = frame.get("after", "\n```\n" if is_fenced else "\n")
    indent = frame.get("indent", "")
    changes = metadata.changes(frame.get("options", {}), cell["metadata"])
    if changes and is_fenced:
        before = _with_options(before, changes, indent)
    elif changes and not frame.get("is_front"):
        options = metadata.updated(frame.get("options", {}), cell["metadata"])
        before = "\n+++" + f" {json.dumps(options)}" * bool(options) + "\n\n"
    if frame and source == "\n".join(line.removeprefix(indent) for line in frame["written"].split("\n")):
        return f"{before}{frame['written']}{after}"
    if is_fenced:
        marker = re.findall(r"`{3,}|~{3,}|:{3,}", after)[0]
        # The code may now hold a fence of its own, or start like an option.
        longer = marker[0] * max([len(marker), *(len(each) + 1 for each in re.findall(f"{marker[0]}{{3,}}", source))])
        before = re.sub(rf"{marker}(?=\s*\{{)", longer, before) + "\n" * source.startswith((":", "---"))
        after = "\n" + after.replace(marker, longer, 1).removeprefix("\n")
    return before + "\n".join(indent + line if line else "" for line in source.split("\n")) + after


def _with_options(before: str, changes: _Json, indent: str) -> str:
    opening = list(re.finditer(r"-cell\}.*\n([ \t]*---\n)?", before))[-1]
    kept = before[opening.end() :]
    lines = ""
    for key, value in changes.items():
        # With the lines that continue it, which are list items or are indented further.
        kept = re.sub(rf"(?m)^([ \t]*):?{re.escape(key)}:.*\n(?:\1(?:[ \t]+\S|- ).*\n)*", "", kept)
        if value is not None:
            written = f"[{', '.join(value)}]" if key == "tags" else json.dumps(value)
            lines += f"{indent}{'' if opening[1] else ':'}{key}: {written}\n"
    return before[: opening.end()] + lines + kept
