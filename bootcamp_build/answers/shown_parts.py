"""Find the part of a lab's file that a lesson's text shows, since several exercises may share one file."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from bootcamp_build.labkit.delivery import lines
from bootcamp_build.labkit.delivery.lines import Change

Span = tuple[int, int]


def shown_spans(text: str, starter: bytes, solved: bytes) -> list[Span]:
    """Return each range of the starter's lines that `text` shows, and in which there is something to solve."""
    own = [line.strip() for line in starter.splitlines()]
    shown = [line.strip() for line in text.encode(errors="replace").splitlines()]
    runs = SequenceMatcher(None, own, shown, autojunk=False).get_matching_blocks()
    spans = [(run.a, run.a + run.size) for run in runs if run.size > 1]
    answers = answers_in(starter, solved)
    return [span for span in spans if any(is_inside(each, [span]) for each in answers)]


def answers_in(starter: bytes, solved: bytes) -> list[Change]:
    try:
        return lines.changes(starter, solved)
    except ValueError:
        return []


def is_inside(change: Change, spans: Sequence[Span]) -> bool:
    return any(start <= change.start and change.end <= end for start, end in spans)
