"""_build/class, which only its owner can enter."""

import socket
from collections.abc import Sequence
from pathlib import Path

from bootcamp_build.book.sources import BUILD_FOLDER
from bootcamp_build.classroom import servers
from bootcamp_build.classroom.handouts import Card, address_of
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.classroom.state import ClassState, Seat
from bootcamp_build.diagnostics import UsageError
from bootcamp_build.labkit.files import write_atomically


class ClassDirectory:
    def __init__(self, root: Path) -> None:
        # It may be a link to a larger disk.
        self.root, self.folder = root, (root / BUILD_FOLDER / "class").resolve()
        self._machine = self.folder / "machine"

    def make(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.chmod(0o700)

    def workspace(self, seat: Seat) -> Path:
        return self.folder / "workspaces" / seat.id

    def private(self, seat: Seat) -> Path:
        return self.folder / "private" / seat.id

    def claim(self) -> None:
        """Record that the seats run here. Another login node cannot see our processes, and would start them again."""
        write_atomically(self._machine, socket.gethostname().encode())

    def release(self) -> None:
        self._machine.unlink(missing_ok=True)

    def check_machine(self) -> None:
        if self._machine.exists() and (name := self._machine.read_text()) != socket.gethostname():
            fix = f"run this there, or delete {self._machine} if that machine is gone or has been renamed"
            raise UsageError(f"this class's seats run on {name}; {fix}")

    def statuses(self, seats: Sequence[Seat]) -> list[ServerStatus]:
        return servers.statuses_of(list(map(self.private, seats)))

    def update_addresses(self, cards: Sequence[Card]) -> list[Seat]:
        """Save each card's address. Return the seats whose address has changed since it was last handed out."""
        moved = []
        for card in (card for card in cards if card.address.site):
            path = self.private(card.seat) / "address"
            if (known := path.read_text() if path.exists() else "") != card.address.site:
                write_atomically(path, card.address.site.encode())
                if known:
                    moved.append(card.seat)
        return moved

    def cards(self, state: ClassState) -> list[Card]:
        cards = []
        for seat, status in zip(state.seats, self.statuses(state.seats), strict=True):
            address = address_of(state.options, state.has_jobs, status.node, status.port or state.port_of(seat))
            cards.append(Card(seat, str(self.workspace(seat)), address, status))
        return cards
