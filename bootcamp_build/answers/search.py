"""Search what a run printed or wrote for the lines of a book's answers, and hide them in a traceback."""

import html
import re
from collections.abc import Iterator
from functools import cached_property

from bootcamp_build.answers.telling_lines import LineSearch, is_comment, squeeze, telling_lines
from bootcamp_build.diagnostics import without_colour
from bootcamp_build.formats import archives, languages
from bootcamp_build.formats.text import as_text
from bootcamp_build.model.book import Book
from bootcamp_build.model.cells import Edition, Solution

HIDDEN_LINE = "[a line of the answer]"

_MARKER = re.compile(
    r"^[\s\d:>'\"-]*(?:#|//|!|/\*|<!--)[#/!* ]*(?:BEGIN|END)[ _](?:SOLUTION|ANSWER|HIDDEN TESTS|MARK SCHEME)"
    r"|[^\s#] +(?:#|//) ?SOLUTION(?: NO PROMPT)?['\",]*$",
    re.M,
)
# What IPython, pytest and compilers put before a line of source: an arrow, its number, a bar.
_GUTTER = re.compile(r"\s*(?:-*>|E\b|\|)?\s*(?:\d+(?: *\||\s))?\s*")


class AnswerSearch:
    """A line is searched for only if attendees do not have it anyway."""

    def __init__(self, book: Book) -> None:
        self._book = book
        self._reported: set[str] = set()

    def __bool__(self) -> bool:
        """Whether the book has any answer."""
        return any(lab.solutions or len(lab.files["solutions"]) > len(lab.files["attendee"]) for lab in self._book.labs)

    def find(self, text: str) -> list[Solution]:
        """Return the answers of which the text, or the HTML, shows a telling line."""
        return [self._owners[line] for line in self._private_lines_in(text) if line not in self._reported]

    def report(self, text: str) -> Solution | None:
        """Like `find`, for a caller that reports the leak. The author may allow it, so `find` then passes over it."""
        lines = self._private_lines_in(text)
        self._reported.update(lines)
        return self._owners[lines[0]] if lines else None

    def has_marker(self, text: str) -> bool:
        """Return whether the text shows a marker, and so an answer that may be too short to tell."""
        if not self or not re.search("SOLUTION|ANSWER|HIDDEN|SCHEME", text):
            return False
        return bool(_MARKER.search(text.replace("\\n", "\n")))

    def is_solved_file(self, data: bytes) -> bool:
        return data in self._solved_files

    def hide(self, traceback: str) -> str:
        """Replace each line of an answer, however short, and each telling line that a longer one quotes."""
        if not self or not traceback:
            return traceback
        text = "\n".join(map(self._hide_line, traceback.split("\n")))
        found = self._private_lines_in(without_colour(text))
        for line in sorted(found, key=len, reverse=True):
            letters = (re.escape(each) for each in line if each not in " \t\\")
            text = re.sub(r"[\s\\]*".join(letters), HIDDEN_LINE, without_colour(text))
        return text

    def _hide_line(self, line: str) -> str:
        plain = without_colour(line)
        gutter = _GUTTER.match(plain)
        for start in (gutter.end() if gutter else 0, 0):
            if _as_run(plain[start:]) in self._solved_lines:
                return plain[:start] + HIDDEN_LINE
        # Our own messages quote a command that failed.
        return re.sub(r"`([^`]+)`", lambda it: HIDDEN_LINE if _as_run(it[1]) in self._solved_lines else it[0], line)

    def _private_lines_in(self, text: str) -> list[str]:
        if "</" in text and self._owners:
            text += "\n" + html.unescape(re.sub(r"<[^<>]*>", "", text))
        return [line for line in self._search.found_in(text) if squeeze(line) not in self._public_text]

    @cached_property
    def _owners(self) -> dict[str, Solution]:
        """Map each telling line to its answer. Of a withheld file, the comments may be a licence, and do not count."""
        owners: dict[str, Solution] = {}
        for lab in self._book.labs:
            for name in lab.files["solutions"].keys() - lab.files["attendee"].keys():
                if languages.is_code(name):
                    lines = (as_text(lab.files["solutions"][name]) or "").split("\n")
                    whole = Solution(f"labs/{lab.id}/{name}", tuple(enumerate(lines, 1)))
                    owners |= {line: whole for line in telling_lines(whole) if not is_comment(line)}
        for each in self._book.solutions:
            # Lines that are too short to tell may tell together.
            whole_text = " ".join(text for _, text in each.lines)
            if not telling_lines(each) and telling_lines(Solution(each.file, ((1, whole_text),))):
                owners[whole_text] = each
        return owners | {line.lstrip("!%"): each for each in self._book.solutions for line in telling_lines(each)}

    @cached_property
    def _search(self) -> LineSearch:
        return LineSearch(self._owners)

    @cached_property
    def _public_text(self) -> bytes:
        return b"\n".join(map(squeeze, texts_of(self._book, "attendee")))

    @cached_property
    def _solved_lines(self) -> set[str]:
        """The lines that only the solutions edition has, hidden tests among them."""
        solved, given = (
            {_as_run(line) for text in texts_of(self._book, edition) for line in text.split("\n")}
            for edition in ("solutions", "attendee")
        )
        return {line for line in solved - given if re.search(r"\w", line)}

    @cached_property
    def _solved_files(self) -> set[bytes]:
        solved = {data for lab in self._book.labs for data in lab.files["solutions"].values()}
        given = {data for lab in self._book.labs for data in lab.files["attendee"].values()}
        return solved - given - {b""}


def texts_of(book: Book, edition: Edition) -> Iterator[str]:
    """Yield the text of each cell and each shipped file, those in archives too."""
    for lab in book.labs:
        yield from (cell.text for cell in lab.intro[edition])
        yield from (cell.text for lesson in lab.lessons for cell in lesson.cells[edition])
        for data in lab.files[edition].values():
            yield from filter(None, map(as_text, archives.readable_parts(data)))


def _as_run(line: str) -> str:
    """Return a line of source without its indent, and a shell command without IPython's prefix."""
    return line.strip().lstrip("!")
