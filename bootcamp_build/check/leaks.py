"""Find solutions that leak into the attendee edition or its outputs."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from bootcamp_build.analysis.tree import GENERATED_CELLS, Tree
from bootcamp_build.answers.leftovers import DOUBT
from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic, without_colour
from bootcamp_build.formats import archives, languages
from bootcamp_build.formats.text import as_text
from bootcamp_build.labkit.files import Files
from bootcamp_build.model.book import RECORDED_CELL, Book, Solution, Workspace
from bootcamp_build.model.results import CellRun

# A line shorter than this, spaces aside, gives nothing away.
MIN_CHARACTERS = 16
# One line shorter than this may well stand in another code cell by chance.
_IDIOM_CHARACTERS = 36

_COMMON = re.compile(
    r"(import|from)\s.*|#include.*|(return |print\()?[\w.]+(\(\))?\)?;?|[\w.]+\((\w+=)?(True|False|None|\d*)\);?"
    r"|for \w+(, \w+)? in [\w.]+(\([\w.]*(\(\w*\))?\))?:|with [\w.]+\(\):|if __name__ ==.*|raise NotImplementedError.*"
    r"|for ?\((int )?\w+ ?= ?0; ?\w+ ?< ?\w+; ?[\w+]+\) ?\{?|[\W_]+"
    # A thread's index, or the size of the grid.
    r"|[\w ]+= *(?:[\s()*+]|\(\w+\)|(?:cuda\.)?(?:blockIdx|blockDim|threadIdx|gridDim)[.%][xyz]|- ?1)+"
    r";?( *(//|#|!).*)?"
)
# One line that calls a well-known library is much the same whoever writes it.
_LIBRARY_CALL = re.compile(
    r"\b(?:(?:torch|nn|F|dist|np|cp|tl|tf|jax|jnp|cuda|nvtx|os|time|optimizer|scaler|loss|comm)\.\w|cu(?:da|blas)[A-Z]"
    r"|MPI_|nccl[A-Z]|(?:block|thread)(?:Idx|Dim)|atomic[A-Z]|criterion\(|loss_fn\(|DDP\()|<<<|__shared__"
    r"|\.to\(|- ?1\) ?/"
)
_MARKER = re.compile(
    r"^[\s\d:>'\"-]*(?:#|//|!|/\*|<!--)[#/!* ]*(?:BEGIN|END)[ _](?:SOLUTION|ANSWER|HIDDEN TESTS|MARK SCHEME)"
    r"|[^\s#] +(?:#|//) ?SOLUTION(?: NO PROMPT)?['\",]*$",
    re.M,
)
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class _VisibleText:
    """Something that attendees see, with the place in the author's files that makes it."""

    what: str
    file: str
    line: int
    content: str
    is_code: bool = False


class _Index:
    """An inverted index: finds the texts that contain a line, whatever its spacing, without scanning them all."""

    def __init__(self, texts: Iterable[_VisibleText]) -> None:
        self.texts = list(texts)
        self._squeezed = [_squeeze(text.content) for text in self.texts]
        self._by_word: dict[str, set[int]] = defaultdict(set)
        for number, text in enumerate(self.texts):
            for word in set(_WORD.findall(text.content.replace("\\n", " "))):
                self._by_word[word].add(number)

    def search(self, line: str) -> set[int]:
        candidates = min((self._by_word.get(word, set()) for word in _WORD.findall(line)), key=len, default=set())
        squeezed = _squeeze(line)
        return {number for number in candidates if squeezed in self._squeezed[number]}


@rule(
    {"solution-leak": "error", "solution-echo": "warning", DOUBT: "warning"},
    "book",
    "read",
    always_fatal=["solution-leak"],
)
def find_source_leaks(tree: Tree) -> Iterator[Diagnostic]:
    """Find each page or file that holds every distinctive line of a solution.

    Sharing only some is fine: an exercise is often a variation on a worked example.
    """
    assert tree.book
    if not tree.book.solutions:
        return
    index = _Index(_collect_sources(tree.editions["attendee"]))
    for solution in tree.book.solutions:
        lines = [line for line in _distinctive_lines(solution) if not line.startswith(("#", "//", "!", "%"))]
        hits = [[index.texts[number] for number in sorted(index.search(line))] for line in lines] or [[]]
        files = set.intersection(*({text.file for text in texts} for texts in hits))
        for text in (text for text in hits[0] if text.file in files):
            if _builds_on(text, solution, tree.book):
                fix = "that is fine if attendees do the exercise first"
                yield replace(_leak(text, solution, fix), rule="solution-echo")
            elif len(lines) == 1 and _is_idiom(lines[0], text, solution, index.texts):
                yield replace(_leak(text, solution, "if that is not just an idiom, change one"), rule="solution-echo")
            else:
                yield _leak(text, solution, "remove it, or put it between solution markers")


def _builds_on(text: _VisibleText, solution: Solution, book: Book) -> bool:
    """Return whether the text is in a later lab than the solution, or is code in a later lesson."""
    labs, lessons = [f"labs/{lab.id}" for lab in book.labs], [lesson.source for lesson in book.lessons]

    def is_later(order: list[str], this: str, other: str) -> bool:
        return other in order and this in order[order.index(other) + 1 :]

    this_lab, other_lab = ("/".join(file.split("/")[:2]) for file in (text.file, solution.file))
    return is_later(labs, this_lab, other_lab) or (text.is_code and is_later(lessons, text.file, solution.file))


