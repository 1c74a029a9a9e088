"""Compare each lesson's result with its recording and its history, and then add the run to that history."""

import os
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from bootcamp_build.book.repository import commit_of
from bootcamp_build.gate.runs import reported
from bootcamp_build.gate.writing import write
from bootcamp_build.history import store
from bootcamp_build.history.drift import new_drift, standing_drift
from bootcamp_build.history.store import History, Point
from bootcamp_build.labkit._system.files import digest_of
from bootcamp_build.model.book import Book, Lab, Lesson
from bootcamp_build.model.history import Entry, Run, Software, describe_change
from bootcamp_build.model.reference import is_same_hardware
from bootcamp_build.model.results import Drift, LessonResult
from bootcamp_build.model.staleness import changes_since_recording, fingerprint
from bootcamp_build.run.host import Host
from bootcamp_build.run.options import RunOptions
from bootcamp_build.steps.course import Course
from bootcamp_build.steps.observer import Observer

# How GitHub and GitLab say what started a job.
_EVENT_VARIABLES = ("GITHUB_EVENT_NAME", "CI_PIPELINE_SOURCE")


class Reviewer:
    """Reviews the results of one run. `base` is the image that stands in for the environments' own, if one does."""

    def __init__(self, course: Course, options: RunOptions, base: str, observer: Observer) -> None:
        self._course = course
        self._book = course.book
        self._lessons = {lesson.id: lesson for lesson in course.book.lessons}
        self._options = options
        self._observer = observer
        self._history = History(self._book.root)
        for fault in self._history.faults:
            observer.warned(fault)
        self._run = Run(
            time=datetime.now(UTC),
            commit=commit_of(self._book.root),
            scheduled=any(os.environ.get(name) == "schedule" for name in _EVENT_VARIABLES),
            engine=options.container or "",
            # A file's folder differs from one runner to the next.
            base=os.path.basename(base) if os.path.isabs(base) else base,
        )
        self._entries: dict[str, Entry] = {}
        self._software: dict[str, Software] = {}

    def review(self, result: LessonResult, host: Host) -> LessonResult:
        """Return the result with its drift, what a failure may be due to, and how it misses `--require recorded`."""
        lesson = self._lessons[result.id]
        lab = self._book.lab_of(lesson)
        software = Software.of(result, host.image_label, host.packages)
        drift = self._drift(reported(self._course.gate, result), lesson, software)
        warnings = [*result.warnings, *_unclaimed_figures(result, lab, lesson), *map(str, drift)]
        result = replace(result, drift=drift, warnings=warnings)
        if result.source and lesson.recording:
            result = replace(result, changes=list(_changes(result, self._book, lesson, software)))
        return _held_to_recorded_tier(result, lab, lesson) if self._options.require_recorded else result

    def finish(self, hardware: str) -> None:
        """Add what was executed to the history. A result from the cache is there already."""
        entries = list(self._entries.values())
        if all(entry.status == "skipped" for entry in entries):
            return
        run = self._run.model_copy(update={"machine": hardware, "lessons": entries})
        files = store.files_of(run, (self._software[entry.software] for entry in entries))
        write(self._book.root / store.FOLDER, self._course.clear(files, "world", self._observer))

    def _drift(self, result: LessonResult, lesson: Lesson, software: Software) -> list[Drift]:
        points = self._history.points_like(result, self._run.image)
        self._entries.pop(result.id, None)
        if not result.cached:
            self._software[software.id] = software
            entry = Entry.of(result, software.id, digest_of(fingerprint(self._book, lesson, result.tier))[:8])
            found = list(new_drift([*points, Point(self._run, entry)], result, self._find_software))
            self._entries[result.id] = entry.model_copy(update={"drift": found})
            points.append(Point(self._run, self._entries[result.id]))
        return list(standing_drift(points, result, self._book.lab_of(lesson).figures(lesson)))

    def _find_software(self, id: str) -> Software | None:
        return self._software.get(id) or self._history.software(id)


def _held_to_recorded_tier(result: LessonResult, lab: Lab, lesson: Lesson) -> LessonResult:
    if result.status == "skipped":
        return replace(result, shortfall="it was skipped")
    if result.status != "reduced":
        return result
    tier = _recorded_tier(lab, lesson)
    if tier is None:
        warning = "it has no recording, so --require recorded accepts any tier; record it with --record"
        return replace(result, warnings=[*result.warnings, warning])
    if lesson.rank(result.tier) > lesson.rank(tier):
        return replace(result, shortfall=f"it ran on tier {result.tier}, but was recorded on tier {tier}")
    return result


def _recorded_tier(lab: Lab, lesson: Lesson) -> str | None:
    """Return the highest tier that the lesson was recorded on. Figures count too: a book may have only those."""
    tiers = [figure.tier for figure in lab.figures(lesson).values()]
    if lesson.recording and lesson.recording.result.tier:
        tiers.append(lesson.recording.result.tier)
    return min((tier for tier in tiers if lesson.rank(tier) < len(lesson.tiers)), key=lesson.rank, default=None)


def _unclaimed_figures(result: LessonResult, lab: Lab, lesson: Lesson) -> Iterator[str]:
    """Prose may still quote such a figure, and then nothing checks it."""
    claimed = {claim.name for claim in result.claims}
    for name, figure in lab.figures(lesson).items():
        if name not in claimed and result.ran and figure.tier == result.tier:
            fix = "claim it again, or run with --record to drop it"
            yield f"the figure '{name}' is recorded, but no longer claimed; {fix}"


def _changes(result: LessonResult, book: Book, lesson: Lesson, software: Software) -> Iterator[str]:
    assert lesson.recording
    before = lesson.recording.result
    yield from (f"the lesson's {part}" for part in changes_since_recording(book, lesson))
    if result.hardware and not is_same_hardware(before.hardware, result.hardware):
        yield describe_change("hardware", before.hardware, result.hardware)
    if before.tier != result.tier:
        yield describe_change("tier", before.tier, result.tier)
    text = "\n".join([result.reason, result.output or "", *(cell.text for cell in lesson.cells["solutions"])])
    yield from software.changes_since(Software.of(before, lesson.recording.image, lesson.recording.packages), text)
