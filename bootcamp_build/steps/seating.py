"""The steps that the commands in `teaching` share: find a class, move it if need be, and open it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bootcamp_build.book.sources import find_root
from bootcamp_build.classroom import location
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.placement import Placement, environment_of
from bootcamp_build.classroom.state import ClassState, SeatOptions
from bootcamp_build.diagnostics import UsageError, choices
from bootcamp_build.packaging.images import ImageBuilder
from bootcamp_build.steps import building
from bootcamp_build.steps.course import Course
from bootcamp_build.steps.locks import holding
from bootcamp_build.steps.observer import Observer


@contextmanager
def open_class(
    start: Path, observer: Observer, is_new: bool = False, place: Path | None = None
) -> Iterator[tuple[ClassDirectory, ClassState]]:
    """Lock the class and read its state. It has a lock of its own, so that a long build does not block it.

    With a `place`, the class is the one there. If there is none, it moves there.
    """
    root = find_root(start)
    directory = ClassDirectory(root)
    if place:
        place = _checked_place(root, place)
        if ClassDirectory(root, place).has_class() or not directory.has_class():
            directory = ClassDirectory(root, place)
    if not is_new and not directory.has_class():
        raise UsageError(_no_class())
    if not directory.has_class():
        observer.note(f"The class is kept in {directory.folder}")
    elif location.is_in_the_build_folder(root, directory.folder) or place not in (None, directory.folder):
        directory = _moved(directory, place, observer)
    directory.make()
    with holding(directory.folder / "lock", "command on this class", observer):
        directory.check_machine()
        location.remember(root, directory.folder)
        yield directory, directory.restore_state(observer.note)


def _checked_place(root: Path, place: Path) -> Path:
    place = place.resolve()
    if place.is_relative_to(root.resolve()):
        raise UsageError(f"{place} is inside the book, where a clean would delete everyone's work; name another folder")
    if place.is_dir() and any(place.iterdir()) and not ClassDirectory(root, place).has_class():
        raise UsageError(f"{place} holds other files; name a new or empty folder")
    return place


def _no_class() -> str:
    message = "there is no class yet; start one with `bootcamp class up ROSTER`, or `class publish DIR`"
    others = list(location.classes_without_a_book())
    if others:
        message += f". If this book has moved, `class up --folder DIR` takes up its class: {choices(map(str, others))}"
    return message


def _moved(directory: ClassDirectory, place: Path | None, observer: Observer) -> ClassDirectory:
    target = place or location.default_folder(directory.root)
    with holding(directory.folder / "lock", "command on this class", observer):
        directory.check_machine()
        statuses = directory.statuses(directory.restore_state(observer.note).seats)
        is_down = all(each.state == "down" for each in statuses)
        if place and not is_down:
            raise UsageError(f"seats are up in {directory.folder}; run `bootcamp class down` before you move the class")
        if not location.move(directory.folder, target, may_copy=is_down):
            observer.note(f"warning: the class stays in {directory.folder} until `class down`, so do not delete that")
            return directory
        location.remember(directory.root, target)
    observer.note(f"The class has moved to {target}, with its tokens and work")
    return ClassDirectory(directory.root, target)


def for_part(state: ClassState, event: str | None, variant: str | None, observer: Observer) -> ClassState:
    if variant is not None:
        state = replace(state, variant=variant)
    if event is None or event == state.event:
        return state
    if state.has_people:
        observer.note(
            "The class that is here keeps its people and their work, and gets these lessons. "
            "For other people, run `bootcamp class down`, and move away the folder that _build/class leads to"
        )
    return replace(state, event=event)


def in_the_image(
    placement: Placement,
    course: Course,
    options: SeatOptions,
    readable: Sequence[Path],
    hidden: Sequence[Path],
    observer: Observer,
) -> Placement:
    assert options.container
    environment = environment_of(course.book, options)
    image = building.image_for(course, environment, ImageBuilder(course.book, environment, options.container), observer)
    return placement.inside(image.engine, image.reference, readable, hidden)
