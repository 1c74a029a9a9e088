"""Seats on Kubernetes. The instructor applies our manifests, and we reach each pod as its attendee does."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bootcamp_build.book.load import load
from bootcamp_build.classroom import kubernetes
from bootcamp_build.classroom.handouts import Address, Card
from bootcamp_build.classroom.remote.connection import Unreachable
from bootcamp_build.classroom.remote.seats import RemoteSeats
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.classroom.state import Seat
from bootcamp_build.classroom.workspaces import Receipt
from bootcamp_build.diagnostics import UsageError, choices
from bootcamp_build.doctor.on_node import gpu_monitor
from bootcamp_build.gate.clearance import Cleared, Gate
from bootcamp_build.gate.writing import write
from bootcamp_build.model.book import Book
from bootcamp_build.steps import delivering
from bootcamp_build.steps.course import Course, read
from bootcamp_build.steps.observer import QUIET
from bootcamp_build.steps.venues.venue import Change, Venue

_NO_HOST = "the seats have no address until you give `class up` the cluster's name, with --host"


@dataclass
class Pods(Venue):
    """With `is_off_line`, no seat is contacted."""

    is_off_line: bool = False

    def __post_init__(self) -> None:
        if not self.state.label:
            self.state = replace(self.state, label=kubernetes.label_for(load(self.directory.root)))
        self._remote = RemoteSeats(self.directory, lambda seat: kubernetes.site_of(self.state, seat))

    def up(self, course: Course, change: Change) -> list[Card]:
        self.is_off_line = not change.with_start
        self._write_manifests(course.book, is_up=True)
        self.observer.note("\n".join(self.state.changes_since(change.before)))
        undelivered = self.deliver(course)
        cards = self.write_handouts(course.book)
        delivering.require_delivered(undelivered)
        return cards

    def down(self, seat: Seat | None) -> None:
        # The last results, for `class status` and the board.
        self.statuses()
        course = read(self.directory.root, QUIET, event=self.state.event, variant=self.state.variant)
        self._write_manifests(course.book, is_up=bool(seat) and not self.state.is_down)

    def after_down(self, seat: Seat | None) -> str:
        return "Run `class collect` before that, since it can reach only seats that are up"

    def statuses(self) -> list[ServerStatus]:
        if not self._is_reachable:
            unknown = ServerStatus("unknown", f"kubectl get pods -l bootcamp/class={self.state.label}")
            return [unknown] * len(self.state.seats)
        return self._remote.statuses(self.state.seats)

    def watch(self, statuses: dict[str, ServerStatus], is_closed: threading.Event) -> None:
        if self._is_reachable:
            self._remote.watch(statuses, is_closed)

    def cards(self, statuses: Sequence[ServerStatus]) -> list[Card]:
        reader = self.directory.report_reader()
        cards = []
        for seat, status in zip(self.state.seats, statuses, strict=True):
            address = Address(kubernetes.site_of(self.state, seat))
            report = reader.of_workspace(self.directory.private(seat))
            cards.append(Card(seat, kubernetes.name_of(self.state, seat), address, status, report))
        return cards

    def reset(self, seat: Seat, files: Cleared, lesson_id: str) -> tuple[str, Sequence[str]]:
        self._require_a_host()
        outcome = self._remote.reset(seat, files, lesson_id)
        return outcome.backup, outcome.moved

    def collect(self, folder: Path) -> list[str]:
        self._require_a_host()
        return self._remote.collect(self.state.seats, folder)

    def _deliver_to_seats(self, course: Course, files: Cleared) -> tuple[list[Receipt], list[str]]:
        seats = [seat for seat in self.state.seats if self._is_reachable and not seat.is_closed]
        receipts = []
        failures = []
        away = {}
        for seat, outcome in zip(seats, self._remote.deliver(seats, files), strict=True):
            if isinstance(outcome, Unreachable):
                away[str(seat)] = outcome
            elif isinstance(outcome, OSError):
                failures.append(f"{seat}: {outcome}")
            else:
                receipts.append(Receipt(seat, outcome.changed, outcome.beside))
        if away:
            first = next(iter(away))
            self.observer.note(f"Not reached: {choices(away, 8)}. For {first}, {away[first]}")
            self.observer.note("They catch up as soon as `class board`, `class status` or `class up` reaches them")
        return receipts, failures

    @property
    def own_host(self) -> None:
        """--host names the cluster."""

    @property
    def _is_reachable(self) -> bool:
        return bool(self.state.options.host) and not self.is_off_line

    def _require_a_host(self) -> None:
        if self.state.seats and not self._is_reachable:
            raise UsageError(_NO_HOST)

    def _write_manifests(self, book: Book, is_up: bool) -> None:
        folder = self.directory.folder / kubernetes.FOLDER
        files = kubernetes.manifests(book, self.state, gpu_monitor.script(), is_up)
        self.state = replace(self.state, is_down=not is_up)
        self.state.write(self.directory.folder)
        write(folder, Gate(book).clear(files, "staff"))
        for name in set(kubernetes.OPTIONAL_FILES) - files.keys():
            (folder / name).unlink(missing_ok=True)
        if is_up:
            self.observer.note("\n".join(kubernetes.advice(book, self.state.options)))
        does = "brings the cluster up to date" if is_up else "stops the seats and the tests, and keeps the volumes"
        self.observer.note(f"This {does}: kubectl apply --server-side -f {folder}")
