"""Read a MyST text notebook into cells."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from markdown_it.token import Token

from bootcamp_build.answers import labels
from bootcamp_build.book.myst.blocks import Edit, Fence, NotebookSource, Source, trim
from bootcamp_build.book.myst.options import split_options
from bootcamp_build.diagnostics import Diagnostic, SourceError, collecting
from bootcamp_build.formats import yaml_source
from bootcamp_build.model.cells import Cell, CellKind, Line

CELL_KINDS: dict[str, CellKind] = {"code-cell": "code", "raw-cell": "raw"}
_CELL_BOUNDARIES = ("myst_block_break", "fence", "colon_fence")
_OPENS_A_CELL = re.compile(r"\s*(`{3,}|~{3,}|:{3,})\s*\{(code|raw)-cell\}")
# Only the marks of quotes, lists, definitions and footnotes may stand before one.
_MAY_BE_COMMENT = re.compile(r"(?:[\s\d>*+.):~-]|\[\^[^\]]*\]:)*%")
# Prose about IPython may well start a line with a magic.
_MAGIC = re.compile(r"\s*%%?[a-z_]+\b")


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


def _cell_options(lines: Sequence[Line], file: str) -> tuple[dict[str, Any], Sequence[Line]]:
    """Return a cell's options, whose values are YAML, and the lines after them."""
    given = split_options(lines)
    if given.is_block:
        block = "\n".join(text for _, text in given.lines)
        return yaml_source.parse(block, file, lines[0][0] + 1).data, given.body
    options: dict[str, Any] = {}
    for number, text in given.lines:
        key, _, written = text.partition(":")
        value = yaml_source.parse_value(written.strip())
        if key == "tags" and "tags" in options:
            value = [tag for each in (options["tags"], value) for tag in _split_tags(each, file, number)]
        options[key] = value
    return options, given.body


def parse_cells(lines: Sequence[Line], file: str, is_strict: bool = True) -> list[Cell]:
    """Split the lines as MyST-NB does. If `is_strict`, a fence that is left open is a fault."""
    cells: list[Cell] = []
    faults: list[Diagnostic] = []
    source = NotebookSource(lines)
    done = 0
    metadata = dict[str, Any]()
    break_line = 0
    while is_strict and (fence := next(filter(_is_left_open, source.fences()), None)):
        number = lines[fence.first][0]
        problem = f"the {fence.marker} block that opens here is never closed"
        faults.append(Diagnostic(file, number, problem, f"end it with a line of {fence.marker}"))
        # Read on without it, so that later faults are found too.
        source = NotebookSource([*source.lines[: fence.first], (number, ""), *source.lines[fence.first + 1 :]])

    def end_prose(end: int) -> None:
        prose = trim(without_comments(lines[done:end]))
        if prose:
            cells.append(Cell("markdown", file, prose, dict(metadata)))
        elif any(map(labels.is_solution_name, metadata.get("tags", ()))):
            problem = "this +++ has a solution tag, but no Markdown follows it"
            faults.append(Diagnostic(file, break_line, problem, "tag a code cell inside it, with :tags: [solution]"))
        metadata.clear()

    for token in (token for token in source.tokens if token.type in _CELL_BOUNDARIES):
        with collecting(faults):
            if is_break(token) and token.map:
                end_prose(token.map[0])
                done = token.map[1]
                break_line = lines[token.map[0]][0]
                metadata.update(
                    cell_metadata(yaml_source.parse(token.content, file, break_line).data, file, break_line)
                )
            elif fence := cell_fence(source, token):
                end_prose(fence.first)
                done = fence.end
                cells.append(_read_cell(fence, file, lines[fence.first][0]))
    end_prose(len(lines))
    if faults:
        raise SourceError(*faults)
    return cells


def is_break(token: Token) -> bool:
    return token.type == "myst_block_break" and not token.level and token.content[:1] in ("", "{")


def cell_fence(source: Source, token: Token) -> Fence | None:
    """Unlike MyST-NB, we also run a cell that is indented under a list's item, or fenced with colons."""
    fence = Fence.of(source, token) if token.type in ("fence", "colon_fence") else None
    return fence if fence and fence.name in CELL_KINDS and not fence.prefix.strip() else None


