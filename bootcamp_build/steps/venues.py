"""Where a class's seats run: as servers that we start, or as pods that a cluster starts from our manifests."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bootcamp_build.backends import sandbox
from bootcamp_build.book.load import load
from bootcamp_build.classroom import handouts, isolation, kubernetes, servers
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.handouts import Card
from bootcamp_build.classroom.placement import Placement
from bootcamp_build.classroom.serve.spec import ServerSpec
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.classroom.state import ClassState, Seat
from bootcamp_build.diagnostics import MachineError, UsageError, choices
from bootcamp_build.doctor.on_node import gpu_monitor
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.gate.writing import write
from bootcamp_build.model.book import Book
from bootcamp_build.steps import delivering
from bootcamp_build.steps.course import Course
from bootcamp_build.steps.observer import Observer, showing_progress
from bootcamp_build.steps.seating import in_the_image

_QUEUE_SECONDS = 15


@dataclass(frozen=True)
class Change:
    """What `class up` is to do. `statuses` are those of the new state's seats, and `is_new_port` overrides theirs."""

    before: ClassState
    statuses: Sequence[ServerStatus]
    with_start: bool
    is_new_port: bool


@dataclass
class Venue(ABC):
    directory: ClassDirectory
    state: ClassState
    observer: Observer

    @property
    @abstractmethod
    def reachable_seats(self) -> Sequence[Seat]:
        """The seats whose workspaces this machine can read and write."""

    @abstractmethod
    def up(self, course: Course, change: Change) -> list[Card]:
        """Save the state, and bring the seats up to date with it and with the course."""

    @abstractmethod
    def down(self, seat: Seat | None) -> None:
        """Stop one seat, or all."""

    @abstractmethod
    def cards(self, book: Book | None) -> list[Card]: ...

    def require_workspaces(self, otherwise: str) -> None:
        """Refuse a command that would have nobody's workspace to act on."""
        if self.state.seats and not self.reachable_seats and not self.state.published:
            raise UsageError(otherwise)

    def write_handouts(self, book: Book | None) -> list[Card]:
        cards = self.cards(book)
        folder = self.directory.folder
        if book:
            write(folder, Gate(book).clear(handouts.handouts(book, cards), "staff"))
        self.observer.note(
            f"Addresses and tokens are in {folder / handouts.TABLE}, and for printing in {handouts.CARDS}"
        )
        unplaced = sum(not card.address.site for card in cards)
        if unplaced:
            self.observer.note(f"Seats that have no address until their jobs run: {unplaced}")
        moved = self.directory.update_addresses(cards) if book else []
        if moved:
            names = choices(map(str, moved), 30)
            self.observer.note(f"These have a new address, so give them their cards again: {names}")
        return cards


def venue_of(directory: ClassDirectory, state: ClassState, observer: Observer) -> Venue:
    return (Pods if state.options.kubernetes else Servers)(directory, state, observer)


