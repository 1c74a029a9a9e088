"""The rows of the status page: each lesson's result, and each claim against its bound and its recorded figure."""

from collections.abc import Mapping
from dataclasses import dataclass

from bootcamp_build.book.model import Book, Lesson
from bootcamp_build.book.reference import Figure
from bootcamp_build.book.results import Claim, Execution, LessonResult
from bootcamp_build.util import markdown

DRIFT = 0.10


@dataclass(frozen=True)
class ClaimRow:
    claim: Claim
    recorded: Figure | None
    result: LessonResult

    @property
    def change(self) -> float | None:
        """Return the relative change from the recorded figure, or None if the two cannot be compared."""
        recorded, value = self.recorded, self.claim.value
        if recorded is None or value is None:
            return None
        if (recorded.tier, recorded.hardware) != (self.result.tier, self.result.hardware):
            return None
        return (value - recorded.value) / (abs(recorded.value) or abs(value) or 1)

    @property
    def has_drifted(self) -> bool:
        return abs(self.change or 0) > DRIFT


@dataclass(frozen=True)
class LessonRow:
    lesson: Lesson
    url: str
    result: LessonResult | None
    claims: list[ClaimRow]


def rows(book: Book, executions: Mapping[str, Execution]) -> list[LessonRow]:
    found = []
    for lesson in book.lessons:
        result = executions[lesson.id].result if lesson.id in executions else None
        figures = book.lab_of(lesson).reference.lessons.get(lesson.name, {})
        claims = [ClaimRow(claim, figures.get(claim.name), result) for claim in result.claims] if result else []
        found.append(LessonRow(lesson, markdown.url_from("", f"{lesson.id}.html"), result, claims))
    return found