def _is_idiom(line: str, text: _VisibleText, solution: Solution, public: Iterable[_VisibleText]) -> bool:
    """Return whether a solution's only line may stand in other code by chance, and not as a copy of the exercise."""
    if not text.is_code:
        return False
    is_short = len(_squeeze(line)) < _IDIOM_CHARACTERS
    if is_short and text.what == "this cell":
        return True
    others = [each for each in map(_squeeze, text.content.split("\n")) if each]
    above = [first for first, second in pairwise(others) if _squeeze(line) in second and _WORD.search(first)]
    exercise = _squeeze("".join(each.content for each in public if each.file == solution.file))
    is_copy = any(re.search(rf"{re.escape(each)}\W+YOURCODEHERE", exercise) for each in above)
    return not is_copy and (is_short or bool(_LIBRARY_CALL.search(line)))


def in_results(
    book: Book, attendee: Workspace, runs: Mapping[str, Mapping[str, CellRun]], artifacts: Files
) -> Iterator[Diagnostic]:
    """Find outputs that show a solution marker, or a distinctive solution line that attendees do not have anyway.

    Archives are searched too. One that cannot be read to its end gets a warning.
    """
    if not book.solutions:
        return
    results = list(_collect_outputs(attendee, runs))
    solved = {
        data for lab in book.labs for data in {*lab.files["solutions"].values()} - {*lab.files["attendee"].values()}
    }
    for source, path, data in _collect_artifacts(book, artifacts):
        if data is None:
            problem = f"the output {path} was not searched in full for solutions"
            yield Diagnostic(source, 1, problem, "make sure that it holds none", DOUBT)
        elif data in solved:
            yield Diagnostic(source, 1, f"the output {path} is a solved file", "leave it out", "solution-leak")
        elif content := as_text(data):
            shown_text = _without_tags(content) if path.endswith((".html", ".htm", ".svg")) else ""
            results.append(_VisibleText(f"the output {path}", source, 1, f"{content}\n{shown_text}"))
    fix = "tag the cell `solution`, or do not print the solved code"
    shown, public = _Index(results), _Index(_collect_sources(attendee))
    leaks: dict[int, Diagnostic] = {}
    for solution in book.solutions:
        for line in _distinctive_lines(solution):
            if (hits := shown.search(line)) and not public.search(line):
                leaks = {number: _leak(results[number], solution, fix) for number in hits} | leaks
    for number, text in enumerate(results):
        if number in leaks:
            yield leaks[number]
        elif _MARKER.search(text.content.replace("\\n", "\n")):
            yield Diagnostic(text.file, text.line, f"{text.what} shows a solution", fix, "solution-leak")


def _extract_readable_text(outputs: Iterable[Mapping[str, Any]]) -> str:
    pieces = []
    for output in outputs:
        pieces += ["".join(output.get("text", "")), output.get("evalue", ""), *output.get("traceback", ())]
        for kind, data in output.get("data", {}).items():
            text = "".join(data) if isinstance(data, list) and "json" not in kind else str(data)
            if kind in ("text/html", "image/svg+xml"):
                pieces.append(_without_tags(text))
            elif not kind.startswith("image/"):
                pieces.append(text)
    return without_colour("\n".join(pieces))


def _without_tags(markup: str) -> str:
    return html.unescape(re.sub(r"<[^<>]*>", "", markup))


def _collect_outputs(attendee: Workspace, runs: Mapping[str, Mapping[str, CellRun]]) -> Iterator[_VisibleText]:
    for path, by_cell in runs.items():
        for cell in attendee.pages[path].code:
            if cell.id in by_cell:
                shown = _extract_readable_text(by_cell[cell.id]["outputs"])
                yield _VisibleText("this cell's output", cell.file, cell.source_line(), shown)


def _collect_artifacts(book: Book, artifacts: Files) -> Iterator[tuple[str, str, bytes | None]]:
    """Yield the lesson's source, the path and the bytes of each declared output, and of each file inside one."""
    for lesson in book.lessons:
        for output in (f"{lesson.lab_id}/{output}" for output in lesson.outputs):
            for path, data in artifacts.items():
                if f"{path}/".startswith(f"{output}/"):
                    for name, content in archives.unpack(path, data, archives.OUTPUT_BYTES):
                        yield lesson.source, name, content


def _collect_sources(attendee: Workspace) -> Iterator[_VisibleText]:
    for page in attendee.pages.values():
        for cell in page.cells:
            if not cell.id.startswith((*GENERATED_CELLS, RECORDED_CELL)):
                yield _VisibleText("this cell", cell.file, cell.source_line(), cell.text, cell.kind == "code")
    for path, data in attendee.files.items():
        if path not in attendee.pages and not path.startswith("labkit/"):
            for name, content in archives.unpack(path, data, archives.SHIPPED_BYTES):
                if text := as_text(content or b""):
                    is_code = languages.of_file(name, text) not in ("text", "markdown")
                    yield _VisibleText("this file" if name == path else name, f"labs/{path}", 1, text, is_code)


def _distinctive_lines(solution: Solution) -> list[str]:
    lines = (text.strip() for _, text in solution.lines)
    return [
        line
        for line in lines
        if len(_squeeze(line)) >= MIN_CHARACTERS and not _COMMON.fullmatch(line) and "SOLUTION" not in line.split()
    ]


def _squeeze(text: str) -> str:
    # Backslashes go too, since repr() and JSON add them.
    return "".join(text.replace("\\", "").split())


def _leak(text: _VisibleText, solution: Solution, fix: str) -> Diagnostic:
    problem = f"{text.what} gives away the solution at {solution.file}:{solution.lines[0][0]}"
    return Diagnostic(text.file, text.line, problem, fix, "solution-leak")
