"""Take solutions out of text, and leave a stub that says what is left to do."""

import json
import re
from collections.abc import Sequence

from bootcamp_build.answers import markers
from bootcamp_build.answers.markers import Marker
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model.cells import Line, Solution

_AFTER_CODE = re.compile(r"\S.*?(?:#|//|/\*|!)[ \t\xa0]*(?:BEGIN|END)[ \xa0_]SOLUTION[#*/ \t\xa0]*")
_COMMENT_END = {"<!--": " -->", "/*": " */"}
_STRING_OR_COMMENT = re.compile(r'''""".*?"""|\'\'\'.*?\'\'\'|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#[^\n]*''', re.S)
_ASSIGNMENT = re.compile(r"[\w.]+(?:\[[\w'\"]+\])?(?:, *[\w.]+)* *=(?!=) *")


def find_regions(lines: Sequence[Line], file: str, language: str) -> list[tuple[int, int]]:
    """Return the indexes of each pair of markers. A lone one is a fault if it is plain, and is otherwise left."""
    prose = markers.find_prose(lines, language)
    marked = {index: marker for index, (_, text) in enumerate(lines) if (marker := markers.parse(text, prose[index]))}
    found = []
    faults = []
    done = -1
    for index, (number, text) in enumerate(lines):
        marker = marked.get(index)
        if not marker:
            if language != "markdown" and "SOLUTION" in text and _AFTER_CODE.fullmatch(text.strip()):
                faults.append(Diagnostic(file, number, "a solution marker follows code", "give it a line of its own"))
        elif index <= done or (not marker.is_plain and markers.is_ignored(lines, index)):
            continue
        elif not marker.opens:
            is_heading = prose[index] and marker.comment == "#" and "END" not in text
            if marker.is_plain and not is_heading:
                faults.append(Diagnostic(file, number, "END SOLUTION has no BEGIN SOLUTION", "add one above it"))
        elif re.search(r"(-->|\*/).*\w", marker.task):
            faults.append(Diagnostic(file, number, "text follows a solution marker", "give it a line of its own"))
        else:
            end = next((n for n, other in marked.items() if n > index and other.noun == marker.noun), index)
            if not marked[end].opens:
                done = end
                found.append((index, done))
            elif marker.is_plain:
                faults.append(unclosed(file, number))
    if faults:
        raise SourceError(*faults)
    return found


def strip(lines: Sequence[Line], file: str, language: str, say: Words) -> tuple[tuple[Line, ...], list[Solution]]:
    """Return the lines with a stub for each solution, and the solutions that were taken out.

    A hidden test gives a solution of no lines, since a public test may well repeat it.
    """
    kept: list[Line] = []
    taken = []
    done = 0
    prose = markers.find_prose(lines, language)
    for begin, end in find_regions(lines, file, language):
        kept += lines[done:begin]
        number, text = lines[begin]
        marker = markers.parse(text, prose[begin])
        body = tuple(lines[begin + 1 : end])
        done = end + 1
        assert marker
        has_stub = marker.is_answer and marker.task != "NO PROMPT"
        if has_stub and prose[begin]:
            kept.append((number, marker.indent + prose_stub(say, marker.task)))
        elif has_stub:
            kept += [(number, stub) for stub in _make_stub(marker, body, kept, language, say)]
        elif language == "python" and _is_empty_block(kept, lines[done:]):
            kept.append((number, f"{marker.indent}..."))
        taken.append(Solution(file, () if marker.noun == "HIDDEN" else body))
    kept, solved_lines = _strip_marked_lines([*kept, *lines[done:]], file, language, say)
    return tuple(line for line in kept if not markers.PROMPT_QUOTE.fullmatch(line[1])), taken + solved_lines


def prose_stub(say: Words, task: str = "") -> str:
    return f"*{say('stub.prose')}{': ' + task if task else '.'}*"


def code_stub(body: Sequence[Line], language: str, say: Words) -> list[str]:
    """Return the stub for a whole cell."""
    comment = "//" if language in ("c", "cpp", "cuda", "rust") else "!" if "fortran" in language else "#"
    return _make_stub(Marker(True, "SOLUTION", "", comment, "", True), body, (), language, say)


def unclosed(file: str, line: int) -> Diagnostic:
    return Diagnostic(file, line, "BEGIN SOLUTION has no END SOLUTION", "close it within the same cell or file")


