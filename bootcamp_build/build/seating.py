"""The steps that the commands in `teaching` share: open a class, start its seats, and write its handouts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bootcamp_build.backends import sandbox
from bootcamp_build.book.load import load
from bootcamp_build.book.sources import find_root
from bootcamp_build.build import steps
from bootcamp_build.build.course import Course
from bootcamp_build.build.locks import holding
from bootcamp_build.build.observer import Observer, showing_progress
from bootcamp_build.classroom import handouts, isolation, kubernetes, location, servers
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.handouts import Card
from bootcamp_build.classroom.placement import Placement, environment_of
from bootcamp_build.classroom.serve.spec import ServerSpec
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.classroom.state import ClassState, Seat, SeatOptions
from bootcamp_build.diagnostics import UsageError, choices
from bootcamp_build.doctor.on_node import gpu_monitor
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.gate.writing import write
from bootcamp_build.model.book import Book

_QUEUE_SECONDS = 15


@contextmanager
def open_class(
    start: Path, observer: Observer, is_new: bool = False, place: Path | None = None
) -> Iterator[tuple[ClassDirectory, ClassState]]:
    """Lock the class and read its state. It has a lock of its own, so that a long build does not block it.

    With a `place`, the class is the one there. If there is none, it moves there.
    """
    directory = ClassDirectory(root := find_root(start))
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
    if others := list(location.classes_without_a_book()):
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


def for_event(state: ClassState, event: str | None, observer: Observer) -> ClassState:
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
    image = steps.image_for(course, environment_of(course.book, options), options.container, observer)
    return placement.inside(image.engine, image.reference, readable, hidden)


def isolated(
    placement: Placement, directory: ClassDirectory, course: Course, options: SeatOptions, observer: Observer
) -> Placement:
    """Put seats in their container or in a sandbox, unless the instructor trusts them."""
    directory.data.mkdir(exist_ok=True)
    readable = [directory.data, *isolation.shared_folders(options)]
    hidden = isolation.hidden_folders(course.book, directory)
    if options.container:
        return in_the_image(placement, course, options, readable, hidden, observer)
    if options.trust_attendees:
        observer.note(f"warning: with --trust-attendees, {isolation.TRUSTED}")
        return placement
    isolation.require_a_sandbox(options, placement.is_batch)
    return placement.inside(sandbox.NAME, "", readable, hidden)


def unisolated(directory: ClassDirectory, seats: Sequence[Seat], statuses: Sequence[ServerStatus]) -> list[Seat]:
    """Return the seats that are running with no sandbox."""
    found = []
    for seat, status in zip(seats, statuses, strict=True):
        with suppress(OSError, ValueError, TypeError):
            if status.state != "down" and not ServerSpec.read(directory.private(seat)).engine:
                found.append(seat)
    return found


def start_seats(
    directory: ClassDirectory, placement: Placement, ports: Mapping[Seat, int], book: Book, observer: Observer
) -> list[str]:
    """Start these seats. Return a message for each that did not come up and is not waiting in a queue."""
    specs = {
        directory.private(seat): placement.spec(directory.workspace(seat), seat.token, port, seat.number)
        for seat, port in ports.items()
    }
    scripts = {directory.private(seat): placement.script(seat.number) for seat in ports}
    if specs and not placement.is_batch:
        directory.claim()
    # A declared secret may have any name, so the seat itself could not tell it from other variables.
    blanks = dict.fromkeys(book.secret_names, "")
    with showing_progress("seats", observer) as on_progress:
        statuses = servers.start(specs, placement.scheduler, scripts, on_progress, blanks, _QUEUE_SECONDS)
    failed = {folder: status for folder, status in statuses.items() if status.state in ("down", "starting")}
    return [f"{folder.name}: {servers.explain_failure(folder, status)}" for folder, status in failed.items()]


def write_manifests(
    directory: ClassDirectory, book: Book, state: ClassState, observer: Observer, replicas: int
) -> None:
    files = kubernetes.manifests(book, state, gpu_monitor.script(), replicas)
    state.write(directory.folder)
    write(directory.folder / kubernetes.FOLDER, Gate(book).clear(files, "staff"))
    if replicas and (advice := kubernetes.advice(book, state.options)):
        observer.note("\n".join(advice))
    does = "brings the cluster up to date" if replicas else "stops the seats, and keeps their volumes"
    observer.note(f"This {does}: kubectl apply --server-side -f {directory.folder / kubernetes.FOLDER}")


def write_handouts(directory: ClassDirectory, state: ClassState, book: Book | None, observer: Observer) -> list[Card]:
    is_on_cluster = state.options.kubernetes
    cards = kubernetes.cards(book or load(directory.root), state) if is_on_cluster else directory.cards(state)
    if book:
        write(directory.folder, Gate(book).clear(handouts.handouts(book, cards), "staff"))
    table = directory.folder / handouts.TABLE
    observer.note(f"Addresses and tokens are in {table}, and for printing in {handouts.CARDS}")
    if unplaced := sum(not card.address.site for card in cards):
        observer.note(f"Seats that have no address until their jobs run: {unplaced}")
    if book and (moved := directory.update_addresses(cards)):
        observer.note(f"These have a new address, so give them their cards again: {choices(map(str, moved), 30)}")
    return cards
