"""Read a MyST text notebook into cells."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bootcamp_build.book import look_alikes, yaml_source
from bootcamp_build.book.model import Cell, CellKind, Line
from bootcamp_build.diagnostics import Diagnostic, SourceError, collecting

_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<fence>`{3,}(?=[^`]*$)|~{3,}|:{3,}(?=\s*\{))\s*(?:\{(?P<name>[\w:-]+)\})?")
_OPTION = re.compile(r"\s*:([\w-]+):(?:\s+(.*))?")
_LEADING_OPTIONS = re.compile(r"\s*(?:---\n(?:.*\n)*?---\n|(?: *:[\w-]+:.*\n)+)")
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
    for index, (number, text) in enumerate(lines):
        if not (option := _OPTION.fullmatch(text.rstrip())):
            return options, lines[index:]
        value = yaml_source.parse_value(option[2] or "")
        if option[1] == "tags" and "tags" in options:
            value = [tag for each in (options["tags"], value) for tag in _split_tags(each, file, number)]
        options[option[1]] = value
    return options, []


def parse_cells(lines: Sequence[Line], file: str) -> list[Cell]:
    cells: list[Cell] = []
    faults: list[Diagnostic] = []
    prose: list[Line] = []
    prose_metadata: dict[str, Any] = {}
    break_line = 0

    def end_prose() -> None:
        if trimmed := trim(prose):
            cells.append(Cell("markdown", file, trimmed, dict(prose_metadata)))
        elif any(map(look_alikes.is_solution_name, prose_metadata.get("tags", ()))):
            problem = "this +++ has a solution tag, but no Markdown follows it"
            faults.append(Diagnostic(file, break_line, problem, "tag a code cell inside it, with :tags: [solution]"))
        prose.clear()
        prose_metadata.clear()

    for number, text, fence in scan(lines, strict=True):
        with collecting(faults):
            if fence and len(fence.lines) == 1:
                problem = f"the {fence.marker} block that opens here is never closed"
                faults.append(Diagnostic(file, number, problem, f"end it with a line of {fence.marker}"))
            elif fence and fence.name in _CELL_KINDS:
                end_prose()
                cells.append(_read_cell(fence, file, number))
            elif fence:
                prose += fence.lines
            elif re.fullmatch(r"\+{3,}\s*(\{.*)?", text):
                end_prose()
                options, break_line = yaml_source.parse(text.lstrip("+"), file, number).data, number
                prose_metadata.update(cell_metadata(options, file, number))
            elif not re.match(r"%(\s|$)", text):
                prose.append((number, text))
            elif look_alikes.is_marker_comment(text):
                prose.append((number, f"<!-- {text.lstrip('% ')} -->"))
    end_prose()
    if faults:
        raise SourceError(*faults)
    return cells


def _read_cell(fence: Fence, file: str, number: int) -> Cell:
    if re.search(r"\btags?\b|:[\w-]+:", fence.argument) or any(
        map(look_alikes.is_solution_name, fence.argument.split())
    ):
        problem = f"'{fence.argument}' is not read on this line"
        raise SourceError(Diagnostic(file, number, problem, "put each option on a line below, as in :tags: [solution]"))
    options, source = split_options(fence.body, file)
    # No code starts like this, so these are options even after a blank line.
    while (rest := trim(source)) and re.match(r"\s*:(tags|load):\s", rest[0][1]):
        more, source = split_options(rest, file)
        tags = [tag for each in (options, more) for tag in _split_tags(each.get("tags"), file, rest[0][0])]
        options |= more | {"tags": tags}
    metadata = cell_metadata(options, file, number + 1)
    return Cell(_CELL_KINDS[fence.name], file, trim(source) or ((number, ""),), metadata)


def mark_solutions(lines: Sequence[Line]) -> tuple[Line, ...]:
    """Put markers around each `{solution}` directive, and each directive with that class or tag."""
    marked: list[Line] = []
    for number, text, fence in scan(lines):
        if not fence or not fence.name:
            marked += fence.lines if fence else [(number, text)]
            continue
        options = _LEADING_OPTIONS.match("".join(f"{line}\n" for _, line in fence.body))
        names = " ".join(re.findall(r"^\s*:?(?:class|tags):(.*)", options[0] if options else "", re.M))
        if fence.name in ("solution", "answer"):
            text = f"{fence.indent}{fence.marker}{{admonition}} {fence.name.capitalize()}"
        elif not any(map(look_alikes.is_solution_name, re.findall(r"[\w-]+", names))):
            marked += [(number, text), *mark_solutions(fence.lines[1:-1]), *fence.lines[1:][-1:]]
            continue
        # ANSWER, so that it may lie within a SOLUTION region.
        begin, end = ((number, f"{fence.indent}<!-- {edge} ANSWER -->") for edge in ("BEGIN", "END"))
        marked += [begin, (number, text), *fence.lines[1:], end]
    return tuple(marked)


def cell_metadata(options: dict[str, Any], file: str, line: int) -> dict[str, Any]:
    """Return cell metadata with tags as a list. A misread tag could publish a solution, so doubt is an error."""
    if misspelt := next((key for key in options if key != "tags" and key.lower() in ("tag", "tags")), None):
        raise SourceError(Diagnostic(file, line, f"unknown cell option '{misspelt}'", "did you mean 'tags'?"))
    tags = [re.sub(r"(?i)^\s*solutions?\s*$", "solution", tag) for tag in _split_tags(options.get("tags"), file, line)]
    metadata: dict[str, Any] = json.loads(json.dumps(options), parse_constant=str)
    return metadata | ({"tags": list(dict.fromkeys(tags))} if "tags" in options else {})


def _split_tags(value: Any, file: str, line: int) -> list[str]:
    tags = value.replace(",", " ").split() if isinstance(value, str) else value or []
    if not isinstance(tags, list) or not all(isinstance(tag, str) and re.fullmatch(r"[^,\[\]]+", tag) for tag in tags):
        raise SourceError(Diagnostic(file, line, f"cannot read the tags {tags!r}", "write them as [check, tier-gpu]"))
    return tags


def trim(lines: Sequence[Line]) -> tuple[Line, ...]:
    filled = [index for index, (_, text) in enumerate(lines) if text.strip()]
    return tuple(lines[filled[0] : filled[-1] + 1]) if filled else ()
