"""Take solutions out of text, and leave a stub that says what is left to do."""

import json
import re
from collections.abc import Sequence

from bootcamp_build.book.model import Line, Solution
from bootcamp_build.diagnostics import Diagnostic, SourceError

_COMMENT = r"<!--|/\*|//|--|[#!%;]"
MARKER = re.compile(
    rf"(?P<indent>[ \t\xa0]*)(?P<comment>{_COMMENT}|C(?= ))[#/!*%;= \t\xa0-]*(?P<edge>BEGIN|END)[ \xa0_-]+SOLUTION"
    r"(?:(?:[ \t\xa0]*:|(?-i:(?<=SOLUTION))[ \t\xa0])(?P<task>.*?))?[#=*/ \t\xa0-]*>?",
    re.I,
)
_AFTER_CODE = re.compile(r"\S.*?(?:#|//|/\*|!)[ \t\xa0]*(?:BEGIN|END)[ \xa0_]SOLUTION[#*/ \t\xa0]*")
_COMMENT_END = {"<!--": " -->", "/*": " */"}
_STRING_OR_COMMENT = re.compile(r'''""".*?"""|\'\'\'.*?\'\'\'|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#[^\n]*''', re.S)


def find_regions(lines: Sequence[Line], file: str, language: str) -> list[tuple[int, int]]:
    """Return the indexes of each pair of BEGIN SOLUTION and END SOLUTION lines."""
    found, faults, begin = [], [], None
    for index, (number, text) in enumerate(lines):
        if not (marker := MARKER.fullmatch(text)):
            if language != "markdown" and "SOLUTION" in text and _AFTER_CODE.fullmatch(text.strip()):
                faults.append(Diagnostic(file, number, "a solution marker follows code", "give it a line of its own"))
        elif marker["edge"].upper() == "BEGIN":
            if begin is not None:
                faults.append(_unclosed(file, lines[begin][0]))
            begin = index
        elif begin is None:
            faults.append(Diagnostic(file, number, "END SOLUTION has no BEGIN SOLUTION", "add one above it"))
        else:
            found.append((begin, index))
            begin = None
    if begin is not None:
        faults.append(_unclosed(file, lines[begin][0]))
    if faults:
        raise SourceError(*faults)
    return found


def strip(lines: Sequence[Line], file: str, language: str) -> tuple[tuple[Line, ...], list[Solution]]:
    """Return the lines with a stub for each solution, and the solutions that were taken out."""
    kept: list[Line] = []
    taken, done = [], 0
    for begin, end in find_regions(lines, file, language):
        kept += lines[done:begin]
        number, marker = lines[begin]
        body = tuple(lines[begin + 1 : end])
        kept += [(number, text) for text in _make_stub(marker, body, kept, language)]
        taken.append(Solution(file, body))
        done = end + 1
    return (*kept, *lines[done:]), taken


def _unclosed(file: str, line: int) -> Diagnostic:
    return Diagnostic(file, line, "BEGIN SOLUTION has no END SOLUTION", "close it within the same cell or file")


def _make_stub(marker_line: str, body: Sequence[Line], above: Sequence[Line], language: str) -> list[str]:
    marker = MARKER.fullmatch(marker_line)
    assert marker
    task = (marker["task"] or "").strip()
    above_text = "\n".join(text for _, text in above)
    if language == "markdown" and len(re.findall(r"^\s*(?:```|~~~)", above_text, re.M)) % 2 == 0:
        return [f"{marker['indent']}*Your answer here{': ' + task if task else '.'}*"]

    comment = marker["comment"]
    code = [text for _, text in body if text.strip() and not text.lstrip().startswith("#")]
    indent = re.split(r"\S", code[0])[0] if code and language == "python" else marker["indent"]
    stub = [f"{indent}{comment} YOUR CODE HERE{': ' + task if task else ''}{_COMMENT_END.get(comment, '')}"]
    message = f"Exercise: {task or _default_task(above_text, indent)}. Replace this line with your code."
    if code and comment == "#" and not above_text.endswith("\\"):
        if language == "python" and not _inside_expression(above_text):
            stub.append(f"{indent}raise NotImplementedError({json.dumps(message, ensure_ascii=False)})")
        elif language == "bash":
            quoted = message.replace("'", "'\\''")
            stub.append(f"{indent}echo '{quoted}' >&2; exit 1")
    return stub


def _default_task(above: str, indent: str) -> str:
    enclosing = [name for outer, name in re.findall(r"^([ \t]*)(?:async )?def (\w+)", above, re.M) if outer < indent]
    return f"complete {enclosing[-1]}()" if enclosing else "write the code marked YOUR CODE HERE"


def _inside_expression(above: str) -> bool:
    code = _STRING_OR_COMMENT.sub("", re.sub(r"^\s*[!%].*", "", above, flags=re.M))
    return sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))
