"""Rebuild the site after each save, and run the lessons whose results the save has outdated."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bootcamp_build.answers import DOUBT, LEAK
from bootcamp_build.book.load import load
from bootcamp_build.diagnostics import BootcampError, Diagnostic
from bootcamp_build.gate.runs import reported
from bootcamp_build.model.book import BUILD_FOLDER
from bootcamp_build.model.staleness import changes_since_recording
from bootcamp_build.run.options import RunOptions
from bootcamp_build.site import jupyter_book
from bootcamp_build.site.preview import PreviewServer, Saves
from bootcamp_build.steps import building
from bootcamp_build.steps.course import Course
from bootcamp_build.steps.executions import current_executions, fingerprints
from bootcamp_build.steps.locks import locked
from bootcamp_build.steps.observer import Observer


def serve(root: Path, port: int | None, with_run: bool, observer: Observer) -> None:
    with PreviewServer(port) as server, Saves(root) as saves:
        observer.note(f"Serving {server.url} (Ctrl-C stops it)")
        # A first build that was skipped would leave the first edit to wait while Sphinx loads.
        with locked(root, observer):
            jupyter_book.forget_page(root / BUILD_FOLDER / ".state" / "site", "index.ipynb")
        preview = _Preview(server, saves, with_run, observer)
        try:
            for _ in saves:
                try:
                    with locked(root, observer):
                        preview.update(Course.of(load(root)))
                except _NewerSave:
                    observer.note("The run is stopped, since there is a newer save")
                except BootcampError as error:
                    server.show(None, list(map(str, error.diagnostics)))
                    observer.note(str(error))
        finally:
            server.shutdown()


@dataclass
class _Preview:
    """`stale` are the lessons that must still run. `known` has each lesson's digests at the last save."""

    server: PreviewServer
    saves: Saves
    with_run: bool
    observer: Observer
    stale: list[str] = field(default_factory=list)
    known: Mapping[str, object] = field(default_factory=dict)

    def update(self, course: Course) -> None:
        now = fingerprints(course.book, course.editions["solutions"], course.book.data_names)
        changed = [id for id in now if id in self.stale or self.known.get(id) != now[id]]
        self.stale = changed if self.known else _unrun(course)
        self.known = now
        self._show(course)
        # Only now, so that the page does not wait for these rules.
        for finding in (each for each in course.findings("build") if each.severity == "warning"):
            self.observer.warned(finding)
        if self.stale and self.with_run:
            session = building.session_for(course, self.stale, RunOptions(), _UntilSaved(self.observer, self.saves))
            building.execute(course, session, self.observer)
            self.stale = []
            self._show(course)

    def _show(self, course: Course) -> None:
        executions = current_executions(course.book, course.editions["solutions"])
        results = (reported(course.gate, each.result) for each in executions.values())
        errors = [each for each in course.findings() if each.severity == "error"]
        is_safe = not any(each.rule in (LEAK, DOUBT) for each in errors)
        faults = list(map(str, errors))
        faults += [f"{result.source}:{result.line}: {result.reason}" for result in results if result.source]
        self.server.show(building.site_files(course, self.observer) if is_safe else None, faults)
        self.observer.note("\n".join(faults) or "The preview is up to date")


class _NewerSave(Exception):
    """It ends the lessons that are running, as Ctrl-C would."""


class _UntilSaved(Observer):
    """A runner tells of its progress several times a second, which is when we look for a new save."""

    def __init__(self, observer: Observer, saves: Saves) -> None:
        self._observer = observer
        self._saves = saves
        self._jobs: set[str] = set()

    def note(self, message: str) -> None:
        self._observer.note(message)

    def warned(self, warning: Diagnostic) -> None:
        self._observer.warned(warning)

    def progress(self, name: str, state: str) -> None:
        self._jobs.add(name)
        self._observer.progress(name, state)
        if state and self._saves.has_new.is_set():
            for job in self._jobs:
                self._observer.progress(job, "")
            raise _NewerSave


def _unrun(course: Course) -> list[str]:
    book = course.book
    done = current_executions(book, course.editions["solutions"])
    unrecorded = (lesson for lesson in book.lessons if not lesson.recording or changes_since_recording(book, lesson))
    return [lesson.id for lesson in unrecorded if lesson.id not in done]
