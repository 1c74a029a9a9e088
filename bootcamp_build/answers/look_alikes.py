"""Tell whether a line or a name looks like a solution marker, however it is worded, spelt or decorated."""

import html
import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Literal

Edge = Literal["begin", "end", ""]

_VOCABULARY = {
    "noun": "solution solutions answer answers sol soln solns ans solved",
    "private": "instructor instructors teacher teachers staff hidden hide remove strip scheme rubric",
    "begin": "begin begins beginning start starts open on",
    "end": "end ends stop stops finish close off done",
    "pointer": "here below above follows",
    "filler": "of the for to a b c my your our model sample reference suggested example official key code cell block "
    "section region part exercise ex question q task problem test tests mark marking only no prompt "
    "nbgrader otter assign true full is first pragma endregion title student students version note notes",
}
_KIND = {word: kind for kind, words in _VOCABULARY.items() for word in words.split()}
_OFTEN_MISSPELT = ("solution", "answer", "begin", "start", "end", "hidden")
HTML_STYLE = re.compile(r"</?(?:b|i|u|em|strong|p|br|hr|h\d|div|span|font|center|mark|details|summary)\b[^<>]*>", re.I)
_HEAD_END = re.compile(r"(?<=\w)\W*?(?::(?!\s*(?:begin|start|end|stop)\W*$)|\s\(|\s[-\u2013\u2014]\s|[,;])", re.I)
_CAPITALS = re.compile(r"[\W_]*(?:[A-Z]+[\W_]+){2,}(?=[a-z])")

# Text without any of these holds no look-alike.
HINT = re.compile(
    r"sol|sou?lu?t|slou|a[nw][sw][wse]|\bans\b|hid|scheme|rubric|"
    r"instructor|teacher|st(aff|udent|rip)|remove|your|code here",
    re.I,
)


@dataclass(frozen=True)
class Phrase:
    """The words of a line that names a solution and little else. `has_tail` if other text follows them."""

    words: tuple[str, ...]
    edge: Edge
    is_capitals: bool
    has_tail: bool

    def has(self, kind: str) -> bool:
        return any(_classify(word) == kind for word in self.words)


def normalize(text: str) -> str:
    """Undo HTML entities and full-width letters, and drop invisible characters."""
    if (text := html.unescape(text)).isascii():
        return text
    return "".join(each for each in unicodedata.normalize("NFKC", text) if unicodedata.category(each) != "Cf")


def read_phrase(text: str) -> Phrase | None:
    """Read a line such as `**Start of solution**` or `SOLUTOIN_END: part 2`."""
    text = HTML_STYLE.sub(" ", text[:300]).replace("\\n", " ")
    cuts = (_HEAD_END.search(text), _CAPITALS.match(text))
    for head in (text, *(text[: cut.end()] for cut in cuts if cut)):
        words = _split_words(head)
        kinds = set(map(_classify, words))
        if "" in kinds or not (kinds & {"noun", "private"} or {"code", "here"} <= set(words) or "your" in words):
            continue
        closes = "end" in kinds or "endregion" in words or "above" in words or re.search(r"[<\[{\s]/\w", head)
        edge: Edge = "end" if closes else "begin" if "begin" in kinds or "below" in words else ""
        return Phrase(
            words, edge, head.isupper(), bool(re.search(r"\w", text[len(head) :]) or re.search(r": *\d", head))
        )
    return None


def is_solution_name(name: str) -> bool:
    """Return whether a tag, class or metadata key is like `sol`, `model-answer` or `instructor-only`."""
    words = _split_words(normalize(name))
    if "" in map(_classify, words) or "no" in words or "your" in words or "student" in words[:1]:
        return False
    is_for_staff = re.search(
        r"instructor|teacher|staff|rubric|scheme|hidden test|(hide|remove).* stud", " ".join(words)
    )
    return bool(is_for_staff and "model" not in words) or "noun" in map(_classify, words)


def is_marker_comment(comment: str) -> bool:
    """Return whether a comment marks the text around it, and is not a note that stands by itself."""
    phrase = read_phrase(normalize(comment))
    return bool(phrase and (phrase.edge or not phrase.has_tail))


def _split_words(text: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?i:(?<=begin)|(?<=start)|(?<=end))(?i:(?=sol|ans))", " ", text)
    return tuple(re.findall(r"[^\W\d_]+", spaced.lower()))


@lru_cache(maxsize=4096)
def _classify(word: str) -> str:
    if word in _KIND:
        return _KIND[word]
    for known in _OFTEN_MISSPELT:
        is_near = len(known) > 3 and word[0] == known[0] and abs(len(word) - len(known)) <= 1
        if sorted(word) == sorted(known) or (is_near and SequenceMatcher(None, word, known).ratio() >= 0.83):
            return _KIND[known]
    return ""
