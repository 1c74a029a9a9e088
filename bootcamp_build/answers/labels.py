"""Recognise a label: a few words that name an answer and say nothing else, such as `Start of solution`."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from bootcamp_build.formats.text import folded

_VOCABULARY = {
    "answer": "solution solutions answer answers sol soln solns ans solved lösung musterlösung antwort réponse corrigé "
    "solución solucion respuesta solução resposta soluzione risposta oplossing решение ответ 答案 解答 정답",
    "private": "instructor instructors teacher teachers staff hidden hide remove strip scheme rubric private",
    "begin": "begin begins beginning start starts below follows début debut anfang beginn inicio início inizio "
    "начало 开始",
    "end": "end ends stop stops above endregion fin ende fine fim конец 结束",
    "filler": "of the for to a b c x de la der del my your our model sample reference suggested example official key "
    "code cell block section region part exercise ex question q task problem test tests mark marking only here no "
    "prompt pragma title student students version note notes is if ifdef ifndef defined with show tags 参考 "
    "click double reveal see view expand one possible correct",
}
_KIND = {word: kind for kind, words in _VOCABULARY.items() for word in words.split()}
_OFTEN_MISSPELT = ("solution", "answer", "begin", "start", "end", "hidden")
# One private word alone, as in "teacher model", says nothing.
_FOR_STAFF = re.compile(
    r"(instructor|teacher|staff)s? (only|note|version)|for (the )?(instructor|teacher|staff)"
    r"|hidden test|mark(ing)? scheme|(hide|remove|strip).* student|^to remove$"
)
_HTML_STYLE = re.compile(r"</?(b|i|u|em|strong|p|br|hr|h\d|div|span|font|center|mark|details|summary)\b[^<>]*>", re.I)
_TAIL = re.compile(r"(?<=\w)\W*?(:|\uff1a|\s[({]|\s[-\u2013\u2014]\s|[,;])")
# Code that is commented out, as in `# sol = a + b`.
_ASSIGNMENT = re.compile(r"\w ?= ?[^=\s]")
_JOINED_WORDS = re.compile(
    r"(?<=[a-z])(?=[A-Z][a-z])|(?i:(?<=begin)|(?<=start)|(?<=end)|(?<=\\if))(?i:(?=sol|ans))|(?=答案|开始|结束)"
)

_HINT = re.compile(
    r"sol|sou?lu?t|slou|a[nw][sw][wse]|\bans\b|hid|scheme|rubric|instructor|teacher|st(aff|rip)|remove|private|your"
    r"|code here|lösung|antwort|r[ée]s?p[ou]|corrigé|risposta|oplossing|решение|ответ|答|정답"
)


@dataclass(frozen=True)
class Label:
    """`text` is the label as it was typed. With `has_tail`, a colon or the like and other text follow it."""

    text: str
    words: tuple[str, ...]
    has_tail: bool

    def has(self, kind: str) -> bool:
        return any(_kind_of(word) == kind for word in self.words)

    @property
    def has_edge(self) -> bool:
        return self.has("begin") or self.has("end")

    @property
    def is_capitals(self) -> bool:
        return re.sub(r"^\W*(title|if\w*)\b", "", self.text).isupper()

    @property
    def is_prompt(self) -> bool:
        """Whether it asks for the attendee's own work, as `YOUR CODE HERE` and `Answer the question` do."""
        return "your" in self.words or {"code", "here"} <= set(self.words) or self.words[:2] == ("answer", "the")

    @property
    def is_for_staff(self) -> bool:
        is_region = self.has("private") and self.has_edge and (self.is_capitals or "hidden" in self.words)
        return is_region or bool(_FOR_STAFF.search(" ".join(self.words))) or self.text.strip("# ") == "HIDDEN"


def may_be_in(text: str) -> bool:
    """A quick test, which every text with a label passes."""
    return bool(_HINT.search(folded(text)))


def read(text: str) -> Label | None:
    """Read a comment or a line of prose, whatever its decoration and with small typing errors forgiven."""
    text = _HTML_STYLE.sub(" ", text[:300])
    tail = _TAIL.search(text)
    for head in (text, text[: tail.start()]) if tail else (text,):
        label = Label(head.strip(), _words_of(head), bool(re.search(r"\w", text[len(head) :])))
        if not all(map(_kind_of, label.words)) or label.words[:1] == ("no",) or _ASSIGNMENT.search(head):
            continue
        if label.has("answer") or label.is_for_staff or label.is_prompt:
            return label
    return None


def is_solution_name(name: str) -> bool:
    """Return whether a tag, a class or a key of metadata is like `sol`, `model-answer` or `instructor-only`."""
    label = Label(name, _words_of(name), has_tail=False)
    if not all(map(_kind_of, label.words)) or label.is_prompt or label.words[:1] in (("no",), ("student",)):
        return False
    is_staff_word = bool(re.fullmatch(r"(?i)instructors?|teachers?|staff|rubric|private", name))
    return label.has("answer") or label.is_for_staff or is_staff_word


def is_marker_comment(comment: str) -> bool:
    """Return whether a comment marks the text around it, and is not a note that stands by itself."""
    label = read(comment)
    return bool(label and (label.has_edge or not label.has_tail))


def _words_of(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W\d_]+", _JOINED_WORDS.sub(" ", text).lower()))


@lru_cache(maxsize=4096)
def _kind_of(word: str) -> str:
    if word in _KIND:
        return _KIND[word]
    for known in _OFTEN_MISSPELT:
        is_near = len(known) > 3 and word[0] == known[0] and abs(len(word) - len(known)) <= 1
        if sorted(word) == sorted(known) or (is_near and SequenceMatcher(None, word, known).ratio() >= 0.83):
            return _KIND[known]
    return ""
