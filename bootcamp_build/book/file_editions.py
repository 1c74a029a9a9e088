"""Make the attendee's edition of a shipped file."""

from contextlib import nullcontext, suppress

from bootcamp_build.answers import markers, solutions, stray_marks
from bootcamp_build.answers.editions import strip_cells
from bootcamp_build.book import ipynb, lessons
from bootcamp_build.book.myst.presenter import for_attendees
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.formats import languages
from bootcamp_build.formats.text import as_text, encode_like
from bootcamp_build.labkit._system.files import to_json
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model.cells import Solution


def normalize_source(path: str, data: bytes) -> bytes:
    """Convert source code to UTF-8 with LF newlines, which shells and compilers need. Leave data as it is."""
    text = as_text(data)
    return data if text is None or languages.of_file(path, text) == "text" else encode_like(data, text)


def strip_file(file: str, data: bytes, is_verbatim: bool, say: Words) -> tuple[bytes, list[Solution], list[Diagnostic]]:
    """Return the attendee's copy, the solutions taken out, and findings for what still looks like one."""
    text = as_text(data)
    if text is None:
        return data, [], list(stray_marks.in_binary(file, data))
    if file.lower().removesuffix(".j2").endswith(".ipynb"):
        try:
            return _strip_notebook(file, data, text, is_verbatim, say)
        except SourceError:
            # A broken notebook may be shipped as it is, if it has nothing to hide.
            if markers.HINT.search(text) and not is_verbatim:
                raise
    language = languages.of_file(file.removesuffix(".j2"), text)
    lines = tuple(enumerate(text.split("\n"), 1))
    taken = list[Solution]()
    if markers.HINT.search(text):
        # In a verbatim file, a marker with no partner stays, and is reported as a stray one.
        with suppress(SourceError) if is_verbatim else nullcontext():
            lines, taken = solutions.strip(lines, file, language, say)
    stripped = encode_like(data, "\n".join(line for _, line in lines)) if taken else data
    return stripped, taken, list(stray_marks.in_file(file, lines, language, say))


def _strip_notebook(
    file: str, data: bytes, text: str, is_verbatim: bool, say: Words
) -> tuple[bytes, list[Solution], list[Diagnostic]]:
    notebook = ipynb.load(text, file)
    solved = lessons.with_ids(ipynb.cells_of(notebook, text, file, is_verbatim))
    stripped, taken = strip_cells(solved, say)
    cells = for_attendees(stripped)
    kept = []
    for cell in cells:
        assert cell.number
        raw = notebook["cells"][cell.number - 1] | {"source": cell.text}
        if cell.kind == "code":
            raw |= {"outputs": [], "execution_count": None}
        kept.append(raw | ({"attachments": cell.attachments} if "attachments" in raw else {}))
    is_changed = bool(taken) or cells != stripped
    return (
        (to_json(notebook | {"cells": kept}) if is_changed else data),
        taken,
        list(stray_marks.in_cells(cells, solved, say)),
    )