def _is_left_open(fence: Fence) -> bool:
    if fence.prefix.strip() or (fence.prefix and not fence.name):
        return False
    # The next directive's fence "closes" it, and is swallowed.
    inner = re.compile(rf"\s*{fence.marker}\s*\{{[\w:-]+\}}")
    return not fence.is_closed or any(inner.match(text) for _, text in fence.body)


def without_comments(lines: Sequence[Line]) -> tuple[Line, ...]:
    """Drop the lines that start with %. One that marks a solution becomes an HTML comment."""
    if not any(_MAY_BE_COMMENT.match(text) for _, text in lines):
        return tuple(lines)
    source = Source(lines)
    edits = list[Edit]()
    for token in source.tokens:
        if token.type != "myst_line_comment" or not token.map:
            continue
        for index in range(*token.map):
            (start, end) = source.span(index, index + 1)
            (prefix, _, comment) = lines[index][1].partition("%")
            if labels.is_marker_comment(f"%{comment}"):
                edits.append(((start, end), f"{prefix}<!-- {comment.lstrip('% ')} -->"))
            elif not _MAGIC.match(f"%{comment}"):
                edits.append(((start, min(end + 1, len(source.text))), ""))
    return source.edited(edits)


def find_hidden_cells(cell: Cell) -> Iterator[Diagnostic]:
    """Find what is written like a cell, but is read as HTML or as indented code."""
    if "-cell}" not in cell.text:
        return
    for token in Source(cell.lines).tokens:
        if token.map and token.type in ("html_block", "code_block") and not token.content.lstrip().startswith("<!--"):
            fix = "put a blank line above it" if token.type == "html_block" else "indent it less"
            for index in (index for index in range(*token.map) if _OPENS_A_CELL.match(cell.lines[index][1])):
                yield cell.finding("this is read as text, so it is never run", fix, "stray-tag", index)


def _read_cell(fence: Fence, file: str, number: int) -> Cell:
    if re.search(r"\btags?\b|:[\w-]+:", fence.argument) or any(map(labels.is_solution_name, fence.argument.split())):
        problem = f"'{fence.argument}' is not read on this line"
        raise SourceError(Diagnostic(file, number, problem, "put each option on a line below, as in :tags: [solution]"))
    options, source = _cell_options(fence.body, file)
    # No code starts like this, so these are options even after a blank line.
    while (rest := trim(source)) and re.match(r"\s*:(tags|load):\s", rest[0][1]):
        more, source = _cell_options(rest, file)
        tags = [tag for each in (options, more) for tag in _split_tags(each.get("tags"), file, rest[0][0])]
        options |= more | {"tags": tags}
    metadata = cell_metadata(options, file, number + 1)
    return Cell(CELL_KINDS[fence.name], file, trim(source) or ((number, ""),), metadata)


def cell_metadata(options: dict[str, Any], file: str, line: int) -> dict[str, Any]:
    """Return cell metadata with tags as a list. A misread tag could publish a solution, so doubt is an error."""
    misspelt = next((key for key in options if key != "tags" and key.lower() in ("tag", "tags")), None)
    if misspelt:
        raise SourceError(Diagnostic(file, line, f"unknown cell option '{misspelt}'", "did you mean 'tags'?"))
    tags = [re.sub(r"(?i)^\s*solutions?\s*$", "solution", tag) for tag in _split_tags(options.get("tags"), file, line)]
    metadata: dict[str, Any] = json.loads(json.dumps(options), parse_constant=str)
    return metadata | ({"tags": list(dict.fromkeys(tags))} if "tags" in options else {})


def _split_tags(value: Any, file: str, line: int) -> list[str]:
    tags = value.replace(",", " ").split() if isinstance(value, str) else value or []
    if not isinstance(tags, list) or not all(isinstance(tag, str) and re.fullmatch(r"[^,\[\]]+", tag) for tag in tags):
        raise SourceError(Diagnostic(file, line, f"cannot read the tags {tags!r}", "write them as [check, tier-gpu]"))
    return tags
