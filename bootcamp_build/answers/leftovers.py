"""Report what still looks like a solution marker or tag once the attendee's edition is made."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from bootcamp_build.answers import look_alikes, markers
from bootcamp_build.answers.look_alikes import Phrase, is_solution_name
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats import archives, languages
from bootcamp_build.formats.text import as_text
from bootcamp_build.model.book import Cell, Line

LEAK, DOUBT = "solution-leak", "doubtful-solution"
Place = Literal["comment", "trailing", "heading", "prose", "quoted", "code"]

_MARKER_FIX = "put the answer between the comments BEGIN SOLUTION and END SOLUTION, each on its own line"
_TAG_FIX = "give a lesson's cell the tag 'solution'"
_FILE_TAG_FIX = "list the file under lessons in lab.yml, or use BEGIN SOLUTION and END SOLUTION"
# Data may say anything, so only our own marker counts there.
_DATA_FILE = re.compile(r".*\.(jsonl?|csv|tsv|xml|svg|log|out|dat)", re.I)
_SOLVED_PATH = re.compile(r"(^|/)(solution|answer)s?/|[_-](solution|answer|soln|solved)s?\.\w+$", re.I)
_MAX_SOURCE_LINES = 50_000
_OUR_MARKER = re.compile(r"(?:[#!%]|//|/\*|<!--) ?BEGIN[ _]SOLUTION(?! +[A-Z])|^BEGIN SOLUTION$")

_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_COMMENT = re.compile(r"^\s*(?:[!%;*]|--|\(\*|\.\.\s|(?:[Cc]|REM|rem|dnl)\s(?!\s*=))|#|//|/\*|<!--|\s[!%]\s")
_INLINE_CODE = re.compile(r"(`+).+?\1|\[[^\]]*\]\([^)]*\)")
_BRACKETED = re.compile(r"(<|\[+|\{+%?|@|>>>|%%)\s*/?[a-z]", re.I)
_LONE_END = re.compile(r"\s*[^\w\s})]\W*(pragma )?end(region)?\W*", re.I)
_PLACEHOLDER = re.compile(r"\W*$|\s*(pass\b|#|//)|.*(\bNone\b|\.\.\.|TODO|FIXME|NotImplemented)")
_ASKS = re.compile(r"exercise|\bTODO\b|your turn|\btask\b|\?\s*$", re.I | re.M)
_ON_ONE_LINE = re.compile(
    r"(?:(?:begin|start)[ _-](?:solution|answer)|(?:solution|answer)[ _-](?:begin|start))\b"
    r"(?P<between>.*?)(?:\bend[ _-](?:solution|answer)|(?:solution|answer)[ _-]end)\b"
    r"|(?:<|\[\[?)solution[>\]]+(?P<inside>.*?)[<\[]/solution",
    re.I,
)
_CONNECTOR = re.compile(r"\W*(?:$|(?:and|or|to|with|until|up|then|comments?|mark\w*|lines?|opens|starts|is)\b)")
_IN_SENTENCES = re.compile(r"(?:BEGIN|START) (SOLUTION|ANSWER)\b(?P<between>.*?)(?:END|STOP) \1", re.S)
_NEAR_MISS = re.compile(
    r"(?:#|//) ?(?:SOLUTION *[(#]|(?i:solution no.?prompt))"
    r"|(?:#|//)\W*(?:BEGIN|START) (?!YOUR)\S+ (?:SOLUTION|ANSWER)\W*$"
    r"|# *ifndef +STUDENT(?:_VERSION)?$"
)
# The syntax of other tools. Each group holds names, of which one may be a solution's.
_CONSTRUCT = re.compile(
    r"^[\s>]*(?:`{3,}|~{3,}|:{3,})\s*(?P<fence>\{[^}\n]*\}|.*)|^\s*\.\. (?P<directive>[\w-]+)::"
    r"|^\s*(?:!!!|\?\?\?\+?) (?P<note>\w+)|\\begin\{(?P<latex>\w+)\}"
    r"|\{[%{]<? *(?:if |block )?(?P<liquid>\w+) *>?[%}]\}$"
    r"|<\w+ [^<>\n]*\bclass=(?P<html>\"[^\"]*\"|'[^']*')|^\s*:class:(?P<class> [^`]*$)"
    r"|^\s*#\|\s*(?P<quarto>[\w-]+): *true|^\s*# ?%%(?P<percent>[^=]*)$"
    r"|^\s*(?:# *if(?:n?def)?|ifn?def) +!?(?:defined\W*)?(?:(?:WITH|SHOW|USE)_)?(?P<macro>\w+)[\W\d]*$"
    r"|\\if(?P<tex>[a-z]+)|<\w+ data-(?P<data>[\w-]+)"
    r"|^\s*if +(?:not )?(?:(?:WITH|SHOW|USE)_)?(?P<flag>SOLUTIONS?) *:"
)
_TAGS = re.compile(
    r"""^[ \t>]*(?P<lead>:|(?:#|//|%|\+\+\+|<!--|```).*?|)\btags?["']?[ \t]*[:=](?P<tags>(?:\s*\n\s*- .*)+|.*)"""
    r"""|^[ \t]*(?::|#|\+\+\+|<!--|)(?:.*nbgrader)\W*(?:.*\n){0,8}?.*\b(?P<graded>solution)"?: *true""",
    re.I | re.M,
)


@dataclass(frozen=True)
class _Suspect:
    """A line that names a solution. `text` is the comment, if it has one, and `place` says where that stands.

    A `comment` fills its line, and a `trailing` one follows code. `quoted` text is in a string, a fence or settings.
    """

    index: int
    text: str
    phrase: Phrase
    place: Place

    @property
    def is_sentence(self) -> bool:
        """Whether it is ordinary prose, such as the wrapped line "end of the solution." """
        text, words = self.text.strip(), set(self.phrase.words)
        if self.phrase.words[:2] == ("answer", "the"):
            return True
        if self.place == "comment":
            return not self.phrase.edge and bool(words & {"no", "is"} or re.match(r"[a-z].*[.=(]", text))
        is_plain = self.place == "prose" and re.fullmatch(r"[\w ,]*[a-z][\w ,]*[.:]?", text)
        return bool(is_plain and words & {"the", "is", "a", "our", "to"})


def in_cells(cells: Sequence[Cell]) -> Iterator[Diagnostic]:
    cells = [cell for cell in cells if not cell.is_verbatim]
    kinds = [languages.of_cell(cell.text) if cell.kind == "code" else "markdown" for cell in cells]
    suspects = [list(_find_suspects(cell.lines, language)) for cell, language in zip(cells, kinds, strict=True)]
    edges = _collect_edges([each for found in suspects for each in found], [cell.lines for cell in cells])
    asks = any(_ASKS.search(cell.text) for cell in cells if cell.kind == "markdown")
    for cell, language, found in zip(cells, kinds, suspects, strict=True):
        tags = [tag for tag in cell.tags if any(map(is_solution_name, (tag, *tag.split())))]
        for name in [*tags, *_find_solution_keys({**cell.metadata, "tags": False})]:
            what = f"the tag '{name}'" if name in cell.tags else f"the cell metadata '{name}'"
            yield cell.finding(f"{what} looks like a solution's, but hides nothing", _TAG_FIX, LEAK)
        for index, rule in _judge(cell.lines, language, found, edges, asks).items():
            yield cell.finding(_describe(cell.lines[index][1], rule), _MARKER_FIX, rule, index)
        for index in _find_tag_lines(cell.lines, language):
            fix = "put :tags: [solution] on the line below ```{code-cell}"
            yield cell.finding(_describe(cell.lines[index][1], LEAK), fix, LEAK, index)


def in_file(file: str, lines: Sequence[Line], language: str, was_marked: bool = False) -> Iterator[Diagnostic]:
    if _DATA_FILE.fullmatch(file) or len(lines) > _MAX_SOURCE_LINES:
        for number, text in lines:
            if "SOLUTION" in text and (marker := _OUR_MARKER.search(text)):
                yield Diagnostic(file, number, _describe(marker[0], LEAK), _MARKER_FIX, LEAK)
        return
    if not was_marked and language != "text" and _SOLVED_PATH.search(file.split("/", 2)[-1]):
        yield Diagnostic(file, 1, "this file is named like a solution, and attendees will get it", _MARKER_FIX, DOUBT)
    suspects = list(_find_suspects(lines, language))
    for index, rule in _judge(lines, language, suspects, _collect_edges(suspects, [lines]), asks=False).items():
        yield Diagnostic(file, lines[index][0], _describe(lines[index][1], rule), _MARKER_FIX, rule)
    for index in _find_tag_lines(lines, language):
        problem = "this file is shipped as it is, so its solution tag hides nothing"
        yield Diagnostic(file, lines[index][0], problem, _FILE_TAG_FIX, LEAK)


def in_binary(file: str, data: bytes) -> Iterator[Diagnostic]:
    """Find our marker in an archive, or in a file that cannot be edited as text."""
    for name, content in archives.unpack(file, data, archives.SHIPPED_BYTES):
        # Without its NULs, text in any wide encoding is ASCII.
        head = (content or b"")[: archives.SHIPPED_BYTES]
        if _OUR_MARKER.search(as_text(head) or head.replace(b"\0", b"").decode("latin-1")):
            problem = f"{'this file' if name == file else name} holds a solution, which cannot be taken out of it"
            yield Diagnostic(file, 1, problem, "ship the source as a plain UTF-8 file", LEAK)


def in_template_comments(file: str, lines: Sequence[Line]) -> Iterator[Diagnostic]:
    """Find markers in `@{# #}`, which are gone before solutions are stripped."""
    for number, text in lines:
        for comment in re.findall(r"@\{#(.*?)#\}", text):
            if (phrase := look_alikes.read_phrase(comment)) and phrase.edge and phrase.has("noun"):
                yield Diagnostic(file, number, "a template's comment cannot mark a solution", _MARKER_FIX, LEAK)


def _find_suspects(lines: Sequence[Line], language: str) -> Iterator[_Suspect]:
    quotes = 0
    if not _may_hint(lines):
        return
    for index, is_prose in enumerate(markers.find_prose(lines, language)):
        line, in_string = look_alikes.normalize(lines[index][1]), quotes % 2 == 1
        quotes += line.count('"""') + line.count("'''") if language == "python" else 0
        if not look_alikes.HINT.search(line):
            continue
        parts: list[tuple[str, Place]]
        if is_prose:
            line = _without_inline_code(line)
            parts = [(each, "comment") for each in re.findall(r"<!--(.*?)(?:-->|$)", line)]
            parts.append((line, "heading" if re.match(r"\s*#+ ", line) else "prose"))
        elif comment := _COMMENT.search(_STRING.sub(lambda match: " " * len(match[0]), line)):
            place: Place = "trailing" if line[: comment.start()].strip(" \t>") else "comment"
            parts = [(line[comment.end() - (comment[0] == "%") :], place)]
            parts += [(each, "trailing") for each in re.split(r"#|//", parts[0][0])[1:] if each.strip()]
        else:
            is_text = in_string or language in ("markdown", "toml", "yaml")
            parts = [(line, "quoted" if is_text else "prose" if language == "text" else "code")]
        for text, place in parts:
            if phrase := look_alikes.read_phrase(text):
                yield _Suspect(index, text, phrase, place)
                break


def _may_hint(lines: Sequence[Line]) -> bool:
    """Most texts have none of the words, and need not be parsed."""
    return _has_hint("\n".join(text for _, text in lines))


@lru_cache(maxsize=256)
def _has_hint(text: str) -> bool:
    return bool(look_alikes.HINT.search(look_alikes.normalize(text)))


def _collect_edges(suspects: Sequence[_Suspect], texts: Sequence[Sequence[Line]]) -> set[str]:
    """Return the edges that a page has. A lone `Solution` comment may open a region, and a lone `end` close it."""
    named = [each for each in suspects if each.place not in ("code", "quoted") and each.phrase.has("noun")]
    edges: set[str] = {each.phrase.edge for each in named if not each.is_sentence or "here" in each.phrase.words}
    bare = (each for each in named if not each.phrase.has_tail and not each.is_sentence)
    comments = {each.phrase.edge for each in bare if each.place == "comment"}
    if named and any(_LONE_END.fullmatch(text[:200]) for lines in texts for _, text in lines):
        edges, comments = edges | {"end"}, comments | {"end"}
    return edges | {"begin"} if {"", "end"} <= comments else edges


def _judge(
    lines: Sequence[Line], language: str, suspects: Sequence[_Suspect], edges: set[str], asks: bool
) -> dict[int, str]:
    """Map the index of each line that is to be reported to its rule. `asks` if the page sets a question."""
    if not suspects and not _may_hint(lines):
        return {}
    rules = {each.index: rule for each in suspects if (rule := _grade(each, lines, edges, asks))}
    for index, is_prose in enumerate(markers.find_prose(lines, language)):
        if look_alikes.HINT.search(line := lines[index][1][:2000]):
            line = _without_inline_code(line) if is_prose else line
            if _has_inline_markers(line, is_prose) or _is_other_syntax(line) or _NEAR_MISS.search(line):
                rules[index] = LEAK
    text = "\n".join(_without_inline_code(line) for _, line in lines) if language == "markdown" else ""
    for pair in _IN_SENTENCES.finditer(text):
        if not _CONNECTOR.match(pair["between"] + " text"):
            rules[text.count("\n", 0, pair.start())] = LEAK
    return rules


def _grade(suspect: _Suspect, lines: Sequence[Line], edges: set[str], asks: bool) -> str:
    """Return the rule that a suspect breaks, or "" if it is ordinary text."""
    phrase, place, text = suspect.phrase, suspect.place, suspect.text.strip()
    if "your" in phrase.words or not (phrase.has("noun") or phrase.has("private")):
        # The usual frame for an attendee's own code, unless it has been filled in.
        below = (
            line for _, line in lines[suspect.index + 1 :] if not _PLACEHOLDER.match(line) or "end" in line.lower()
        )
        is_filled = phrase.edge == "begin" and place == "comment" and not _PLACEHOLDER.match(next(below, ""))
        return "" if not is_filled else LEAK if phrase.has("noun") else DOUBT
    if place in ("code", "quoted"):
        is_words = phrase.is_capitals and phrase.edge and re.search(r"[A-Z] [A-Z]", text) and not phrase.has_tail
        is_tag = place == "code" and re.fullmatch(r"</?\w+>|\[+/\w+\]+|[A-Z]+_(START|BEGIN)|(START|BEGIN)_[A-Z]+", text)
        return LEAK if phrase.has("noun") and (is_words or is_tag) else ""
    if not phrase.has("noun"):
        is_hidden = phrase.edge and (phrase.is_capitals or {"tests", "scheme"} & set(phrase.words))
        is_for_staff = place == "comment" and len(phrase.words) > 1 and not phrase.has_tail and is_solution_name(text)
        if is_hidden or (is_for_staff and phrase.is_capitals):
            return LEAK
        return DOUBT if is_for_staff or text == "HIDDEN" or (phrase.edge == "begin" and "hidden" in text) else ""
    is_paired = {"begin", "end"} <= edges
    if phrase.is_capitals and (is_paired or not phrase.has_tail or ":" in text):
        # Old Fortran and the headings of a table may be all capitals.
        return DOUBT if not phrase.edge and re.match(r"C |\s*\|", lines[suspect.index][1]) else LEAK
    if not phrase.has_tail and _BRACKETED.match(text.lstrip("#/ ")) and not look_alikes.HTML_STYLE.match(text):
        return LEAK if place != "prose" or not re.fullmatch(r"\[\w+\]", text) else DOUBT
    is_html = bool(re.fullmatch(r"\s*<!--.*-->\s*", lines[suspect.index][1]))
    is_blank = all(_PLACEHOLDER.match(line) for _, line in lines[suspect.index + 1 :])
    if place == "comment" and is_blank and not (is_paired or is_html):
        return ""
    if suspect.is_sentence:
        return LEAK if is_paired and "here" in phrase.words else ""
    if phrase.edge:
        if is_paired or (place == "comment" and phrase.has("pointer")):
            return LEAK
        return "" if phrase.has_tail or (place, phrase.edge) == ("heading", "end") else DOUBT
    if place == "comment" and not phrase.has_tail:
        heads_answer = (suspect.index == 0 and asks) or {"exercise", "question", "task"} & set(phrase.words)
        return LEAK if is_paired or heads_answer or is_html else DOUBT
    if is_html and re.match(r"\w+:", text):
        return DOUBT
    if place == "trailing":
        return DOUBT if text == "Solution" or (asks and not phrase.has_tail) else ""
    if place == "prose" and re.fullmatch(r"([=~-]{2,}).*\1", text):
        return LEAK
    is_label = place == "prose" and re.match(r"[>\s]*(\*\*|__|<)|Answer:", text)
    return DOUBT if is_label or (place == "heading" and asks and not phrase.has_tail) else ""


def _has_inline_markers(line: str, is_prose: bool) -> bool:
    if pair := _ON_ONE_LINE.search(line):
        is_code = not is_prose and pair["between"] is not None and not re.search(r"(BEGIN|START) ", pair[0])
        is_set_off = pair[0][:5].isupper() or re.search(r"[^\w\s,.]\s*$|[<\[]$", line[: pair.start()])
        between = pair["between"] or pair["inside"] or ""
        is_quoted_tag = not is_prose and pair["inside"] is not None and re.search(r"[\"']", line[: pair.start()])
        return bool((is_set_off or pair["inside"]) and not (is_code or is_quoted_tag or _CONNECTOR.match(between)))
    return False


def _is_other_syntax(line: str) -> bool:
    if not (match := _CONSTRUCT.search(line)):
        return False
    names = match[match.lastgroup or 0]
    if match.lastgroup == "percent":
        return is_solution_name(names)
    # The title after a directive's name is prose.
    return any(map(is_solution_name, re.findall(r"(?<![\w-])[\w-]+(?![\w-]|=F|\.\w)", names)))


def _find_tag_lines(lines: Sequence[Line], language: str) -> Iterator[int]:
    """Yield the index of each line that gives a cell a solution tag, where no cell is read."""
    text = "\n".join(line[:2000] for _, line in lines)
    for match in _TAGS.finditer(text if re.search("(?i)tag|nbgrader", text) else ""):
        is_code = match["lead"] == "" and (language not in ("markdown", "python") or "=" in match[0])
        if not is_code and any(map(is_solution_name, re.findall(r"[\w-]+", match["graded"] or match["tags"]))):
            yield text.count("\n", 0, match.start())


def _find_solution_keys(metadata: Mapping[str, Any]) -> Iterator[str]:
    for key, value in metadata.items():
        if key in ("name", "id", "label", "title", "caption", "alt") or value in (False, {}):
            continue
        if isinstance(value, dict) and not is_solution_name(key):
            if key != "nbgrader":
                yield from _find_solution_keys(value)
        elif is_solution_name(key):
            yield key
        else:
            values = value if isinstance(value, list) else [value]
            yield from (f"{key}: {each}" for each in values if isinstance(each, str) and is_solution_name(each))


def _without_inline_code(line: str) -> str:
    return line if re.fullmatch(r"\s*`[A-Z_ #]+`\s*|`{3}.*", line) else _INLINE_CODE.sub("quoted", line)


def _describe(line: str, rule: str) -> str:
    shown = ascii(line.strip()[:60])
    if rule == DOUBT:
        return f"{shown} may mark an answer, which attendees will see"
    return f"{shown} looks like a solution marker, but hides nothing"
