"""What every place for seats must be able to do, and the steps that they share."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bootcamp_build.classroom import handouts, workspaces
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.handouts import Card
from bootcamp_build.classroom.identities import Releases
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.classroom.state import ClassState, Seat
from bootcamp_build.classroom.workspaces import Receipt
from bootcamp_build.diagnostics import choices
from bootcamp_build.gate.clearance import Cleared, Gate
from bootcamp_build.gate.writing import write
from bootcamp_build.model.book import Book
from bootcamp_build.steps import delivering
from bootcamp_build.steps.course import Course
from bootcamp_build.steps.observer import Observer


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

    @abstractmethod
    def up(self, course: Course, change: Change) -> list[Card]:
        """Save the state, and bring the seats up to date with it and with the course."""

    @abstractmethod
    def down(self, seat: Seat | None) -> None:
        """Stop one seat, or all."""

    @abstractmethod
    def after_down(self, seat: Seat | None) -> str:
        """Tell the instructor what becomes of the work."""

    @abstractmethod
    def statuses(self) -> list[ServerStatus]:
        """Ask each seat how it is."""

    @abstractmethod
    def watch(self, statuses: dict[str, ServerStatus], is_closed: threading.Event) -> None:
        """Keep the statuses of the seats fresh, by id, until the event is set. People may join meanwhile."""

    @abstractmethod
    def cards(self, statuses: Sequence[ServerStatus]) -> list[Card]: ...

    @abstractmethod
    def reset(self, seat: Seat, files: Cleared, lesson_id: str) -> tuple[str, Sequence[str]]:
        """Restore one lesson. Return the backup's folder, and the files that were moved there."""

    @abstractmethod
    def collect(self, folder: Path) -> list[str]:
        """Copy each seat's work. Return what is missing."""

    @abstractmethod
    def _deliver_to_seats(self, course: Course, files: Cleared) -> tuple[list[Receipt], list[str]]: ...

    @property
    def own_host(self) -> str | None:
        """The name by which people reach this machine, if the class was given it."""
        return self.state.options.host

    def deliver(self, course: Course, releasing: Releases | None = None) -> list[str]:
        """Bring the seats and the published folder up to date. Return a message for each seat that failed."""
        files = delivering.class_files(self.directory, course, self.state, self.observer, releasing)
        if self.state.published:
            delivering.publish(course, files, self.state, self.observer)
        if not self.state.seats:
            return []
        files = delivering.for_runner(course, files, self.state.options.runner)
        receipts, failures = self._deliver_to_seats(course, files)
        for line in workspaces.describe(receipts):
            self.observer.note(line)
        return failures

    def everyone(self, statuses: Mapping[str, ServerStatus]) -> list[Card]:
        """Return the cards of the seats and of the accounts, without asking any seat."""
        known = [statuses.get(seat.id, ServerStatus("unknown")) for seat in self.state.seats]
        return [*self.cards(known), *self.directory.account_cards(self.state)]

    def write_handouts(self, book: Book | None) -> list[Card]:
        cards = self.cards(self.statuses())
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
