"""Find a copy of an answer in a lesson or a file that attendees get."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from bootcamp_build.answers import ECHO, LEAK
from bootcamp_build.answers.notes import slide_type
from bootcamp_build.answers.search import AnswerSearch
from bootcamp_build.answers.telling_lines import LineSearch, is_comment, squeeze, telling_lines
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats import archives, languages
from bootcamp_build.formats.text import as_text
from bootcamp_build.model.book import Book
from bootcamp_build.model.cells import RECORDED_CELL, Cell, Solution
from bootcamp_build.model.pages import Workspace

# One line shorter than this may well stand in another code cell by chance.
_IDIOM_CHARACTERS = 36
# One line that calls a well-known library is much the same whoever writes it.
_LIBRARY_CALL = re.compile(
    r"\b(?:(?:torch|nn|F|dist|np|cp|tl|tf|jax|jnp|cuda|nvtx|os|time|optimizer|scaler|loss|comm)\.\w|cu(?:da|blas)[A-Z]"
    r"|MPI_|nccl[A-Z]|(?:block|thread)(?:Idx|Dim)|atomic[A-Z]|criterion\(|loss_fn\(|DDP\()|<<<|__shared__"
    r"|\.to\(|- ?1\) ?/"
)
_CELL = "this cell"


@dataclass(frozen=True)
class _VisibleText:
    """Something that attendees see, with the place in the author's files that makes it."""

    what: str
    file: str
    line: int
    content: str
    is_code: bool


def find_copies(book: Book, attendee: Workspace) -> Iterator[Diagnostic]:
    """Find each page or file that holds every telling line of a solution.

    Sharing only some is fine: an exercise is often a variation on a worked example.
    """
    wanted = {each: [line for line in telling_lines(each) if not is_comment(line)] for each in book.solutions}
    wanted = {solution: lines for solution, lines in wanted.items() if lines}
    texts = list(_visible_texts(attendee)) if wanted else []
    search = LineSearch(line for lines in wanted.values() for line in lines)
    holders: dict[str, list[_VisibleText]] = defaultdict(list)
    for text in texts:
        for line in search.found_in(text.content):
            holders[line].append(text)
    for solution, lines in wanted.items():
        files = set.intersection(*({text.file for text in holders[line]} for line in lines))
        for text in (text for text in holders[lines[0]] if text.file in files):
            if _builds_on(text, solution, book):
                fix = "that is fine if attendees do the exercise first"
                rule = ECHO
            elif solution.is_whole_cell and text.is_code and not _has_every_line(text, solution):
                fix = "that is fine if they share only what is around the answer"
                rule = ECHO
            elif len(lines) == 1 and _is_idiom(lines[0], text, solution, texts):
                fix = "if that is not just an idiom, change one"
                rule = ECHO
            else:
                fix = "remove it, or put it between solution markers"
                rule = LEAK
            yield Diagnostic(
                text.file, text.line, f"{text.what} gives away the solution at {solution.place}", fix, rule
            )


def find_on_slides(cells: Iterable[Cell], answers: AnswerSearch) -> Iterator[Diagnostic]:
    """Find the slides and speaker notes that show a line of an answer. A deck's file holds both."""
    fix = f"remove it, or to show it, put the comment `bootcamp: ignore {LEAK}` above the slide"
    for cell in cells:
        if slide_type(cell):
            solution = answers.report(cell.text)
            if solution:
                yield cell.finding(f"this slide or note gives away the solution at {solution.place}", fix, LEAK)


def _builds_on(text: _VisibleText, solution: Solution, book: Book) -> bool:
    """Return whether the text is in a later lab than the solution, or is code in a later lesson."""

    def is_later(order: list[str], this: str, other: str) -> bool:
        return other in order and this in order[order.index(other) + 1 :]

    labs = [f"labs/{lab.id}" for lab in book.labs]
    lessons = [lesson.source for lesson in book.lessons]
    this_lab, other_lab = ("/".join(file.split("/")[:2]) for file in (text.file, solution.file))
    return is_later(labs, this_lab, other_lab) or (text.is_code and is_later(lessons, text.file, solution.file))


def _has_every_line(text: _VisibleText, solution: Solution) -> bool:
    content = squeeze(text.content)
    return all(squeeze(line) in content for _, line in solution.lines if not is_comment(line.strip()))


def _is_idiom(line: str, text: _VisibleText, solution: Solution, public: Iterable[_VisibleText]) -> bool:
    """Return whether a solution's only line may stand in other code by chance, and not as a copy of the exercise."""
    if not text.is_code:
        return False
    is_short = len(squeeze(line)) < _IDIOM_CHARACTERS
    if is_short and text.what == _CELL:
        return True
    others = [each for each in map(squeeze, text.content.split("\n")) if each]
    above = [first for first, second in pairwise(others) if squeeze(line) in second and re.search(rb"\w", first)]
    exercise = squeeze("".join(each.content for each in public if each.file == solution.file))
    is_copy = any(re.search(re.escape(each) + rb"\W+YOURCODEHERE", exercise) for each in above)
    return not is_copy and (is_short or bool(_LIBRARY_CALL.search(line)))


def _visible_texts(attendee: Workspace) -> Iterator[_VisibleText]:
    for page in attendee.pages.values():
        for cell in page.cells:
            if not cell.id.startswith(("bootcamp-setup", "bootcamp-parameters", RECORDED_CELL)):
                yield _VisibleText(_CELL, cell.file, cell.source_line(), cell.text, cell.kind == "code")
    for path, data in attendee.files.items():
        if path in attendee.pages or path.startswith("labkit/"):
            continue
        for name, part in archives.parts_of(path, data):
            is_code = languages.is_code(name, as_text(part) or "")
            what = "this file" if part is data else name
            yield _VisibleText(what, f"labs/{path}", 1, archives.text_in(part), is_code)
