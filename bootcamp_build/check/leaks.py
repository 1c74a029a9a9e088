"""The rules on answers and secrets. `answers/` and the gate do the searching."""

from collections.abc import Iterator

from bootcamp_build.answers import DOUBT, ECHO, LEAK
from bootcamp_build.answers.copies import find_copies
from bootcamp_build.answers.twin_names import pairs_by_name
from bootcamp_build.check.book_tree import BookTree
from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.gate import SECRET, WITHHELD, runs
from bootcamp_build.model.staleness import shown_recording


@rule(
    {LEAK: "error", DOUBT: "error", ECHO: "warning", SECRET: "warning", WITHHELD: "warning"},
    scope="book",
    stage="read",
    always_fatal=[LEAK, DOUBT],
)
def find_leaks(tree: BookTree) -> Iterator[Diagnostic]:
    """Search what attendees' notebooks hold. Reading the book has found the stray marks, and the secrets."""
    attendee = tree.editions["attendee"]
    yield from find_copies(tree.book, attendee)
    for lesson in tree.book.lessons:
        recording = shown_recording(tree.book, lesson)
        if recording:
            solved = tree.workspace.pages[lesson.path]
            recorded = recording.execution(solved.code).runs_by_cell(solved.code)
            yield from runs.find_leaks(tree.gate, attendee.pages[lesson.path].code, recorded)
    for twin in pairs_by_name(lesson.source for lesson in tree.book.lessons).values():
        fix = "let `bootcamp import` merge the two, or leave it out of 'lessons' in lab.yml"
        yield Diagnostic(
            twin, 1, "this lesson is named like another's solution, and attendees would get it", fix, DOUBT
        )
