"""Seats that we start: JupyterLabs on this machine, or as a scheduler's jobs. Their workspaces are folders here."""

import logging
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bootcamp_build.backends import sandbox
from bootcamp_build.classroom import collection, isolation, servers, workspaces
from bootcamp_build.classroom.handouts import Card
from bootcamp_build.classroom.placement import Placement
from bootcamp_build.classroom.serve.spec import ServerSpec
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.classroom.state import Seat
from bootcamp_build.classroom.workspaces import Receipt
from bootcamp_build.diagnostics import BootcampError, MachineError, choices
from bootcamp_build.gate.clearance import Cleared
from bootcamp_build.labkit._cluster.scheduler import SchedulerError
from bootcamp_build.model.book import Book
from bootcamp_build.steps import delivering
from bootcamp_build.steps.course import Course
from bootcamp_build.steps.observer import showing_progress
from bootcamp_build.steps.seating import in_the_image
from bootcamp_build.steps.venues.venue import Change, Venue

log = logging.getLogger(__name__)
_QUEUE_SECONDS = 15
# Asking every seat, and the scheduler, is too slow and too rude to do for each of the board's requests.
_STATUS_SECONDS = 10


class Servers(Venue):
    def statuses(self) -> list[ServerStatus]:
        return self.directory.statuses(self.state.seats)

    def watch(self, statuses: dict[str, ServerStatus], is_closed: threading.Event) -> None:
        while not is_closed.is_set():
            try:
                seats = self.directory.read_state().seats
                statuses.update(zip((seat.id for seat in seats), self.directory.statuses(seats), strict=True))
            except (BootcampError, SchedulerError, OSError):
                log.debug("the seats' states are unknown", exc_info=True)
                statuses.clear()
            is_closed.wait(_STATUS_SECONDS)

    def cards(self, statuses: Sequence[ServerStatus]) -> list[Card]:
        return self.directory.cards(self.state, statuses)

    def reset(self, seat: Seat, files: Cleared, lesson_id: str) -> tuple[str, Sequence[str]]:
        backup, moved = workspaces.reset(self.directory, seat, files, lesson_id)
        return str(backup), moved

    def collect(self, folder: Path) -> list[str]:
        return collection.collect_seats(self.directory, self.state.seats, folder)

    def _deliver_to_seats(self, course: Course, files: Cleared) -> tuple[list[Receipt], list[str]]:
        data = delivering.class_data(self.directory, course.book, self.observer)
        return workspaces.deliver(self.directory, self.state.seats, files, data)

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
        undelivered = self.deliver(course)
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

    def after_down(self, seat: Seat | None) -> str:
        kept = self.directory.folder / "workspaces"
        return f"{seat or 'The class'} is down. All work is kept in {kept}" if self.state.seats else ""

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
