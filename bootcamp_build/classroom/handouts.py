"""How each person reaches their seat: its address, seats.csv and the page of cards."""

import csv
import io
import ipaddress
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field

from bootcamp_build.classroom.reports import PersonReport
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.classroom.state import Seat, SeatOptions
from bootcamp_build.formats.quoting import for_a_spreadsheet
from bootcamp_build.labkit._system.files import Files, Private
from bootcamp_build.model.book import START_PAGE, Book

TABLE = "seats.csv"
CARDS = "cards.html"


@dataclass(frozen=True)
class Address:
    """`site` is empty while a job waits. From another machine, `tunnel` may be needed, which leads to `local_site`."""

    site: str = ""
    tunnel: str = ""
    local_site: str = ""

    def directions(self, token: str, is_far: bool) -> str:
        if is_far:
            steps = f"On your own computer, keep this running:\n  {self.tunnel}\nThen open:\n  "
            return f"{steps}{signed_in(self.local_site, token)}\nCtrl-C here ends the job."
        from_afar = f"From another computer, first run: {self.tunnel}\n" if self.tunnel else ""
        return f"Open {signed_in(self.site, token)}\n{from_afar}Ctrl-C stops JupyterLab."


@dataclass(frozen=True)
class Card:
    """One person's seat, with its workspace, its address, its server's status, and their progress."""

    seat: Seat
    workspace: str
    address: Address
    server: ServerStatus
    report: PersonReport = field(default_factory=PersonReport, compare=False)

    def for_status(self) -> dict[str, object]:
        """Return what `class status --format json` prints, which has no token."""
        seen = {name: getattr(self.server, name) for name in ("state", "detail", "kernels", "last_activity")}
        who = {"seat": self.seat.number, "name": self.seat.name, "address": self.address.site}
        return {**who, **seen, **self.report.for_status()}


def address_of(options: SeatOptions, is_job: bool, node: str, port: int, user: str = "USER") -> Address:
    if not port or (is_job and not node):
        return Address()
    ip = ipaddress.ip_address(options.ip or "127.0.0.1")
    outside = options.host or socket.gethostname()
    if not is_job and not ip.is_loopback:
        return Address(f"http://{_bracketed(options.host or (outside if ip.is_unspecified else str(ip)))}:{port}/")
    inside = node if is_job else _bracketed(str(ip))
    tunnel = f"ssh -N -L {port}:{inside}:{port} {user}@{outside}"
    return Address(f"http://{inside}:{port}/", tunnel, f"http://localhost:{port}/")


def signed_in(site: str, token: str) -> str:
    return f"{site}lab/tree/{START_PAGE}?token={token}" if site else ""


def handouts(book: Book, cards: Sequence[Card]) -> Files:
    table = io.StringIO()
    rows = [["name", "url", "workspace", "contact"]]
    for card in cards:
        url = signed_in(card.address.site, card.seat.token)
        rows.append([for_a_spreadsheet(card.seat.name), url, card.workspace, for_a_spreadsheet(card.seat.contact)])
    has_contacts = any(card.seat.contact for card in cards)
    csv.writer(table).writerows(row if has_contacts else row[:-1] for row in rows)
    page = book.template(f"class/{CARDS}", cards=cards, signed_in=signed_in)
    return {TABLE: Private(table.getvalue().encode(errors="replace")), CARDS: Private(page.encode(errors="replace"))}


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
