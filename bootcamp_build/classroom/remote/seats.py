"""Do to remote seats what `workspaces` and `collection` do to folders. No seat waits for another."""

import asyncio
import shutil
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from jupyter_core.utils import run_sync

from bootcamp_build.classroom import collection
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.remote.connection import Connection, Outcome, Status, Unreachable
from bootcamp_build.classroom.remote.outbox import Outbox
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.classroom.state import Seat
from bootcamp_build.diagnostics import BootcampError
from bootcamp_build.gate.clearance import Cleared
from bootcamp_build.labkit._system.files import holds, write_atomically
from bootcamp_build.labkit._workspace.state import HEARTBEAT, PROGRESS, WorkspaceState

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 2
_DOWNLOADS_AT_ONCE = 8

_Result = TypeVar("_Result")


class RemoteSeats:
    """A copy of each seat's reports is kept in its private folder, so its results outlast its pod."""

    def __init__(self, directory: ClassDirectory, site_of: Callable[[Seat], str]) -> None:
        self._directory = directory
        self._site_of = site_of
        self._outbox = Outbox(directory.folder)
        self._just_delivered: dict[str, ServerStatus] = {}

    def statuses(self, seats: Sequence[Seat]) -> list[ServerStatus]:
        """Fetch each seat's reports, and update one that is behind. Skip the seats that a delivery has just reached."""
        found = self._just_delivered
        self._just_delivered = {}
        others = [seat for seat in seats if seat.id not in found]
        for seat, status in zip(others, self._for_each(others, self._visit), strict=True):
            found[seat.id] = _down(status) if isinstance(status, OSError) else status
        return [found[seat.id] for seat in seats]

    def deliver(self, seats: Sequence[Seat], files: Cleared) -> list[Outcome | OSError]:
        """Make this the course that every seat is to have, and send it to these."""

        async def deliver_one(seat: Seat, connection: Connection) -> Outcome:
            # A seat that hangs is found out sooner by this.
            status, _ = await connection.status()
            outcome = await connection.deliver(self._outbox.pack)
            self._keep_reports(seat, status)
            self._just_delivered[seat.id] = _up(status)
            return outcome

        with self._outbox.sending(files):
            return self._for_each(seats, deliver_one)

    def reset(self, seat: Seat, files: Cleared, lesson_id: str) -> Outcome:
        async def reset_one(seat: Seat, connection: Connection) -> Outcome:
            await connection.deliver(self._outbox.pack)
            return await connection.reset(lesson_id)

        with self._outbox.sending(files):
            (outcome,) = self._for_each([seat], reset_one)
        if isinstance(outcome, OSError):
            raise outcome
        return outcome

    def collect(self, seats: Sequence[Seat], folder: Path) -> list[str]:
        """Fetch each seat's work, once its open files are saved. Return what is missing."""
        downloads = asyncio.Semaphore(_DOWNLOADS_AT_ONCE)

        async def collect_one(seat: Seat, connection: Connection) -> list[str]:
            await self._visit(seat, connection)
            missing = []
            try:
                await connection.save_open_files()
            except OSError:
                missing.append(collection.UNSAVED)
            async with downloads:
                missing += await _fetch(connection, "work", folder / seat.id)
                missing += await _fetch(connection, "home", folder / f"{seat.id}-home")
            with suppress(OSError):
                (folder / f"{seat.id}-home").rmdir()
            return missing

        missing = []
        for seat, found in zip(seats, self._for_each(seats, collect_one), strict=True):
            lines = [f"their work ({found})"] if isinstance(found, OSError) else found
            missing += [f"{seat}: {line}" for line in lines]
        return missing

    def watch(self, statuses: dict[str, ServerStatus], is_closed: threading.Event) -> None:
        """Keep `statuses` and the reports fresh, and the seats up to date, until told to stop."""

        async def follow_the_class() -> None:
            tasks: dict[tuple[Seat, str], asyncio.Task[None]] = {}
            while not is_closed.is_set():
                with suppress(BootcampError, OSError):
                    seats = self._directory.read_state().seats
                    wanted = {(seat, self._site_of(seat)) for seat in seats if not seat.is_closed}
                    for key in tasks.keys() - wanted:
                        tasks.pop(key).cancel()
                    for key in wanted - tasks.keys():
                        tasks[key] = asyncio.create_task(self._follow(*key, statuses))
                await asyncio.sleep(1)

        asyncio.run(follow_the_class())

    async def _follow(self, seat: Seat, site: str, statuses: dict[str, ServerStatus]) -> None:
        connection = Connection(site, seat.token)
        # So that the seats are not all asked at the same moment.
        await asyncio.sleep(seat.number % 50 / 50 * _POLL_SECONDS)
        try:
            while True:
                try:
                    statuses[seat.id] = await self._visit(seat, connection)
                except OSError as error:
                    statuses[seat.id] = _down(error)
                is_well = statuses[seat.id].state == "up" and not statuses[seat.id].detail
                await asyncio.sleep(_POLL_SECONDS if is_well else _RETRY_SECONDS)
        finally:
            await connection.close()

    async def _visit(self, seat: Seat, connection: Connection) -> ServerStatus:
        status, is_new = await connection.status()
        if is_new:
            self._keep_reports(seat, status)
        problem = ""
        if status.version < self._outbox.version:
            try:
                await connection.deliver(self._outbox.pack)
            except OSError as error:
                problem = f"it did not get the course: {error}"
        return _up(status, problem)

    def _keep_reports(self, seat: Seat, status: Status) -> None:
        copy = WorkspaceState(self._directory.private(seat))
        with copy.locked():
            for name in (PROGRESS, HEARTBEAT):
                report = status.reports.get(name)
                data = report[0].encode(errors="replace") if report else b"{}"
                if not holds(copy.folder / name, data):
                    write_atomically(copy.folder / name, data)
            # A heartbeat counts by the time of its file.
            (copy.folder / HEARTBEAT).touch()

    def _for_each(
        self, seats: Iterable[Seat], act: Callable[[Seat, Connection], Awaitable[_Result]]
    ) -> list[_Result | OSError]:
        async def for_one(seat: Seat) -> _Result | OSError:
            connection = Connection(self._site_of(seat), seat.token)
            try:
                return await act(seat, connection)
            except OSError as error:
                return error
            finally:
                await connection.close()

        async def for_all() -> list[_Result | OSError]:
            return await asyncio.gather(*map(for_one, seats))

        return run_sync(for_all)()


def _up(status: Status, problem: str = "") -> ServerStatus:
    return ServerStatus("up", problem, kernels=status.kernels, last_activity=status.last_activity)


def _down(error: OSError) -> ServerStatus:
    return ServerStatus("down" if isinstance(error, Unreachable) else "unknown", str(error))


async def _fetch(connection: Connection, part: str, target: Path) -> list[str]:
    """Return what the seat left out."""
    # One person must not take the room that everyone else's work needs.
    room = shutil.disk_usage(target.parent).free / 2 / _DOWNLOADS_AT_ONCE
    with tempfile.NamedTemporaryFile(dir=target.parent) as archive:
        await connection.download(part, archive.file, room)
        archive.flush()
        return await asyncio.to_thread(collection.unpack_work, Path(archive.name), target, room)
