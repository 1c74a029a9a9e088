"""Find the marks that are left in the attendee's edition. Each was meant to hide an answer, and hides nothing.

docs/exercises.md states the rules: a mark is a label, a name that is a label, or a marker inside other text.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, takewhile
from typing import Any, Literal, NamedTuple

from bootcamp_build.answers import DOUBT, LEAK, graders, labels, markers
from bootcamp_build.answers.labels import Label, is_solution_name
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats import archives, languages
from bootcamp_build.labkit._system.words import Words, own_texts
from bootcamp_build.model.cells import Cell, Line

# An `aside` is a heading, an item of a list or a comment that follows code: places where the word is common.
Place = Literal["comment", "prose", "aside", "code"]

_MARKER_FIX = "put the answer between the comments BEGIN SOLUTION and END SOLUTION, each on its own line"
_DOUBT_FIX = f"mark it as a solution, or if it is none, put the comment `bootcamp: ignore {DOUBT}` above it"
_MAX_SOURCE_LINES = 50_000
_MAX_LINE_LENGTH = 2000
_OUR_MARKER = re.compile(r"(?:[#!%]|//|/\*|<!--) ?BEGIN[ _]SOLUTION(?! +[A-Z])|^BEGIN SOLUTION$", re.M)

_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_COMMENT = re.compile(r"^\s*(?:[!%;*]|--|\(\*|\.\.\s|(?:[Cc]|REM|rem)\s(?!\s*=))|#|//|/\*|<!--|\s[!%]\s")
_INLINE_CODE = re.compile(r"(?<!`)(`{1,2})[^`]+\1(?!`)|\[[^\]]*\]\([^)]*\)")
_DIRECTIVE = re.compile(r"^[\s>]*([`~:]{3,}\s*\{(?!solution)[\w:-]+\}|(!!!|\?\?\?\+?) (?=\w+ \"))")
_PLACEHOLDER = re.compile(r"\W*$|\s*pass\b|.*(\bNone\b|\.\.\.|TODO|FIXME|NotImplemented|(?i:your \w+ here))")
_ASKS = re.compile(r"exercise|\bTODO\b|your turn|\btask\b|\?\s*$", re.I | re.M)
# Prose that explains the markers goes on with "and" or the like.
_MARKER_IN_TEXT = re.compile(
    r"\b(BEGIN|START) ((?!YOUR)[A-Z]+ )?(SOLUTION|ANSWER)\b(?! +[A-Z]{2}|\W*(and|or|to)\b)|^\s*<solution>\s*$", re.M
)
_TAG_IN_PROSE = re.compile(r"(<|\[\[)(solution|answer)(>|\]\])", re.I)
# Where other tools expect a name. The group holds one or several.
_NAMES = [
    re.compile(pattern, re.M)
    for pattern in (
        r"""<\w+ [^<>\n]*\bclass=("[^"]*"|'[^']*')""",
        r"<\w+ data-([\w-]+)",
        r"^\s*:class: ([^`\n]*)$",
        r"^[ \t>]*:{3,} *\{(\.[^}\n]*)\}",
        r"^#\| *([\w-]+): *true",
        r"^[ \t]*if +(?:not )?([A-Z_]+) *:",
        r"""^[ \t>]*(?::|(?:#|//|%|\+\+\+|<!--|```).*?|)\btags?["']?[ \t]*(?::|=(?=\S))((?:\s*\n\s*- .*)+|.*)""",
        r"""^.*nbgrader\W*(?:.*\n){0,8}?.*\b(solution)"?: *true""",
    )
]


class _Mark(NamedTuple):
    """`text` is the mark alone, since the rest of its line may be the answer."""

    row: int
    text: str
    rule: str

    def describe(self) -> tuple[str, str, str]:
        """Return the problem, the fix and the rule."""
        if self.rule == DOUBT:
            return f"{self.text[:60]!r} may mark an answer, which attendees would see", _DOUBT_FIX, DOUBT
        return f"{self.text[:60]!r} looks like a solution marker, but hides nothing", _MARKER_FIX, LEAK


def in_cells(cells: Sequence[Cell], solved: Sequence[Cell], say: Words) -> Iterator[Diagnostic]:
    """Search one page. `solved` is its other edition, which shows where an answer was taken out."""
    asks = any(_ASKS.search(cell.text) for cell in cells if cell.kind == "markdown")
    unchanged = {cell.text for cell in cells}
    above_a_gap = {
        cell.id for cell, below in pairwise(solved) if below.kind == "code" and below.text not in unchanged
    } | {cell.id for cell, below in pairwise(solved) if graders.is_solved_copy(below)}
    for cell in cells:
        for what in _describe_solution_names(cell):
            problem = f"{what} looks like a solution's, but hides nothing"
            yield cell.finding(problem, "give a lesson's cell the tag 'solution'", LEAK)
        language = languages.of_cell(cell.text) if cell.kind == "code" else "markdown"
        ends_blank = cell.kind == "code" or cell.id in above_a_gap
        for mark in _find_marks(_with_english_stubs(cell.lines, say), language, asks, ends_blank):
            yield cell.finding(*mark.describe(), mark.row)


