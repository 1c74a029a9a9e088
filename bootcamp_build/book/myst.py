"""Read a MyST text notebook into cells."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bootcamp_build.book import yaml_source
from bootcamp_build.book.model import Cell, CellKind, Line
from bootcamp_build.diagnostics import Diagnostic, SourceError, collecting

_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<fence>`{3,}(?=[^`]*$)|~{3,}|:{3,}(?=\s*\{))\s*(?:\{(?P<name>[\w:-]+)\})?")
_OPTION = re.compile(r"\s*:([\w-]+):(?:\s+(.*))?")
_CELL_KINDS: dict[str, CellKind] = {"code-cell": "code", "raw-cell": "raw"}


@dataclass(frozen=True)
class Fence:
    """A fenced block. `name` is its directive, if any. `lines` include the fences; `body` does not, and is dedented."""

    indent: str
    marker: str
    name: str
    argument: str
    lines: Sequence[Line]
    body: Sequence[Line]


def scan(lines: Sequence[Line], strict: bool = False) -> Iterator[tuple[int, str, Fence | None]]:
    """Yield each line's number and text, with the block that it opens, and skip the block's other lines.

    An unclosed block runs to the end. With `strict` it is just its opening line, so that later faults are found too.
    """
    index = 0
    while index < len(lines):
        number, text = lines[index]
        end, fence = index, None
        if match := _FENCE.match(text):
            indent, marker, name = match.groups("")
            closer = re.compile(rf"[ \t]{{0,{len(indent) + 3}}}{marker}+\s*")
            end = next((n for n in range(index + 1, len(lines)) if closer.fullmatch(lines[n][1])), len(lines))
            # A fence left open is "closed" by the next cell's fence, and would swallow that cell.
            inner = filter(None, (_FENCE.match(line) for _, line in lines[index + 1 : end]))
            if strict and (end == len(lines) or any(each["name"] and each["fence"] == marker for each in inner)):
                end = index
            body = [(n, line.removeprefix(indent)) for n, line in lines[index + 1 : end]]
            fence = Fence(indent, marker, name, text[match.end() :].strip(), lines[index : end + 1], body)
        yield number, text, fence
        index = end + 1


def split_front_matter(text: str, file: str) -> tuple[str, int, int]:
    """Return the front matter, the number of its first line, and the number of lines before the body."""
    lines = text.split("\n")
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if lines[first].strip() != "---":
        return "", 1, 0
    for index in range(first + 1, len(lines)):
        if lines[index].rstrip() in ("---", "..."):
            return "\n".join(lines[first + 1 : index]), first + 2, index + 1
    raise SourceError(Diagnostic(file, first + 1, "the front matter is never closed", "end it with a line of ---"))


def split_options(lines: Sequence[Line], file: str) -> tuple[dict[str, Any], Sequence[Line]]:
    """Return a directive's options, in either of MyST's two forms, and the lines after them."""
    texts = [text.strip() for _, text in lines]
    if texts[:1] == ["---"] and "---" in texts[1:]:
        end = texts.index("---", 1)
        block = "\n".join(text for _, text in lines[1:end])
        return yaml_source.parse(block, file, lines[0][0] + 1).data, lines[end + 1 :]
    options: dict[str, Any] = {}
    for index, (_, text) in enumerate(lines):
        if not (option := _OPTION.fullmatch(text.rstrip())):
            return options, lines[index:]
        options[option[1]] = yaml_source.parse_value(option[2] or "")
    return options, []


def parse_cells(lines: Sequence[Line], file: str) -> list[Cell]:
    cells: list[Cell] = []
    faults: list[Diagnostic] = []
    prose: list[Line] = []
    prose_metadata: dict[str, Any] = {}

    def end_prose() -> None:
        if trimmed := trim(prose):
            cells.append(Cell("markdown", file, trimmed, dict(prose_metadata)))
        prose.clear()
        prose_metadata.clear()

    for number, text, fence in scan(lines, strict=True):
        with collecting(faults):
            if fence and len(fence.lines) == 1:
                problem = f"the {fence.marker} block that opens here is never closed"
                faults.append(Diagnostic(file, number, problem, f"end it with a line of {fence.marker}"))
            elif fence and fence.name in _CELL_KINDS:
                end_prose()
                options, source = split_options(fence.body, file)
                metadata = cell_metadata(options, file, number + 1)
                cells.append(Cell(_CELL_KINDS[fence.name], file, trim(source) or ((number, ""),), metadata))
            elif fence:
                prose += fence.lines
            elif re.fullmatch(r"\+{3,}\s*(\{.*)?", text):
                end_prose()
                options = yaml_source.parse(text.lstrip("+"), file, number).data
                prose_metadata.update(cell_metadata(options, file, number))
            elif not re.match(r"%(\s|$)", text):
                prose.append((number, text))
    end_prose()
    if faults:
        raise SourceError(*faults)
    return cells


def cell_metadata(options: dict[str, Any], file: str, line: int) -> dict[str, Any]:
    """Return cell metadata with tags as a list. A misread tag could publish a solution, so doubt is an error."""
    if misspelt := next((key for key in options if key != "tags" and key.lower() in ("tag", "tags")), None):
        raise SourceError(Diagnostic(file, line, f"unknown cell option '{misspelt}'", "did you mean 'tags'?"))
    tags = options.get("tags") or []
    tags = tags.replace(",", " ").split() if isinstance(tags, str) else tags
    if not isinstance(tags, list) or not all(isinstance(tag, str) and re.fullmatch(r"[^,\[\]]+", tag) for tag in tags):
        raise SourceError(Diagnostic(file, line, f"cannot read the tags {tags!r}", "write them as [check, tier-gpu]"))
    metadata: dict[str, Any] = json.loads(json.dumps(options), parse_constant=str)
    return metadata | ({"tags": list(dict.fromkeys(tags))} if "tags" in options else {})


def trim(lines: Sequence[Line]) -> tuple[Line, ...]:
    filled = [index for index, (_, text) in enumerate(lines) if text.strip()]
    return tuple(lines[filled[0] : filled[-1] + 1]) if filled else ()