def _strip_marked_lines(lines: list[Line], file: str, language: str, say: Words) -> tuple[list[Line], list[Solution]]:
    """Take out each statement that ends in Otter's `# SOLUTION`."""
    kept: list[Line] = []
    taken = []
    done = 0
    prose = markers.find_prose(lines, language)
    for index, (_, text) in enumerate(lines):
        mark = markers.SOLVED_LINE.fullmatch(text) if "SOLUTION" in text else None
        if not mark or index < done or prose[index] or markers.is_ignored(lines, index):
            continue
        first, end = _find_statement(lines, index, done) if language == "python" else (index, index + 1)
        body = [(n, _without_mark(line)) for n, line in lines[first:end]]
        if _depth(_join(body)) or re.match(r"\s*(async def|def|class) ", body[0][1]):
            continue
        kept += lines[done:first]
        number = body[0][0]
        indent = _indent_of(body[0][1])
        done = end
        if not mark["no_prompt"]:
            blank = _blank_out(_join(body).strip()) + "  " if language == "python" else ""
            kept.append((number, f"{indent}{blank}{mark['comment']} {say('stub.code')}"))
        elif language == "python" and _is_empty_block(kept, lines[done:]):
            kept.append((number, f"{indent}..."))
        taken.append(Solution(file, tuple(body)))
    return kept + lines[done:], taken


def _without_mark(line: str) -> str:
    mark = markers.SOLVED_LINE.fullmatch(line)
    return mark["code"].rstrip() if mark else line


def _find_statement(lines: Sequence[Line], index: int, earliest: int) -> tuple[int, int]:
    """Return the span of the Python statement at `index`, or of that line alone if it is one item of a list."""

    def continues(end: int) -> bool:
        above = _join(lines[:end])
        return above.endswith("\\") or _depth(above) > 0

    code = _without_mark(lines[index][1])
    if code.endswith(",") and not _depth(code):
        return index, index + 1
    first = next((n for n in range(index, earliest, -1) if not continues(n)), earliest)
    return first, next((n for n in range(index + 1, len(lines)) if not continues(n)), len(lines))


def _blank_out(statement: str) -> str:
    """Replace what a Python statement computes with `...`, and keep it valid."""
    if statement.endswith(":"):
        keyword = re.split(r"\W", statement)[0]
        return statement if keyword in ("else", "try") else "for _ in ...:" if keyword == "for" else f"{keyword} ...:"
    target = _ASSIGNMENT.match(statement) or re.match(r"""return |["']\w+["']: *""", statement)
    return f"{target[0] if target else ''}...{',' if statement.endswith(',') else ''}"


def _is_empty_block(above: Sequence[Line], below: Sequence[Line]) -> bool:
    header = "".join(_code_lines(above)[-1:])
    following = "".join(_code_lines(below)[:1])
    return header.partition("#")[0].rstrip().endswith(":") and _indent_of(following) <= _indent_of(header)


def _make_stub(marker: Marker, body: Sequence[Line], above: Sequence[Line], language: str, say: Words) -> list[str]:
    task = marker.task
    comment = marker.comment
    code = _code_lines(body)
    above_text = _join(above)
    indent = _indent_of(code[0]) if code and language == "python" else marker.indent
    stub = [f"{indent}{comment} {say('stub.code')}{': ' + task if task else ''}{_COMMENT_END.get(comment, '')}"]
    message = say("stub.error", task=task or _default_task(above_text, indent, say))
    if code and comment == "#" and not above_text.endswith("\\"):
        if language == "python" and _depth(above_text) <= 0:
            stub.append(f"{indent}raise NotImplementedError({json.dumps(message, ensure_ascii=False)})")
        elif language == "bash":
            quoted = message.replace("'", "'\\''")
            stub.append(f"{indent}echo '{quoted}' >&2; exit 1")
    return stub


def _default_task(above: str, indent: str, say: Words) -> str:
    enclosing = [name for outer, name in re.findall(r"^([ \t]*)(?:async )?def (\w+)", above, re.M) if outer < indent]
    return say("stub.function", name=enclosing[-1]) if enclosing else say("stub.task", mark=say("stub.code"))


def _depth(text: str) -> int:
    """Count the brackets that are still open at the end of the text."""
    code = _STRING_OR_COMMENT.sub("", re.sub(r"^\s*[!%].*", "", text, flags=re.M))
    return sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))


def _code_lines(lines: Sequence[Line]) -> list[str]:
    return [text for _, text in lines if text.strip() and not text.lstrip().startswith("#")]


def _indent_of(line: str) -> str:
    return line.removesuffix(line.lstrip())


def _join(lines: Sequence[Line]) -> str:
    return "\n".join(text for _, text in lines)
