"""Choose the run whose outputs a lesson's page shows: the one made here, or the recording."""

from collections.abc import Mapping
from dataclasses import dataclass

from bootcamp_build.model.book import Book, Lesson
from bootcamp_build.model.pages import Page, Workspace
from bootcamp_build.model.reference import Reference, figures_of, is_same_hardware
from bootcamp_build.model.results import CellRun, Execution
from bootcamp_build.model.staleness import changes_since_recording, shown_recording


@dataclass(frozen=True)
class LessonRuns:
    """A lesson's runs. Either may be missing. If `is_stale`, the recording is of an earlier version."""

    lesson: Lesson
    here: Execution | None
    recorded: Execution | None
    is_stale: bool = False

    @property
    def shows_recording(self) -> bool:
        """Whether the recording is the better run. It wins a tie of tiers, unless it is stale or was superseded."""
        if not self.recorded or not self.here or not self.here.result.ran:
            return bool(self.recorded)
        here = self.here.result
        recorded = self.recorded.result
        if here.tier != recorded.tier:
            return self.lesson.rank(recorded.tier) < self.lesson.rank(here.tier)
        if self.is_stale:
            return False
        return not is_same_hardware(here.hardware, recorded.hardware) or here.date < recorded.date

    @property
    def shows_earlier_version(self) -> bool:
        return self.is_stale and self.shows_recording

    @property
    def shown(self) -> Execution | None:
        return self.recorded if self.shows_recording else self.here


def choose_runs(book: Book, solved: Workspace, executions: Mapping[str, Execution]) -> dict[str, LessonRuns]:
    found = {}
    for lesson in book.lessons:
        recording = shown_recording(book, lesson)
        recorded = recording.execution(solved.pages[lesson.path].code) if recording else None
        is_stale = bool(changes_since_recording(book, lesson))
        found[lesson.id] = LessonRuns(lesson, executions.get(lesson.id), recorded, is_stale)
    return found


def references_for(book: Book, runs: Mapping[str, LessonRuns]) -> dict[str, Reference]:
    """Return the figures for the prose to quote, for each lab whose shown runs differ from its reference.json.

    A figure from a higher tier stays, as the prose is about that hardware. The page's banner then says so.
    """
    found = {}
    for lab in book.labs:
        lessons = dict(lab.reference.lessons)
        for lesson in (lesson for lesson in lab.lessons if lesson.name in lessons):
            shown = runs[lesson.id].shown
            if shown:
                rank = lesson.rank(shown.result.tier)
                measured = figures_of(shown.result)
                lessons[lesson.name] = {
                    name: figure if lesson.rank(figure.tier) < rank else measured.get(name, figure)
                    for name, figure in lessons[lesson.name].items()
                }
        if lessons != lab.reference.lessons:
            found[lab.id] = Reference(lessons=lessons)
    return found


def shown_outputs(attendee: Page, solved: Page, execution: Execution) -> dict[str, CellRun]:
    """Return the run of each of the attendee's cells. Under a stub there is none."""
    runs = execution.runs_by_cell(solved.code)
    return {cell.id: runs[cell.id] for cell in attendee.code if cell.id in runs and "exercise" not in cell.tags}
