"""Find the part of a lab's file that a lesson's text shows, since several exercises may share one file."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from bootcamp_build.labkit._workspace.delivery import lines
from bootcamp_build.labkit._workspace.delivery.lines import Change

Span = tuple[int, int]


def shown_spans(text: str, starter: bytes, solved: bytes) -> list[Span]:
    """Return the ranges of the starter's lines whose solutions `text` shows."""
    own = [line.strip() for line in solved.splitlines()]
    shown = [line.strip() for line in text.encode(errors="replace").splitlines()]
    if len(set(own).intersection(shown) - {b""}) < 2:
        return []
    runs = SequenceMatcher(None, own, shown, autojunk=False).get_matching_blocks()
    answers = answers_in(starter, solved)
    return [span for run in runs if run.size > 1 and (span := _in_the_starter(run.a, run.a + run.size, answers))]


def _in_the_starter(start: int, end: int, answers: Sequence[Change]) -> Span | None:
    """Convert a range of the solved file's lines, if it holds a whole answer."""
    # How many more lines the solved file has so far.
    shift = 0
    edges: list[int] = []
    for answer in answers:
        is_shown = answer.lines and start <= answer.start + shift <= end - len(answer.lines)
        growth = len(answer.lines) - (answer.end - answer.start)
        if is_shown:
            edges += [start - shift, end - shift - growth]
        shift += growth
    return (edges[0], edges[-1]) if edges else None


def answers_in(starter: bytes, solved: bytes) -> list[Change]:
    try:
        return lines.changes(starter, solved)
    except ValueError:
        return []


def is_inside(change: Change, spans: Sequence[Span]) -> bool:
    return any(start <= change.start and change.end <= end for start, end in spans)
