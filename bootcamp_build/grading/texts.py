"""A cell or a file in its two editions, and how a person's version of it is put in the instructor's place."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Self

from bootcamp_build.answers import markers, solutions
from bootcamp_build.answers.shown_parts import Span, is_inside
from bootcamp_build.diagnostics import collecting
from bootcamp_build.labkit._workspace.delivery import lines
from bootcamp_build.labkit._workspace.delivery.lines import Change


@dataclass(frozen=True)
class Text:
    """`answers` turn the starter into the solution, and `hidden` put the hidden tests back."""

    starter: bytes
    solved: bytes
    answers: Sequence[Change]
    hidden: Sequence[Change]

    @classmethod
    def of(cls, starter: bytes, solved: bytes, language: str) -> Self:
        own = solved.splitlines()
        private = _private_lines(own, language) if starter != solved else {}
        answers = []
        hidden = []
        steps = SequenceMatcher(None, starter.splitlines(), own, autojunk=False).get_opcodes()
        for _, start, end, first, last in (step for step in steps if step[0] != "equal"):
            tests = [own[at] + b"\n" for at in range(first, last) if private.get(at) == "HIDDEN"]
            rest = [own[at] + b"\n" for at in range(first, last) if at not in private]
            if b"".join(rest).strip():
                answers.append(Change(start, end, rest))
            if tests:
                hidden.append(Change(end, end, tests))
        return cls(starter, solved, answers, hidden)

    def with_answers(self, theirs: bytes, is_test: bool = False, ours_in: Sequence[Span] = ()) -> bytes:
        """Return their version, but with the instructor's answers inside `ours_in`.

        If it also tests them, take only what they wrote in place of a stub, so that they cannot weaken the test.
        """
        is_test = is_test or bool(self.hidden)
        if not is_test and not ours_in:
            return theirs
        try:
            edits = lines.changes(self.starter, theirs)
        except ValueError:
            edits = []
        if is_test:
            edits = [each for edit in edits if (each := self._at_a_stub(edit))]
        ours = [each for each in self.answers if is_inside(each, ours_in)]
        edits = [edit for edit in edits if not any(edit.overlaps(*span) for span in ours_in)]
        text = [line + b"\n" for line in self.starter.splitlines()]
        # The sort is stable, so a hidden test stays below an answer at the same place.
        in_order = sorted([*edits, *ours, *self.hidden], key=lambda each: (each.start, each.end))
        for start, end, new in reversed(in_order):
            text[start:end] = [line.rstrip(b"\r\n") + b"\n" for line in new]
        return b"".join(text)

    def _at_a_stub(self, edit: Change) -> Change | None:
        touched = [stub for stub in self.answers if edit.start <= stub.end and stub.start <= edit.end]
        if not touched:
            # New lines above a stub are imports or helpers.
            is_above = bool(self.answers) and edit.start == edit.end <= self.answers[-1].start
            return edit if is_above else None
        return Change(max(edit.start, touched[0].start), min(edit.end, touched[-1].end), edit.lines)


def _private_lines(solved: Sequence[bytes], language: str) -> dict[int, str]:
    """Return the lines of hidden tests and of mark schemes, each with its marker's noun."""
    texts = [line.decode(errors="replace") for line in solved]
    found: dict[int, str] = {}
    # A verbatim file may have a lone marker.
    with collecting([]):
        for begin, end in solutions.find_regions(list(enumerate(texts)), "", language):
            marker = markers.parse(texts[begin], is_prose=False)
            if marker and not marker.is_answer:
                found |= dict.fromkeys(range(begin, end + 1), marker.noun)
    return found