class Servers(Venue):
    """JupyterLabs on this machine, or as a scheduler's jobs."""

    @property
    def reachable_seats(self) -> Sequence[Seat]:
        return self.state.seats

    def cards(self, book: Book | None) -> list[Card]:
        return self.directory.cards(self.state)

    def up(self, course: Course, change: Change) -> list[Card]:
        placement = Placement.of(course.book, self.state.options, self.observer.note, change.with_start)
        if change.with_start:
            placement = self._isolated(placement, course)
        delivering.class_data(self.directory, course.book, self.observer)
        self.state = replace(self.state, has_jobs=placement.is_batch)
        self.state.write(self.directory.folder)
        self._report(placement, change)
        strays = 0 if change.before.seats else servers.stop_strays(self.directory.folder, placement.is_batch)
        if strays:
            self.observer.note(f"Stopped {strays} servers of an earlier class, whose folder was deleted")
        undelivered = delivering.deliver(self.directory, course, self.state, self.state.seats, self.observer)
        # One that is merely slow to answer may hold someone's running kernel.
        ports = {
            seat: (0 if change.is_new_port else status.port) or self.state.port_of(seat)
            for seat, status in zip(self.state.seats, change.statuses, strict=True)
            if change.with_start and not seat.is_closed and status.state == "down"
        }
        try:
            failures = self._start(placement, ports, course.book)
        finally:
            cards = self.write_handouts(course.book)
        if failures:
            raise MachineError(f"{len(failures)} of {len(cards)} seats did not start. {failures[0]}")
        delivering.require_delivered(undelivered)
        return cards

    def down(self, seat: Seat | None) -> None:
        servers.stop(list(map(self.directory.private, [seat] if seat else self.state.seats)))
        if not seat:
            servers.stop_strays(self.directory.folder, self.state.has_jobs)
            self.directory.release()

    def _isolated(self, placement: Placement, course: Course) -> Placement:
        """Put seats in their container or in a sandbox, unless the instructor trusts them."""
        options = self.state.options
        self.directory.data.mkdir(exist_ok=True)
        readable = [self.directory.data, *isolation.shared_folders(options)]
        hidden = isolation.hidden_folders(course.book, self.directory)
        if options.container:
            return in_the_image(placement, course, options, readable, hidden, self.observer)
        if options.trust_attendees:
            self.observer.note(f"warning: with --trust-attendees, {isolation.TRUSTED}")
            return placement
        isolation.require_a_sandbox(options, placement.is_batch)
        return placement.inside(sandbox.NAME, "", readable, hidden)

    def _report(self, placement: Placement, change: Change) -> None:
        note = self.observer.note
        options = self.state.options
        note("\n".join(self.state.changes_since(change.before)))
        for warning in placement.warnings(sum(not seat.is_closed for seat in self.state.seats)):
            note(f"warning: {warning}")
        statuses = zip(self.state.seats, change.statuses, strict=True)
        running = [seat for seat, status in statuses if status.state != "down"]
        if running and replace(options, host=None) != replace(change.before.options, host=None):
            note("Seats that are up keep the flags that they were started with, until `bootcamp class down`")
        exposed = [seat for seat in running if not options.trust_attendees and self._has_no_sandbox(seat)]
        if exposed:
            fix = "Run `bootcamp class down` and then `class up` to give them one"
            note(f"warning: these still run as you, with no sandbox: {choices(map(str, exposed), 8)}. {fix}")

    def _has_no_sandbox(self, seat: Seat) -> bool:
        with suppress(OSError, ValueError, TypeError):
            return not ServerSpec.read(self.directory.private(seat)).engine
        return False

    def _start(self, placement: Placement, ports: Mapping[Seat, int], book: Book) -> list[str]:
        """Start these seats. Return a message for each that did not come up and is not waiting in a queue."""
        directory = self.directory
        specs = {
            directory.private(seat): placement.spec(directory.workspace(seat), seat.token, port, seat.number)
            for seat, port in ports.items()
        }
        scripts = {directory.private(seat): placement.script(seat.number) for seat in ports}
        if specs and not placement.is_batch:
            directory.claim()
        # A declared secret may have any name, so the seat itself could not tell it from other variables.
        blanks = dict.fromkeys(book.secret_names, "")
        with showing_progress("seats", self.observer) as on_progress:
            statuses = servers.start(specs, placement.scheduler, scripts, on_progress, blanks, _QUEUE_SECONDS)
        failed = {folder: status for folder, status in statuses.items() if status.state in ("down", "starting")}
        return [f"{folder.name}: {servers.explain_failure(folder, status)}" for folder, status in failed.items()]


class Pods(Venue):
    """Seats on Kubernetes. We write the manifests, and the instructor applies them."""

    @property
    def reachable_seats(self) -> Sequence[Seat]:
        return ()

    def cards(self, book: Book | None) -> list[Card]:
        return kubernetes.cards(book or load(self.directory.root), self.state)

    def up(self, course: Course, change: Change) -> list[Card]:
        self._write_manifests(course.book, replicas=1)
        return self.write_handouts(course.book)

    def down(self, seat: Seat | None) -> None:
        self._write_manifests(load(self.directory.root), replicas=int(bool(seat)))

    def _write_manifests(self, book: Book, replicas: int) -> None:
        folder = self.directory.folder / kubernetes.FOLDER
        files = kubernetes.manifests(book, self.state, gpu_monitor.script(), replicas)
        self.state.write(self.directory.folder)
        write(folder, Gate(book).clear(files, "staff"))
        advice = kubernetes.advice(book, self.state.options) if replicas else []
        if advice:
            self.observer.note("\n".join(advice))
        does = "brings the cluster up to date" if replicas else "stops the seats, and keeps their volumes"
        self.observer.note(f"This {does}: kubectl apply --server-side -f {folder}")