def in_file(file: str, lines: Sequence[Line], language: str, say: Words) -> Iterator[Diagnostic]:
    if languages.is_data(file) or len(lines) > _MAX_SOURCE_LINES:
        # Data may say anything, so only our own marker counts.
        found = (_OUR_MARKER.search(text) if "SOLUTION" in text else None for _, text in lines)
        marks = [_Mark(row, marker[0], LEAK) for row, marker in enumerate(found) if marker]
    else:
        marks = _find_marks(_with_english_stubs(lines, say), language, asks=False, ends_blank=True)
    for mark in marks:
        yield Diagnostic(file, lines[mark.row][0], *mark.describe())


def in_binary(file: str, data: bytes) -> Iterator[Diagnostic]:
    """Find our marker in an archive, or in a file that cannot be edited as text."""
    texts = map(archives.text_in, archives.readable_parts(data))
    if any("SOLUTION" in text and _OUR_MARKER.search(text) for text in texts):
        problem = "this file holds a solution, which cannot be taken out of it"
        yield Diagnostic(file, 1, problem, "ship the source as a plain UTF-8 file", LEAK)


def in_template_comments(file: str, lines: Sequence[Line]) -> Iterator[Diagnostic]:
    """Find markers in `@{# #}`, which are gone before solutions are stripped."""
    for number, text in lines:
        for comment in re.findall(r"@\{#(.*?)#\}", text):
            label = labels.read(comment)
            if label and label.has_edge and label.has("answer"):
                yield Diagnostic(file, number, "a template's comment cannot mark a solution", _MARKER_FIX, LEAK)


def is_named_as_answer(cell: Cell) -> bool:
    """Return whether a tag, the metadata or a first comment such as `# Solution` calls the whole cell an answer."""
    if graders.is_solved_copy(cell):
        return False
    label = labels.read(cell.text.partition("\n")[0]) if cell.kind == "code" and cell.text.startswith("#") else None
    is_headed = label and label.has("answer") and not label.has_edge
    marks = _find_marks(cell.lines, "python", asks=False, ends_blank=True) if is_headed else []
    return any(mark.row == 0 for mark in marks) or any(_describe_solution_names(cell))


def _describe_solution_names(cell: Cell) -> Iterator[str]:
    """Describe each tag, and each part of the metadata, that is named like a solution."""
    for tag in cell.tags:
        if any(map(is_solution_name, (tag, *tag.split()))):
            yield f"the tag '{tag}'"
    questions = [key for key in graders.EXERCISE_KEYS if cell.metadata.get(f"{key}_first")]
    for key in _find_solution_keys({**cell.metadata, **dict.fromkeys(["tags", *questions], False)}):
        yield f"the cell metadata '{key}'"


def _with_english_stubs(lines: Sequence[Line], say: Words) -> Sequence[Line]:
    """The rules know a stub by its English words, and a book may have replaced those."""
    for key, pattern in (("stub.code", r"(?<=[^\w\s] ){}(?=:|$| -->| \*/)"), ("stub.prose", r"(?<=\*){}(?=\.\*|: )")):
        english = own_texts()[key]
        if say(key) != english:
            stub = re.compile(pattern.format(re.escape(say(key))))
            lines = [(number, stub.sub(english, text)) for number, text in lines]
    return lines


def _find_marks(lines: Sequence[Line], language: str, asks: bool, ends_blank: bool) -> list[_Mark]:
    """`asks` if the page sets an exercise. `ends_blank` if no answer follows the last line."""
    texts = [text[:_MAX_LINE_LENGTH] for _, text in lines]
    if not labels.may_be_in("\n".join(texts)):
        return []
    prose = markers.find_prose(lines, language)
    texts = [_without_inline_code(text) if is_prose else text for text, is_prose in zip(texts, prose, strict=True)]
    marks = {mark.row: mark for mark in _find_other_syntax("\n".join(texts))}
    quoted = _rows_in_strings("\n".join(texts)) if language == "python" else set()
    for row, text in enumerate(texts):
        if row in marks or (row in quoted and not text.isupper()) or not labels.may_be_in(text):
            continue
        if prose[row]:
            tag = _TAG_IN_PROSE.search(text)
            if tag:
                marks[row] = _Mark(row, tag[0], LEAK)
        for part, place in _parts_of(text, prose[row], language):
            label = labels.read(part)
            if label and _is_mark(label, place, asks) and not _is_left_blank(label, texts[row + 1 :], ends_blank):
                is_certain = (label.has_edge or label.is_capitals) and not label.is_prompt
                marks.setdefault(row, _Mark(row, label.text, LEAK if is_certain else DOUBT))
    return sorted(marks.values())


