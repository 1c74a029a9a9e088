"""Make the attendee's edition of cells and shipped files."""

from collections.abc import Sequence
from dataclasses import replace

from bootcamp_build.book import graders, ipynb, languages, leftovers, markers, solutions
from bootcamp_build.book.model import Cell, Line, Solution
from bootcamp_build.book.myst.presenter import for_attendees
from bootcamp_build.book.sources import as_text
from bootcamp_build.diagnostics import Diagnostic, SourceError, collecting
from bootcamp_build.labkit.files import Executable, to_json

STARTER_TAG = "attendee-only"


def solved_cells(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    return tuple(cell for cell in cells if cell.is_verbatim or STARTER_TAG not in cell.tags)


def added_lines(file: str, solved: Sequence[Line], starter: str) -> Solution:
    """Return what a solved text has that its starter lacks."""
    given = {line.strip() for line in starter.split("\n")}
    return Solution(file, tuple(line for line in solved if line[1].strip() not in given))


def strip_cells(cells: Sequence[Cell]) -> tuple[tuple[Cell, ...], list[Solution]]:
    """Return the attendee's cells, and the solutions taken out. A cell that lost one is tagged `exercise`."""
    kept: list[Cell] = []
    taken: list[Solution] = []
    faults: list[Diagnostic] = []
    is_otter = any("BEGIN QUESTION" in cell.text for cell in cells)
    starter = ""
    for cell, role in graders.assign_roles(cells):
        if cell.is_verbatim:
            kept.append(cell)
        elif "solution" in cell.tags:
            taken.append(added_lines(cell.file, cell.lines, starter) if starter else Solution(cell.file, cell.lines))
            # It stands in for the solved cell, as a stub would.
            if starter and cell.kind == kept[-1].kind == "code":
                kept[-1] = replace(
                    kept[-1], id=cell.id, metadata={**kept[-1].metadata, "tags": [*kept[-1].tags, "exercise"]}
                )
        elif role == "hidden":
            taken.append(Solution(cell.file, ()))
        elif role != "delimiter":
            with collecting(faults):
                stub, found = _strip_cell(cell, role == "answer", is_otter)
                kept.append(stub)
                taken += found
        starter = kept[-1].text if kept and STARTER_TAG in cell.tags and kept[-1].id == cell.id else ""
    if faults:
        raise SourceError(*faults)
    return tuple(kept), taken


def _strip_cell(cell: Cell, is_answer: bool, is_otter: bool) -> tuple[Cell, list[Solution]]:
    if not is_answer and not markers.HINT.search(cell.text):
        return cell, []
    language = languages.of_cell(cell.text) if cell.kind == "code" else "markdown"
    lines, found = solutions.strip(cell.lines, cell.file, language)
    start = graders.find_written_answer(replace(cell, lines=lines), is_otter)
    # Hidden tests and a mark scheme do not say which part of an answer cell is the answer.
    if is_answer and not any(markers.marks_answer(text, language == "markdown") for _, text in cell.lines):
        start = int(cell.kind == "code" and cell.text.startswith("%%"))
    if start is not None and (body := lines[start:]):
        stub = solutions.code_stub(body, language) if cell.kind == "code" else [solutions.prose_stub()]
        lines = (*lines[:start], *((body[0][0], text) for text in stub))
        found.append(Solution(cell.file, body))
    if lines == cell.lines:
        return cell, found
    metadata = {**cell.metadata, "tags": list(dict.fromkeys([*cell.tags, "exercise"]))}
    attachments = {name: bundle for name, bundle in cell.attachments.items() if name in str(lines)}
    return replace(cell, lines=lines or ((cell.source_line(), ""),), metadata=metadata, attachments=attachments), found


def normalize_source(path: str, data: bytes) -> bytes:
    """Convert source code to UTF-8 with LF newlines, which shells and compilers need. Leave data as it is."""
    text = as_text(data)
    return data if text is None or languages.of_file(path, text) == "text" else encode_like(data, text)


def strip_file(file: str, data: bytes) -> tuple[bytes, list[Solution], list[Diagnostic]]:
    """Return the attendee's copy, the solutions taken out, and findings for what still looks like one."""
    text = as_text(data)
    if text is None:
        return data, [], list(leftovers.in_binary(file, data))
    if file.lower().removesuffix(".j2").endswith(".ipynb"):
        try:
            return _strip_notebook(file, data, text)
        except SourceError:
            # A broken notebook may be shipped as it is, if it has nothing to hide.
            if markers.HINT.search(text):
                raise
    language = languages.of_file(file.removesuffix(".j2"), text)
    lines, taken = tuple(enumerate(text.split("\n"), 1)), list[Solution]()
    if markers.HINT.search(text):
        lines, taken = solutions.strip(lines, file, language)
    stripped = encode_like(data, "\n".join(line for _, line in lines)) if taken else data
    return stripped, taken, list(leftovers.in_file(file, lines, language, was_marked=bool(taken)))


def has_marks(content: Sequence[Cell] | bytes, file: str) -> bool:
    """Return whether a book would strip or refuse anything in these cells, or in a file of these bytes."""
    try:
        if isinstance(content, bytes):
            stripped, _, findings = strip_file(file, content)
            is_changed = stripped != content
        else:
            cells = tuple(replace(cell, is_verbatim=False) for cell in content)
            is_changed, findings = strip_cells(cells)[0] != cells, list(leftovers.in_cells(cells))
    except SourceError:
        return True
    return is_changed or any(finding.rule == leftovers.LEAK for finding in findings)


def encode_like(original: bytes, text: str) -> bytes:
    data = text.encode(errors="surrogateescape")
    return Executable(data) if isinstance(original, Executable) else data


def _strip_notebook(file: str, data: bytes, text: str) -> tuple[bytes, list[Solution], list[Diagnostic]]:
    notebook = ipynb.load(text, file)
    stripped, taken = strip_cells(ipynb.cells_of(notebook, text, file, is_verbatim=False))
    cells, kept = for_attendees(stripped), []
    for cell in cells:
        assert cell.number
        raw = notebook["cells"][cell.number - 1] | {"source": cell.text}
        if cell.kind == "code":
            raw |= {"outputs": [], "execution_count": None}
        kept.append(raw | ({"attachments": cell.attachments} if "attachments" in raw else {}))
    is_changed = bool(taken) or cells != stripped
    return (to_json(notebook | {"cells": kept}) if is_changed else data), taken, list(leftovers.in_cells(cells))
