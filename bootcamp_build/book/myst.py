"""Read a MyST text notebook into cells."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from bootcamp_build.book import yaml_source
from bootcamp_build.book.model import Cell, CellKind, Line
from bootcamp_build.diagnostics import Diagnostic, SourceError, collecting

_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<fence>`{3,}(?=[^`]*$)|~{3,}|:{3,}(?=\s*\{))\s*(?:\{(?P<name>[\w:-]+)\})?")
_OPTION = re.compile(r"\s*:([\w-]+):(?:\s+(.*))?")
_CELL_KINDS: dict[str, CellKind] = {"code-cell": "code", "raw-cell": "raw"}


@dataclass(frozen=True)
class Fence:
    """The opening line of a fenced block. `name` is its directive, if it has one."""

    indent: str
    fence: str
    name: str
    argument: str

    @classmethod
    def opened_by(cls, text: str) -> Self | None:
        match = _FENCE.match(text)
        return cls(match["indent"], match["fence"], match["name"] or "", text[match.end() :].strip()) if match else None

    def closing(self, lines: Sequence[Line], start: int) -> int | None:
        closer = re.compile(rf"[ \t]{{0,{len(self.indent) + 3}}}{self.fence}+\s*")
        return next((index for index in range(start, len(lines)) if closer.fullmatch(lines[index][1])), None)


def split_front_matter(text: str, file: str) -> tuple[str, int, int]:
    """The front matter, its first line's number, and the number of lines before the body."""
    lines = text.split("\n")
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if lines[first].strip() != "---":
        return "", 1, 0
    for index in range(first + 1, len(lines)):
        if lines[index].rstrip() in ("---", "..."):
            return "\n".join(lines[first + 1 : index]), first + 2, index + 1
    raise SourceError(Diagnostic(file, first + 1, "the front matter is never closed", "end it with a line of ---"))


def split_options(lines: Sequence[Line], file: str) -> tuple[dict[str, Any], Sequence[Line]]:
    """A directive's options, in either of MyST's two forms, and the lines after them."""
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

    index = 0
    while index < len(lines):
        number, text = lines[index]
        end = index
        with collecting(faults):
            if fence := Fence.opened_by(text):
                end = _block_end(fence, lines, index, file)
                if fence.name in _CELL_KINDS:
                    end_prose()
                    body = [(n, line.removeprefix(fence.indent)) for n, line in lines[index + 1 : end]]
                    options, source = split_options(body, file)
                    metadata = cell_metadata(options, file, number + 1)
                    cells.append(Cell(_CELL_KINDS[fence.name], file, trim(source) or ((number, ""),), metadata))
                else:
                    prose += lines[index : end + 1]
            elif re.fullmatch(r"\+{3,}\s*(\{.*)?", text):
                end_prose()
                options = yaml_source.parse(text.lstrip("+"), file, number).data
                prose_metadata.update(cell_metadata(options, file, number))
            elif not re.match(r"%(\s|$)", text):
                prose.append((number, text))
        index = end + 1
    end_prose()
    if faults:
        raise SourceError(*faults)
    return cells


def _block_end(fence: Fence, lines: Sequence[Line], index: int, file: str) -> int:
    end = fence.closing(lines, index + 1)
    # A fence left open is "closed" by the next cell's fence, and would swallow that cell.
    inner = (Fence.opened_by(text) for _, text in lines[index + 1 : end])
    if end is None or any(other and other.name and other.fence == fence.fence for other in inner):
        problem = f"the {fence.fence} block that opens here is never closed"
        raise SourceError(Diagnostic(file, lines[index][0], problem, f"end it with a line of {fence.fence}"))
    return end


def cell_metadata(options: dict[str, Any], file: str, line: int) -> dict[str, Any]:
    """Metadata with tags as a list. A misread tag could publish a solution, so doubt is an error."""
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
