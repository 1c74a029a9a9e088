"""Bring a class's workspaces and its published folder up to date with the book."""

from collections.abc import Sequence
from pathlib import Path

from bootcamp_build.book.datasets import DataStore
from bootcamp_build.build.course import Course
from bootcamp_build.build.locks import locked
from bootcamp_build.build.observer import QUIET, Observer
from bootcamp_build.classroom import publishing, workspaces
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.placement import account_header
from bootcamp_build.classroom.state import ClassState
from bootcamp_build.diagnostics import MachineError, choices
from bootcamp_build.gate.clearance import Cleared, joined
from bootcamp_build.gate.data_sets import require_clear
from bootcamp_build.model.book import Book
from bootcamp_build.render.exercises import answer_files
from bootcamp_build.render.workspace import cluster_settings


def fetched_data(book: Book, observer: Observer) -> DataStore:
    store = DataStore(book, observer.progress)
    if not all(map(store.is_intact, book.data_names)):
        with locked(book.root, observer):
            store.fetch(book.data_names)
    return store


def class_files(course: Course, state: ClassState, runner: str | None = None) -> Cleared:
    """Return all that goes to a workspace: the attendee edition, a cluster's settings and the released answers."""
    files = {**course.editions["attendee"].files, **cluster_settings(course.book, runner or state.options.runner)}
    answers = answer_files(course.book, course.editions, state.released)
    return joined(course.clear(files, "attendees", QUIET), course.clear(answers, "staff", QUIET))


def deliver(directory: ClassDirectory, course: Course, state: ClassState, observer: Observer) -> list[str]:
    """Bring the seats and the published folder up to date. Return a message for each seat that could not be."""
    if state.published:
        publish(directory, course, state, observer)
    directory.keep_index(files := class_files(course, state))
    seats = () if state.options.kubernetes else state.seats
    return workspaces.deliver(directory, seats, files, DataStore(course.book, observer.progress), observer.note)


def require_delivered(failures: Sequence[str]) -> None:
    if failures:
        raise MachineError(f"{len(failures)} of the workspaces did not get the course. {failures[0]}")


def publish(
    directory: ClassDirectory, course: Course, state: ClassState, observer: Observer, with_job: bool = False
) -> None:
    """Update the published folder. The admin's files need the scheduler, so they are written only `with_job`."""
    book, folder, options = course.book, Path(state.published), state.account_options
    files = class_files(course, state, options.runner)
    admin = publishing.admin_files(folder, book, account_header(book, options, observer.note)) if with_job else None
    store = fetched_data(book, observer)
    for name in publishing.data_to_copy(folder, book, store):
        require_clear(course.gate, name, store.folder_of(name))
    others = course.clear(publishing.files_beside(book, files, store, admin), "attendees", observer)
    if edited := publishing.publish(folder, book, files, others, store):
        observer.note(f"Someone has edited these in {folder}, so they are not updated: {choices(edited, 8)}")
    directory.keep_index(files)