def _rows_in_strings(code: str) -> set[int]:
    """A prompt for a language model often has a line such as `### Answer:`."""
    strings = re.finditer(r'''(?s)(?<==) *[fr]?("""|\'\'\').*?\1''', code)
    return {row for it in strings for row in range(code.count("\n", 0, it.start()), code.count("\n", 0, it.end()) + 1)}


def _find_other_syntax(text: str) -> Iterator[_Mark]:
    for match in _MARKER_IN_TEXT.finditer(text):
        yield _Mark(text.count("\n", 0, match.end()), match[0].strip(), LEAK)
    for match in (match for pattern in _NAMES for match in pattern.finditer(text)):
        if any(map(is_solution_name, re.findall(r"[\w-]+", match[1]))):
            yield _Mark(text.count("\n", 0, match.start()), " ".join(match[0].split()), LEAK)


def _parts_of(line: str, is_prose: bool, language: str) -> Iterator[tuple[str, Place]]:
    """Yield each part of a line that could be a label, with its place."""
    comment = _COMMENT.search(_STRING.sub(lambda match: " " * len(match[0]), line))
    if is_prose or (language == "text" and not comment):
        yield from ((each, "prose") for each in re.findall(r"<!--.*?(?:-->|$)", line))
        if not line.lstrip().startswith("|"):
            is_aside = re.match(r"\s*(#+ |([-*+]|\d+\.) (?!\*\*)|(?i:solution)s?\b(?!:$))", line)
            yield _DIRECTIVE.sub("", line), "aside" if is_aside else "prose"
    elif comment:
        follows_code = bool(line[: comment.start()].strip(" \t>"))
        first, *others = re.split(r"(?<=\w)\s+(?=#|//)", line[comment.start() :])
        yield first, "aside" if follows_code else "comment"
        yield from ((each, "aside") for each in others)
    else:
        yield line, "code"


def _is_mark(label: Label, place: Place, asks: bool) -> bool:
    if label.is_prompt:
        # The usual frame around an attendee's own code, which is a mark once it is filled in.
        return place == "comment" and label.words[0] in ("begin", "start")
    if place == "code":
        return label.is_capitals and label.has_edge and " " in label.text
    is_sentence = "is" in label.words or re.fullmatch(r"\W*[a-z].*\w\.", label.text)
    if is_sentence and "here" not in label.words:
        return False
    if label.is_capitals or label.has("begin") or label.is_for_staff:
        return True
    if place == "aside":
        return asks and not label.has_tail
    # `# Solution: x = inv(A) b` is how solvers are commented.
    is_remark = place == "comment" and label.has_tail and "solution" in label.words and "title" not in label.words
    return asks or not is_remark


def _is_left_blank(label: Label, below: Sequence[str], ends_blank: bool) -> bool:
    """Return whether nothing but a stub stands under a label, up to the next label or heading."""
    if label.has_tail or (not label.is_prompt and (label.is_capitals or label.has_edge)):
        return False

    def goes_on(line: str) -> bool:
        other = labels.read(line)
        return not line.startswith("## ") and not (other and other.has("end"))

    section = [line for line in takewhile(goes_on, below) if line.strip()]
    if label.is_prompt:
        section = [line for line in section if not line.lstrip().startswith(("#", "//"))]
    return all(map(_PLACEHOLDER.match, section)) and (bool(section) or ends_blank)


def _find_solution_keys(metadata: Mapping[str, Any]) -> Iterator[str]:
    for key, value in metadata.items():
        if key in ("name", "id", "label", "title", "caption", "alt") or value in (False, {}):
            continue
        if is_solution_name(key):
            yield key
        elif key == "nbgrader" and isinstance(value, dict):
            # These two stay on the attendee's stub.
            yield from _find_solution_keys({**value, "solution": False, "grade_id": False})
        elif isinstance(value, dict):
            yield from _find_solution_keys(value)
        else:
            values = value if isinstance(value, list) else [value]
            yield from (f"{key}: {each}" for each in values if isinstance(each, str) and is_solution_name(each))


def _without_inline_code(line: str) -> str:
    return line if re.fullmatch(r"\s*`[A-Z_ #]+`\s*", line) else _INLINE_CODE.sub("quoted", line)
