"""A class's folder, which only its owner can enter."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from bootcamp_build.classroom import location, recovery, servers
from bootcamp_build.classroom.handouts import Address, Card, address_of
from bootcamp_build.classroom.identities import Identities
from bootcamp_build.classroom.report_reader import ReportReader, inbox_files
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.classroom.state import STATE_FILE, ClassState, DamagedState, Seat, new_token
from bootcamp_build.classroom.variants import as_one
from bootcamp_build.diagnostics import UsageError, choices
from bootcamp_build.labkit._system.files import Files, Private, write_atomically
from bootcamp_build.labkit._workspace.course import INDEX_FILE, LessonEntry, parse_index
from bootcamp_build.labkit._workspace.delivery import Delivery
from bootcamp_build.labkit._workspace.state import INBOX, WorkspaceState
from bootcamp_build.labkit._workspace.subscription import COURSE


class ClassDirectory:
    def __init__(self, root: Path, folder: Path | None = None) -> None:
        self.root = root
        self.folder = folder or location.find(root)
        self._machine = self.folder / "machine"
        self._report_reader = ReportReader([])

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def make(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.chmod(0o700)

    def has_class(self) -> bool:
        return (self.folder / STATE_FILE).exists() or recovery.rebuild(self.folder)[0].has_people

    def read_state(self) -> ClassState:
        return ClassState.read(self.folder)

    def restore_state(self, note: Callable[[str], None]) -> ClassState:
        """Read the class's record. If it is damaged or gone, rebuild it. Hold the class's lock."""
        with suppress(DamagedState):
            state = self.read_state()
            if state.has_people:
                return state
        state, renewed = recovery.rebuild(self.folder)
        path = self.folder / STATE_FILE
        if path.exists():
            kept = path.rename(path.with_name(time.strftime("class.damaged-%Y-%m-%d-%H%M%S.json")))
            note(f"{path} was damaged, and is kept as {kept.name}")
        if state.has_people:
            state.write(self.folder)
            note("The class's record is rebuilt from its workspaces. If it had flags, give them to `class up` again")
        if renewed:
            note(f"These have new tokens, so give them their cards again: {choices(map(str, renewed), 30)}")
        return state

    def workspace(self, seat: Seat) -> Path:
        return self.folder / "workspaces" / seat.id

    def private(self, seat: Seat) -> Path:
        return self.folder / "private" / seat.id

    def identities(self, state: ClassState) -> Identities:
        """If the record is missing, a workspace or the published folder still has the course as it was delivered."""
        found = Identities.read(self.folder)
        if found:
            return found
        courses = (WorkspaceState(self.workspace(seat)).originals() for seat in state.seats)
        delivered = Delivery.of_folder(Path(state.published, COURSE)).files if state.published else {}
        return Identities.of_delivered(delivered or next(filter(None, courses), {}), state.released)

    def keep_index(self, files: Files) -> None:
        """Keep the list of checks that was delivered, so that the board works while the book is being edited."""
        write_atomically(self.folder / INDEX_FILE, files[f"labkit/{INDEX_FILE}"])

    def lessons(self) -> list[LessonEntry]:
        with suppress(FileNotFoundError, ValueError):
            return as_one(parse_index((self.folder / INDEX_FILE).read_bytes()))
        return []

    def report_reader(self) -> ReportReader:
        """A reader remembers what it has parsed, so it is replaced only when a delivery changes the lessons."""
        lessons = self.lessons()
        if lessons != self._report_reader.lessons:
            self._report_reader = ReportReader(lessons)
        return self._report_reader

    def board_token(self) -> str:
        """It lasts as long as the class, so that Prometheus can be given its file."""
        with suppress(FileNotFoundError):
            token = (self.folder / "board.token").read_text().strip()
            if token:
                return token
        token = new_token()
        write_atomically(self.folder / "board.token", Private(token.encode()))
        return token

    def claim(self) -> None:
        """Record that the seats run here. Another login node cannot see our processes, and would start them again."""
        write_atomically(self._machine, socket.gethostname().encode())

    def release(self) -> None:
        self._machine.unlink(missing_ok=True)

    def check_machine(self) -> None:
        if self._machine.exists():
            name = self._machine.read_text()
            if name != socket.gethostname():
                fix = f"run this there, or delete {self._machine} if that machine is gone or has been renamed"
                raise UsageError(f"this class's seats run on {name}; {fix}")

    def statuses(self, seats: Sequence[Seat]) -> list[ServerStatus]:
        return servers.statuses_of(list(map(self.private, seats)))

    def update_addresses(self, cards: Sequence[Card]) -> list[Seat]:
        """Save each card's address. Return the seats whose address has changed since it was last handed out."""
        moved = []
        for card in (card for card in cards if card.address.site):
            path = self.private(card.seat) / "address"
            known = path.read_text() if path.exists() else ""
            if known != card.address.site:
                write_atomically(path, card.address.site.encode())
                if known:
                    moved.append(card.seat)
        return moved

    def cards(self, state: ClassState, statuses: Sequence[ServerStatus]) -> list[Card]:
        cards = []
        reader = self.report_reader()
        for seat, status in zip(state.seats, statuses, strict=True):
            address = address_of(state.options, state.has_jobs, status.node, status.port or state.port_of(seat))
            workspace = self.workspace(seat)
            report = reader.of_workspace(workspace)
            cards.append(Card(seat, str(workspace), address, status, report))
        return cards

    def account_cards(self, state: ClassState) -> list[Card]:
        """Return a card, of seat 0, for each person who has joined the published course."""
        if not state.published:
            return []
        cards = []
        reader = self.report_reader()
        for login, files in inbox_files(Path(state.published, INBOX)).items():
            report = reader.of_files(login, files)
            status = ServerStatus(report.server_state, "own account")
            cards.append(Card(Seat(0, login, login, "", ""), "", Address(), status, report))
        return cards
