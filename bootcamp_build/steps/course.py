"""Load a book, render it in memory, and apply the check rules."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

from bootcamp_build.book.load import load
from bootcamp_build.book.selection import select_event, select_variant
from bootcamp_build.check import baseline, links, rules
from bootcamp_build.check.book_tree import BookTree
from bootcamp_build.diagnostics import CheckError, Diagnostic
from bootcamp_build.gate.clearance import Audience, Cleared, Gate
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.model.book import Book
from bootcamp_build.model.cells import Edition
from bootcamp_build.model.pages import Workspace
from bootcamp_build.render import workspace
from bootcamp_build.steps.observer import Observer


@dataclass(frozen=True)
class Course:
    """A book with both editions rendered in memory. A part of a book has the whole as its `parent`."""

    book: Book
    editions: Mapping[Edition, Workspace]
    parent: "Course | None" = None

    @classmethod
    def of(cls, book: Book, parent: "Course | None" = None) -> "Course":
        whole = parent.editions["solutions"] if parent else None
        return cls(book, {edition: workspace.render(book, edition, whole) for edition in get_args(Edition)}, parent)

    @property
    def whole(self) -> "Course":
        return self.parent or self

    @property
    def whole_layout(self) -> Workspace | None:
        """For a part of a book, all that its links may lead to."""
        return self.parent.editions["solutions"] if self.parent else None

    @cached_property
    def gate(self) -> Gate:
        return self.parent.gate if self.parent else Gate(self.book)

    def clear(self, files: Files, audience: Audience, observer: Observer) -> Cleared:
        """Pass files through the gate, whose findings count as the book's settings say."""
        return self.gate.clear(files, audience, lambda findings: enforce(self.graded(findings), observer))

    def findings(self, stage: rules.Stage = "read") -> list[Diagnostic]:
        """Run the rules up to `stage`, and return their graded findings."""
        return self.graded(rules.run_checks(self.tree, stage))

    def graded(self, findings: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Give each finding its severity, and drop those that the book's baseline holds."""
        graded = rules.grade(findings, self.book.config.rules, self.book.root)
        known = self.book.config.baseline
        return baseline.new_findings(graded, self.book.root / known) if known else graded

    @property
    def tree(self) -> BookTree:
        return BookTree(
            self.book.root, self.editions["solutions"], book=self.book, editions=self.editions, gate=self.gate
        )

    def part(self, lab_ids: Iterable[str], edition: Edition) -> Workspace:
        """Render these labs and those that they link to, with contents and navigation that lead only to them."""
        wanted = links.with_linked_labs(self.editions["solutions"], lab_ids)
        if all(lab.id in wanted for lab in self.book.labs):
            return self.editions[edition]
        return workspace.render(self.book.only(wanted), edition, self.whole_layout)


def read(
    root: Path,
    observer: Observer,
    links_must_work: bool = False,
    all_rules: bool = False,
    event: str | None = None,
    variant: str | None = None,
) -> Course:
    """Load, render and check a book, and return it, or its `event` and `variant`.

    Nothing is written, so the last good build outlives a bad edit.
    """
    course = Course.of(load(root))
    chosen = select_event(course.book, event) if event else None
    if variant:
        chosen = select_variant(chosen or course.book, variant)

    def stops(finding: Diagnostic) -> bool:
        if finding.rule == rules.STALE_RECORDING:
            return False
        return links_must_work or finding.rule in rules.ALWAYS_FATAL or finding in course.book.findings

    found = course.findings("build" if all_rules else "read")
    if chosen:
        left_out = {lesson.source for lesson in course.book.lessons} - {lesson.source for lesson in chosen.lessons}
        found = [each for each in found if each.rule != rules.STALE_RECORDING or each.file not in left_out]
    enforce([each if stops(each) else replace(each, severity="warning") for each in found], observer)
    return Course.of(chosen, course) if chosen else course


def enforce(findings: Sequence[Diagnostic], observer: Observer) -> None:
    if any(finding.severity == "error" for finding in findings):
        raise CheckError(*findings)
    for finding in findings:
        observer.warned(finding)
