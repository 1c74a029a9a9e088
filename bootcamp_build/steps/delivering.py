"""Bring a class's workspaces and its published folder up to date with the book."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bootcamp_build.classroom import publishing
from bootcamp_build.classroom.class_data import keep
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.identities import Releases
from bootcamp_build.classroom.placement import account_header
from bootcamp_build.classroom.state import ClassState
from bootcamp_build.datasets import DataStore
from bootcamp_build.diagnostics import MachineError, choices
from bootcamp_build.gate.clearance import Cleared, joined
from bootcamp_build.gate.data_sets import require_clear
from bootcamp_build.labkit._workspace.course import INDEX_FILE
from bootcamp_build.model.book import Book
from bootcamp_build.packaging.images import context_files
from bootcamp_build.render.exercises import answer_files
from bootcamp_build.render.workspace import cluster_settings
from bootcamp_build.steps.course import Course
from bootcamp_build.steps.locks import locked
from bootcamp_build.steps.observer import QUIET, Observer


def fetched_data(book: Book, observer: Observer) -> DataStore:
    store = DataStore(book, observer.progress)
    if not all(map(store.is_intact, book.data_names)):
        with locked(book.root, observer):
            store.fetch(book.data_names)
    return store


def class_data(directory: ClassDirectory, book: Book, observer: Observer) -> DataStore:
    kept = DataStore(book, observer.progress, directory.data)
    missing = [name for name in book.data_names if not kept.folder_of(name).exists()]
    if missing:
        store = fetched_data(book, observer)
        for name in missing:
            keep(store.folder_of(name), kept.folder_of(name))
    return kept


def class_files(
    directory: ClassDirectory, course: Course, state: ClassState, observer: Observer, releasing: Releases | None = None
) -> Cleared:
    """Return the attendee edition with the class's keys and released answers, and save both with the class."""
    book = course.book
    files = dict(course.editions["attendee"].files)
    answers = answer_files(book, course.editions, [lesson.id for lesson in book.lessons])
    identities = directory.identities(state).for_course({**files, **answers}, observer.note)
    identities.release(releasing or {})
    released = identities.for_attendees(files[f"labkit/{INDEX_FILE}"], answers)
    # deployment.md needs them, once the workspace has been taken home.
    for name in {lab.environment for lab in book.labs}:
        files |= {f"containers/{name}/{path}": data for path, data in context_files(book, name, {}).items()}
    cleared = joined(course.clear(files, "attendees", QUIET), course.clear(released, "staff", QUIET))
    identities.write(directory.folder)
    replace(state, released=()).write(directory.folder)
    directory.keep_index(cleared)
    return cleared


def for_runner(course: Course, files: Cleared, runner: str | None) -> Cleared:
    return joined(files, course.clear(cluster_settings(course.book, runner), "attendees", QUIET))


def require_delivered(failures: Sequence[str]) -> None:
    if failures:
        raise MachineError(f"{len(failures)} of the workspaces did not get the course. {failures[0]}")


def publish(course: Course, files: Cleared, state: ClassState, observer: Observer, with_job: bool = False) -> None:
    """Update the published folder. The admin's files need the scheduler, so they are written only `with_job`."""
    book = course.book
    folder = Path(state.published)
    options = state.account_options
    files = for_runner(course, files, options.runner or state.options.runner)
    admin = publishing.admin_files(folder, book, account_header(book, options, observer.note)) if with_job else None
    store = fetched_data(book, observer)
    for name in publishing.data_to_copy(folder, book, store):
        require_clear(course.gate, name, store.folder_of(name))
    others = course.clear(publishing.files_beside(book, files, store, admin), "attendees", observer)
    edited = publishing.publish(folder, book, files, others, store)
    if edited:
        observer.note(f"Someone has edited these in {folder}, so they are not updated: {choices(edited, 8)}")
