"""Make the attendee's edition of a shipped file."""

from collections.abc import Sequence
from dataclasses import replace

from bootcamp_build.answers import leftovers, markers, solutions
from bootcamp_build.answers.editions import strip_cells
from bootcamp_build.book import ipynb
from bootcamp_build.book.myst.presenter import for_attendees
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.formats import languages
from bootcamp_build.formats.text import as_text
from bootcamp_build.labkit.files import Executable, to_json
from bootcamp_build.model.book import Cell, Solution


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
