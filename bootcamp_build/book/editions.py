"""Make the attendee's edition of cells and shipped files."""

from collections.abc import Iterable
from dataclasses import replace

from bootcamp_build.book import ipynb, languages, solutions
from bootcamp_build.book.model import Cell, Solution
from bootcamp_build.book.sources import as_text
from bootcamp_build.diagnostics import Diagnostic, SourceError, collecting
from bootcamp_build.util.files import Executable, to_json


def strip_cells(cells: Iterable[Cell]) -> tuple[tuple[Cell, ...], list[Solution]]:
    """Return the attendee's cells, and the solutions taken out. A cell that lost one is tagged `exercise`."""
    kept: list[Cell] = []
    taken: list[Solution] = []
    faults: list[Diagnostic] = []
    for cell in cells:
        if "solution" in cell.tags and not cell.is_verbatim:
            taken.append(Solution(cell.file, cell.lines))
        elif cell.is_verbatim or "solution" not in cell.text.lower():
            kept.append(cell)
        else:
            language = languages.of_cell(cell.text) if cell.kind == "code" else "markdown"
            with collecting(faults):
                lines, found = solutions.strip(cell.lines, cell.file, language)
                tags = list(dict.fromkeys([*cell.tags, "exercise"]))
                attachments = {name: bundle for name, bundle in cell.attachments.items() if name in str(lines)}
                stub = replace(cell, lines=lines, metadata={**cell.metadata, "tags": tags}, attachments=attachments)
                kept.append(stub if found else cell)
                taken += found
    if faults:
        raise SourceError(*faults)
    return tuple(kept), taken


def normalize_source(path: str, data: bytes) -> bytes:
    """Convert source code to UTF-8 with LF newlines, which shells and compilers need. Leave data as it is."""
    text = as_text(data)
    return data if text is None or languages.of_file(path, text) == "text" else encode_like(data, text)


def strip_file(file: str, data: bytes) -> tuple[bytes, list[Solution]]:
    text = as_text(data)
    if text is None or "solution" not in text.lower():
        return data, []
    if file.endswith(".ipynb"):
        return _strip_notebook(file, data, text)
    language = languages.of_file(file.removesuffix(".j2"), text)
    lines, taken = solutions.strip(list(enumerate(text.split("\n"), 1)), file, language)
    return (encode_like(data, "\n".join(line for _, line in lines)) if taken else data), taken


def encode_like(original: bytes, text: str) -> bytes:
    data = text.encode(errors="surrogateescape")
    return Executable(data) if isinstance(original, Executable) else data


def _strip_notebook(file: str, data: bytes, text: str) -> tuple[bytes, list[Solution]]:
    _, cells = ipynb.parse(text, file)
    notebook, kept, taken = ipynb.load(text, file), [], []
    for raw, cell in zip(notebook["cells"], cells, strict=True):
        stripped, found = strip_cells([cell])
        unrun: dict[str, object] = {"outputs": [], "execution_count": None} if cell.kind == "code" else {}
        kept += [raw | unrun | {"source": each.text} for each in stripped]
        taken += found
    return (to_json(notebook | {"cells": kept}) if taken else data), taken
