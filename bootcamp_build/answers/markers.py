"""Read the solution markers whose meaning is certain: ours, nbgrader's and Otter's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bootcamp_build.model.cells import Line

_COMMENT = r"<!--|/\*|//|--|[#!%;]"
_PLAIN = re.compile(
    rf"(?P<indent>[ \t\xa0]*)(?P<comment>{_COMMENT}|C(?= ))[#/!*%;= \t\xa0-]*(?P<edge>BEGIN|END)[ \xa0_-]+SOLUTION"
    r"(?:(?:[ \t\xa0]*:|(?-i:(?<=SOLUTION))[ \t\xa0])(?P<task>.*?))?[#=*/ \t\xa0-]*>?",
    re.I,
)
_DECORATION = r"[^\w`'\",.|]"
_EDGE = "BEGIN|START|END|STOP"
_NOUN = "SOLUTION|ANSWER|HIDDEN[ _]TEST|MARK(?:ING)?[ _]SCHEME"
# Capitals or brackets set these apart from a solver's own comments.
_VARIANTS = [
    re.compile(rf"(?:{_DECORATION}|_)*{form}(?:\s*:(?P<task>.*?))?(?:{_DECORATION}|_)*")
    for form in (
        rf"(?P<edge>{_EDGE})[\s_-]+(?:OF\s)?(?P<noun>{_NOUN})S?",
        rf"(?P<noun>{_NOUN})S?[\s_-]+(?P<edge>{_EDGE})S?",
        r"(?:<|\[\[)(?P<edge>/?)(?P<noun>(?i:solution))(?:>|\]\])",
    )
]
_CODE_PREFIX = re.compile(rf"(?P<indent>\s*)(?P<comment>{_COMMENT})")
_PROSE_PREFIX = re.compile(r"(?P<indent>(?:\s*>(?!>>))*\s*(?:(?:[-*+]|\d+[.)])\s+)?)(?P<comment>)")
_FENCE = re.compile(r"[\s>]*(`{3,}(?=[^`]*$)|~{3,})(.*)")

# Text without any of these holds no marker.
HINT = re.compile(r"(?i:solution)|ANSWER|HIDDEN|SCHEME|PROMPT")
SOLVED_LINE = re.compile(r"(?P<code>\s*[^\s#/].*?)(?P<comment>#|//)#*\s?SOLUTION(?P<no_prompt> NO PROMPT)?\s*")
PROMPT_QUOTE = re.compile(r"""\s*(?:"{3}|'{3});?\s*# ?(?:BEGIN|END) PROMPT\s*""")


@dataclass(frozen=True)
class Marker:
    """One end of a region. `noun` is SOLUTION, ANSWER, HIDDEN or MARK. `is_plain` is the documented form."""

    opens: bool
    noun: str
    indent: str
    comment: str
    task: str
    is_plain: bool

    @property
    def is_answer(self) -> bool:
        return self.noun in ("SOLUTION", "ANSWER")


def parse(line: str, is_prose: bool) -> Marker | None:
    """Return the marker that fills this line. In code, it must be a comment."""
    if not HINT.search(line):
        return None
    plain = _PLAIN.fullmatch(line)
    if plain:
        task = (plain["task"] or "").strip()
        return Marker(plain["edge"].upper() == "BEGIN", "SOLUTION", plain["indent"], plain["comment"], task, True)
    prefix = (_PROSE_PREFIX if is_prose else _CODE_PREFIX).match(line)
    if not prefix:
        return None
    for form in _VARIANTS:
        match = form.fullmatch(line, prefix.end())
        if match:
            noun = re.split("[ _]|ING", match["noun"].upper())[0]
            opens = match["edge"] in ("BEGIN", "START", "")
            task = (match["task"] or "").strip()
            return Marker(opens, noun, prefix["indent"], prefix["comment"], task, False)
    return None


def marks_answer(line: str, is_prose: bool) -> bool:
    """Return whether the line marks an answer, and not a hidden test or a mark scheme."""
    marker = parse(line, is_prose)
    return marker.is_answer if marker else not is_prose and bool(SOLVED_LINE.fullmatch(line))


def find_prose(lines: Sequence[Line], language: str) -> list[bool]:
    """Return, for each line, whether it is Markdown outside a fenced block."""
    if language != "markdown":
        return [False] * len(lines)
    flags = []
    opened = ""
    for _, text in lines:
        flags.append(not opened)
        fence = _FENCE.match(text)
        if fence:
            closes = opened and fence[1].startswith(opened) and not fence[2].strip()
            opened = "" if closes else opened or fence[1]
    return flags


def is_ignored(lines: Sequence[Line], index: int) -> bool:
    """Return whether the line above says that this one is no marker."""
    return index > 0 and bool(re.search(r"bootcamp: *ignore .*solution-leak", lines[index - 1][1]))
