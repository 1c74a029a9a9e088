"""Make the attendee's edition of a lesson's cells."""

from collections.abc import Sequence
from dataclasses import replace

from bootcamp_build.answers import graders, markers, solutions
from bootcamp_build.answers.notes import slide_type
from bootcamp_build.diagnostics import Diagnostic, SourceError, collecting
from bootcamp_build.formats import languages
from bootcamp_build.formats.cell_marks import SKIP
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model.cells import Cell, Line, Solution

STARTER_TAG = "attendee-only"


def solved_cells(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    return tuple(_unrun_if_private(cell) for cell in cells if cell.is_verbatim or STARTER_TAG not in cell.tags)


def _unrun_if_private(cell: Cell) -> Cell:
    """Attendees get nothing in the place of such a cell, so the lesson must work without it."""
    if cell.kind != "code" or not (slide_type(cell) == "notes" or graders.is_ignored(cell)):
        return cell
    return cell.tagged(SKIP)


def added_lines(file: str, solved: Sequence[Line], starter: str) -> Solution:
    """Return what a solved text has that its starter lacks."""
    given = {line.strip() for line in starter.split("\n")}
    return Solution(file, tuple(line for line in solved if line[1].strip() not in given))


def strip_cells(cells: Sequence[Cell], say: Words) -> tuple[tuple[Cell, ...], list[Solution]]:
    """Return the attendee's cells, and the solutions taken out. A cell that lost one is tagged `exercise`."""
    kept: list[Cell] = []
    taken: list[Solution] = []
    faults: list[Diagnostic] = []
    is_otter = any("BEGIN QUESTION" in cell.text for cell in cells)
    starter = ""
    for cell, role in graders.assign_roles(cells):
        if role == "solution":
            taken.append(replace(added_lines(cell.file, cell.lines, starter), is_whole_cell=True))
            # It stands in for the solved cell, as a stub would.
            if starter and cell.kind == kept[-1].kind == "code":
                kept[-1] = replace(
                    kept[-1], id=cell.id, metadata={**kept[-1].metadata, "tags": [*kept[-1].tags, "exercise"]}
                )
        elif role == "hidden":
            taken.append(Solution(cell.file, ()))
        elif role != "delimiter":
            stub = cell
            found = list[Solution]()
            # In a verbatim cell, a marker with no partner stays, and is reported as a stray one.
            with collecting([] if cell.is_verbatim else faults):
                stub, found = _strip_cell(cell, role == "answer", is_otter, say)
            kept.append(stub)
            taken += found
        is_starter = STARTER_TAG in cell.tags and not cell.is_verbatim
        starter = kept[-1].text if kept and is_starter and kept[-1].id == cell.id else ""
    if faults:
        raise SourceError(*faults)
    return tuple(kept), taken


def _strip_cell(cell: Cell, is_answer: bool, is_otter: bool, say: Words) -> tuple[Cell, list[Solution]]:
    if not is_answer and not markers.HINT.search(cell.text):
        return cell, []
    language = languages.of_cell(cell.text) if cell.kind == "code" else "markdown"
    lines, found = solutions.strip(cell.lines, cell.file, language, say)
    start = graders.find_written_answer(replace(cell, lines=lines), is_otter)
    # Hidden tests and a mark scheme do not say which part of an answer cell is the answer.
    if is_answer and not any(markers.marks_answer(text, language == "markdown") for _, text in cell.lines):
        start = int(cell.kind == "code" and cell.text.startswith("%%"))
    if start is not None:
        body = lines[start:]
        if body:
            stub = solutions.code_stub(body, language, say) if cell.kind == "code" else [solutions.prose_stub(say)]
            lines = (*lines[:start], *((body[0][0], text) for text in stub))
            found.append(Solution(cell.file, body))
    if lines == cell.lines:
        return cell, found
    attachments = {name: bundle for name, bundle in cell.attachments.items() if name in str(lines)}
    stripped = replace(cell, lines=lines or ((cell.source_line(), ""),), attachments=attachments)
    return stripped.tagged("exercise"), found
