"""Find the whole cells that nbgrader, Otter and other tools keep from students."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from bootcamp_build.answers import markers, solutions
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.model.cells import Cell

# An `answer` becomes a stub unless markers say which part to hide. Attendees get none of the last three.
Role = Literal["public", "answer", "solution", "hidden", "delimiter"]

# The Exercise extensions put one of these on a question and on its answers, and KEY_first on the question.
EXERCISE_KEYS = ("solution", "solution2")

_TO_REMOVE = re.compile(r"(\s*#\s*@title.*\n)?\s*#\s*to_remove\b")
_DELIMITER = re.compile(r"#\s*(?:(BEGIN|END) (QUESTION|PROMPT|SOLUTION|TESTS)|ASSIGNMENT CONFIG)\s*", re.I)
_HIDDEN_CELL = re.compile(r"\s*(?:(?i:##\s*(?:hidden test|ignore)\s*##)|#+\s*HIDDEN TESTS?)\s*$", re.M)
_HIDDEN_TEST = re.compile(r"\s*#+\s*hidden\s*$", re.I | re.M)
_HIDDEN_BY_CONFIG = re.compile(r"# BEGIN TEST CONFIG.*^\s*hidden:\s*true\b.*# END TEST CONFIG", re.I | re.M | re.S)
_STUDENT_COPY = re.compile(r"# YOUR CODE HERE\s+raise NotImplementedError|\AYOUR ANSWER HERE\Z")
_WRITTEN_ANSWER = r"\s*(?:\*\*|<strong>)SOLUTION:?(?:\*\*|</strong>)"


def assign_roles(cells: Sequence[Cell]) -> Iterator[tuple[Cell, Role]]:
    """Yield each cell with its role. Otter's blocks begin and end with raw cells."""
    opened: dict[str, Cell] = {}
    has_exercise = any("SOLUTION" in cell.text for cell in cells)
    for cell in cells:
        delimiter = _read_delimiter(cell)
        if delimiter:
            edge, block = (word.upper() for word in delimiter.groups(""))
            if block == "SOLUTION" and (edge == "BEGIN") == (block in opened) and not cell.is_verbatim:
                raise SourceError(_unpaired(opened.get(block, cell)))
            if edge == "BEGIN":
                opened[block] = cell
            else:
                opened.pop(block, None)
            yield cell, "delimiter"
        elif _is_hidden(cell, "TESTS" in opened, has_exercise):
            yield cell, "hidden"
        elif is_solved_copy(cell):
            yield cell, "solution"
        else:
            yield cell, "answer" if "SOLUTION" in opened or _is_nbgrader_answer(cell) else "public"
    if "SOLUTION" in opened and not opened["SOLUTION"].is_verbatim:
        raise SourceError(_unpaired(opened["SOLUTION"]))


def questions_of_tests(cells: Sequence[Cell]) -> dict[str, str]:
    """Return the name of the question of each of Otter's test cells, by the cell's id."""
    found = {}
    name = ""
    is_test = False
    for cell in cells:
        delimiter = _read_delimiter(cell)
        if delimiter:
            words = [word.upper() for word in delimiter.groups("")]
            is_test = words == ["BEGIN", "TESTS"]
            if words == ["BEGIN", "QUESTION"]:
                name = next(iter(re.findall(r"^name: *(\S+)", cell.text, re.M)), "")
        elif is_test and cell.kind == "code":
            found[cell.id] = name
    return found


def find_written_answer(cell: Cell, is_otter: bool) -> int | None:
    """Return the index of the line `**SOLUTION:**`. Other letter cases are ordinary prose, except among questions."""
    if cell.kind != "markdown":
        return None
    prose = markers.find_prose(cell.lines, "markdown")
    for index, (_, text) in enumerate(cell.lines):
        if prose[index] and re.match(_WRITTEN_ANSWER, text, re.I if is_otter else 0):
            # A text notebook's cell may run on into the next section, so where the answer ends is in doubt.
            below = zip(cell.lines[index:], prose[index:], strict=True)
            runs_on = cell.number is None and any(is_prose and line.startswith("#") for (_, line), is_prose in below)
            return None if runs_on or markers.is_ignored(cell.lines, index) else index
    return None


def _read_delimiter(cell: Cell) -> re.Match[str] | None:
    first, _, rest = cell.text.strip().partition("\n")
    delimiter = _DELIMITER.fullmatch(first) if cell.kind == "raw" else None
    # With more lines, it is a region within the cell.
    return None if rest and "SOLUTION" in first.upper() else delimiter


def _is_hidden(cell: Cell, is_test: bool, has_exercise: bool) -> bool:
    if _HIDDEN_CELL.match(cell.text) and (cell.kind == "code" or cell.lines[0][1].rstrip().endswith("##")):
        return True
    # Some books put `# HIDDEN` on their set-up cells, which attendees need.
    if cell.text.startswith("# HIDDEN"):
        is_test |= "assert" in cell.text or (has_exercise and not re.search(r"\b(import|def)\b| = ", cell.text))
    return cell.kind == "code" and bool(
        (is_test and _HIDDEN_TEST.match(cell.text)) or _HIDDEN_BY_CONFIG.search(cell.text)
    )


def is_ignored(cell: Cell) -> bool:
    """Return whether Otter leaves the cell out of both of its editions."""
    return bool(re.match(r"(?i)\s*##\s*ignore\s*##", cell.text))


def is_solved_copy(cell: Cell) -> bool:
    """Read our tag, Neuromatch's comment, and the metadata of notebook-splitter and of the Exercise extensions."""
    is_folded_away = any(
        cell.metadata.get(key) in ("hidden", "shown") and not cell.metadata.get(f"{key}_first") for key in EXERCISE_KEYS
    )
    is_named = "solution" in cell.tags or cell.metadata.get("exercise") == "solution"
    return is_named or is_folded_away or bool(_TO_REMOVE.match(cell.text))


def _is_nbgrader_answer(cell: Cell) -> bool:
    settings = cell.metadata.get("nbgrader")
    return isinstance(settings, dict) and bool(settings.get("solution")) and not _STUDENT_COPY.search(cell.text)


def _unpaired(cell: Cell) -> Diagnostic:
    if "BEGIN" in cell.text.upper():
        return solutions.unclosed(cell.file, cell.source_line())
    return Diagnostic(cell.file, cell.source_line(), "END SOLUTION has no BEGIN SOLUTION", "add one above it")
