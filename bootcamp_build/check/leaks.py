"""Find solutions that leak into the attendee edition or its outputs."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bootcamp_build.analysis.tree import GENERATED_CELLS, Tree
from bootcamp_build.book.model import RECORDED_CELL, Book, Solution, Workspace
from bootcamp_build.book.results import CellRun
from bootcamp_build.book.sources import as_text
from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic, without_colour
from bootcamp_build.util.files import Files

# A line shorter than this, spaces aside, gives nothing away.
MIN_CHARACTERS = 16
# One line shorter than this may well stand in another code cell by chance.
_IDIOM_CHARACTERS = 36

_COMMON = re.compile(
    r"(import|from)\s.*|#include.*|(return |print\()?[\w.]+(\(\))?\)?;?|[\w.]+\((\w+=)?(True|False|None|\d*)\);?"
    r"|for \w+(, \w+)? in [\w.]+(\([\w.]*(\(\w*\))?\))?:|with [\w.]+\(\):|if __name__ ==.*|raise NotImplementedError.*"
    r"|for ?\((int )?\w+ ?= ?0; ?\w+ ?< ?\w+; ?[\w+]+\) ?\{?|[\W_]+"
)
_MARKER = re.compile(r"^[\s\d:>'\"-]*(?:#|//|!|/\*)[#/!* ]*(?:BEGIN|END) SOLUTION", re.M)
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


@rule({"solution-leak": "error", "solution-echo": "warning"}, "book", "read", always_fatal=["solution-leak"])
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
        for text in hits[0]:
            is_idiom = text.is_code and len(lines) == 1 and len(_squeeze(lines[0])) < _IDIOM_CHARACTERS
            if text.file in files and is_idiom:
                yield replace(_leak(text, solution, "if that is not just an idiom, change one"), rule="solution-echo")
            elif text.file in files:
                yield _leak(text, solution, "remove it, or put it between solution markers")


def in_results(
    book: Book, attendee: Workspace, runs: Mapping[str, Mapping[str, CellRun]], artifacts: Files
) -> Iterator[Diagnostic]:
    """Find outputs that show a solution marker, or a distinctive solution line that attendees do not have anyway."""
    if not book.solutions:
        return
    results = list(_collect_outputs(book, attendee, runs, artifacts))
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
                pieces.append(html.unescape(re.sub(r"<[^<>]*>", "", text)))
            elif not kind.startswith("image/"):
                pieces.append(text)
    return without_colour("\n".join(pieces))


def _collect_outputs(
    book: Book, attendee: Workspace, runs: Mapping[str, Mapping[str, CellRun]], artifacts: Files
) -> Iterator[_VisibleText]:
    for path, by_cell in runs.items():
        for cell in attendee.pages[path].code:
            if cell.id in by_cell:
                shown = _extract_readable_text(by_cell[cell.id]["outputs"])
                yield _VisibleText("this cell's output", cell.file, cell.source_line(), shown)
    for lesson in book.lessons:
        for output in (f"{lesson.lab_id}/{output}" for output in lesson.outputs):
            for path, data in artifacts.items():
                if f"{path}/".startswith(f"{output}/") and (text := as_text(data)):
                    yield _VisibleText(f"the output {path}", lesson.source, 1, text)


def _collect_sources(attendee: Workspace) -> Iterator[_VisibleText]:
    for page in attendee.pages.values():
        for cell in page.cells:
            if not cell.id.startswith((*GENERATED_CELLS, RECORDED_CELL)):
                yield _VisibleText("this cell", cell.file, cell.source_line(), cell.text, cell.kind == "code")
    for path, data in attendee.files.items():
        if path not in attendee.pages and not path.startswith("labkit/") and (text := as_text(data)):
            yield _VisibleText("this file", f"labs/{path}", 1, text)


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
