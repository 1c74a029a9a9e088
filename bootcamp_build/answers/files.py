"""Find the shipped files that are answers, or parts of one, although nothing in them is marked."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from urllib.parse import quote

from bootcamp_build.answers import DOUBT, labels, twin_names
from bootcamp_build.answers.exercises import mentions
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats import languages
from bootcamp_build.formats.text import as_text
from bootcamp_build.model.book import Book, Lab
from bootcamp_build.model.cells import Edition

NAMED = "this file is named like a solution, and attendees would get it"
ONLY_USED_BY_AN_ANSWER = "only an answer's code uses this file, and attendees would get it"

_FIX = "list it in lab.yml: under 'withheld', or if it is no answer, under 'include'"


def withhold_answer_files(book: Book, included: Mapping[str, Callable[[str], bool]]) -> tuple[Book, list[Diagnostic]]:
    """Withhold each file that only an answer's text links to, and report those that the author must decide on.

    `included` tests, by lab, whether the author has said that a file is for attendees.
    """
    labs = []
    findings: list[Diagnostic] = []
    for lab in book.labs:
        given = lab.files["attendee"]
        solved = lab.files["solutions"]
        unmarked = [name for name, data in given.items() if data.strip() and data == solved[name]]
        doubtful = [name for name in unmarked if not included[lab.id](name)]
        problems = dict.fromkeys(_named_as_answers(doubtful, lab), NAMED)
        answers = "\n".join(text for solution in lab.solutions for _, text in solution.lines)
        withheld = set()
        for name in doubtful:
            if not answers or not _is_named_in(answers, name) or is_named_for_attendees(name, book):
                continue
            if any(_is_named_in(text, name) for text in _code_of(lab, "solutions", but=name)):
                problems[name] = ONLY_USED_BY_AN_ANSWER
            else:
                withheld.add(name)
        findings += (
            Diagnostic(f"labs/{lab.id}/{name}", 1, problem, _FIX, DOUBT)
            for name, problem in problems.items()
            if name not in withheld
        )
        kept = {name: data for name, data in given.items() if name not in withheld}
        labs.append(replace(lab, files={**lab.files, "attendee": kept}))
    return replace(book, labs=tuple(labs)), findings


def _named_as_answers(names: list[str], lab: Lab) -> Iterator[str]:
    """A file of data, or a picture, may well be the solution of an equation. So only its folder counts."""
    twins = twin_names.certain_twins(lab.files["attendee"])
    for name in names:
        *folders, stem = posixpath.splitext(name)[0].split("/")
        ends_so = re.search(r"[_-](solution|answer|soln|solved)s?$", stem, re.I) or labels.is_solution_name(stem)
        is_named = ends_so or name in twins
        is_document = as_text(lab.files["attendee"][name]) is not None or name.lower().endswith((".pdf", ".zip"))
        is_work = is_document and not languages.is_data(name)
        if any(map(labels.is_solution_name, folders)) or (is_named and is_work):
            yield name


def _is_named_in(text: str, name: str) -> bool:
    stem = posixpath.basename(name).partition(".")[0]
    is_possible = stem in text or quote(stem) in text
    return is_possible and (mentions(text, name) or mentions(text, quote(name)))


def is_named_for_attendees(name: str, book: Book) -> bool:
    for lab in book.labs:
        cells = (*lab.intro["attendee"], *(cell for lesson in lab.lessons for cell in lesson.cells["attendee"]))
        settings = (str(lesson.front) for lesson in lab.lessons)
        texts = (*(cell.text for cell in cells), *settings, *_code_of(lab, "attendee", but=name))
        if any(_is_named_in(text, name) for text in texts):
            return True
    return False


def _code_of(lab: Lab, edition: Edition, but: str) -> Iterator[str]:
    yield from (cell.text for lesson in lab.lessons for cell in lesson.cells[edition] if cell.kind == "code")
    for name, data in lab.files[edition].items():
        if name != but and not languages.is_data(name):
            yield as_text(data) or ""
