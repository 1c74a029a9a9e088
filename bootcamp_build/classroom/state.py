"""What a class remembers in class.json: its options, and who has which seat and token."""

import json
import random
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Literal, Self

from pydantic import TypeAdapter

from bootcamp_build.classroom.roster.people import Person
from bootcamp_build.diagnostics import Diagnostic, SourceError, UsageError, choices, did_you_mean
from bootcamp_build.formats.names import slug
from bootcamp_build.labkit._system.files import Private, to_json, write_atomically

MAX_SEATS = 2000

STATE_FILE = "class.json"
EARLIER_FILE = "class.earlier.json"

_FORMAT = 1
# Tokens are typed from paper, so no two of these look alike.
_TOKEN_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"


class DamagedState(SourceError):
    """The record cannot be read."""


@dataclass(frozen=True)
class SeatOptions:
    """The flags of `launch` and `class up`. None means the default, or what the class was last given."""

    runner: str | None = None
    container: str | None = None
    kubernetes: bool | None = None
    environment: str | None = None
    hold: Literal["gpu", "shard", "none"] | None = None
    hours: float | None = None
    ip: str | None = None
    host: str | None = None
    port: int | None = None
    openshift: bool | None = None
    image: str | None = None
    gpu_resource: str | None = None
    pod_cpus: float | None = None
    pod_memory: str | None = None
    runtime_class: str | None = None
    trust_attendees: bool | None = None
    share: tuple[str, ...] | None = None
    storage_class: str | None = None
    ingress_class: str | None = None
    certificate: str | None = None
    ingress_from: tuple[str, ...] | None = None
    test_priority: str | None = None

    @property
    def place(self) -> tuple[object, ...]:
        """What cannot change under a seat that is up."""
        return self.runner or "local", self.container, bool(self.kubernetes), self.ip or "127.0.0.1"

    def over(self, earlier: Self) -> Self:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        if self.openshift:
            given["kubernetes"] = True
        if given.get("kubernetes") and given.keys() & {"runner", "container"}:
            raise UsageError("--kubernetes is a place of its own; leave out --runner and --container")
        if given.keys() & {"runner", "container", "kubernetes"}:
            given = dict.fromkeys(("runner", "container", "kubernetes", "openshift")) | given
        # At random, so that two classes on one machine hardly meet, and below the ports that Linux deals out.
        return replace(earlier, **{"port": earlier.port or random.randrange(20_001, 30_000, 100), **given})


@dataclass(frozen=True)
class Seat:
    """`id` names its folders, and stays when its owner's name is corrected. A closed seat is not restarted."""

    number: int
    id: str
    name: str
    contact: str
    token: str = field(repr=False)
    is_closed: bool = False

    def __str__(self) -> str:
        if self.name == f"Seat {self.number}" and not self.contact:
            return self.name
        return f"{self.name} (seat {self.number}{self.contact and f', {self.contact}'})"


@dataclass(frozen=True)
class ClassState:
    """`published` is the folder that accounts join from, and `account_options` shape their jobs. `event` is the one
    that is taught, if it is not the whole book. `released` has lessons' ids only until `identities` has taken them.
    `label` names the class on Kubernetes. It is fixed, so that a new title does not part people from their volumes.
    `is_down` says that its manifests stop every pod.
    """

    options: SeatOptions = SeatOptions()
    seats: tuple[Seat, ...] = ()
    has_jobs: bool = False
    released: tuple[str, ...] = ()
    published: str = ""
    account_options: SeatOptions = SeatOptions()
    event: str = ""
    label: str = ""
    variant: str = ""
    is_down: bool = False

    @property
    def has_people(self) -> bool:
        return bool(self.seats or self.published)

    @classmethod
    def read(cls, folder: Path, name: str = STATE_FILE) -> Self:
        path = folder / name
        if not path.exists():
            return cls()
        try:
            stored = json.loads(path.read_bytes())
            if stored["schema"] != _FORMAT:
                raise SourceError(Diagnostic(str(path), 0, "a newer bootcamp wrote this", "upgrade bootcamp"))
            return TypeAdapter(cls).validate_python(stored)
        except (ValueError, TypeError, KeyError) as error:
            fix = "run `bootcamp class status`, which rebuilds it"
            raise DamagedState(Diagnostic(str(path), 0, "the class's record is damaged", fix)) from error

    def write(self, folder: Path) -> None:
        """Save it, and keep the record that it replaces."""
        path = folder / STATE_FILE
        record = to_json({"schema": _FORMAT, **asdict(self)})
        earlier = path.read_bytes() if path.exists() else b""
        if earlier != record:
            write_atomically(folder / EARLIER_FILE, Private(earlier or record))
            write_atomically(path, Private(record))

    def with_people(self, people: Sequence[Person], at_least: int = 0) -> Self:
        """Add a seat for each new person; nobody loses one. Unnamed seats fill the class up to `at_least`."""
        seats = list(self.seats)
        waiting = list(people)
        if max(len(people), at_least) > MAX_SEATS:
            raise _too_many()
        free = dict(enumerate(seats))
        for is_same in _WAYS_TO_MATCH:
            for person in list(waiting):
                index = next((key for key, seat in free.items() if is_same(seat, person)), None)
                if index is not None:
                    contact = person.contact or seats[index].contact
                    seats[index] = replace(free.pop(index), name=person.name, contact=contact, is_closed=False)
                    waiting.remove(person)
        waiting += [Person(f"Seat {number + 1}") for number in range(len(seats) + len(waiting), at_least)]
        for number, person in enumerate(waiting, seats[-1].number + 1 if seats else 1):
            label = "seat" if person.name == f"Seat {number}" else _label(person.name)
            seats.append(Seat(number, f"{number:03}-{label}", person.name, person.contact, new_token()))
        if len(seats) > MAX_SEATS:
            raise _too_many()
        return replace(self, seats=tuple(seats))

    def with_closed(self, seat: Seat) -> Self:
        seats = (replace(each, is_closed=True) if each == seat else each for each in self.seats)
        return replace(self, seats=tuple(seats))

    def changes_since(self, before: Self) -> list[str]:
        added = self.seats[len(before.seats) :]
        pairs = zip(before.seats, self.seats, strict=False)
        renamed = [f"{old} is now called {new.name}" for old, new in pairs if old.name != new.name]
        moved = [
            f"{new} has the name of {old}, but another address. Are they one person? Then put the earlier address "
            f"back in the roster, and run `bootcamp class down {new.number}`"
            for new in added
            for old in before.seats
            if _same(old.name, new.name)
        ]
        return [*renamed, *moved, f"New seats ({len(added)}): {choices(map(str, added), 8)}"]

    def port_of(self, seat: Seat) -> int:
        return (self.options.port or 0) + seat.number - 1

    def find(self, who: str) -> Seat:
        """Find a seat by its number, folder, address or name."""
        wanted = " ".join(who.split()).casefold()
        found = [
            seat
            for seat in self.seats
            if wanted in (str(seat.number), f"{seat.number:03}", seat.id, seat.name.casefold())
            or (wanted and wanted == seat.contact.casefold())
        ]
        if len(found) > 1:
            raise UsageError(f"'{who}' may be {' or '.join(map(str, found))}; give the seat's number")
        if not found:
            names = [seat.name for seat in self.seats]
            partly = [name for name in names if slug(who, who) in slug(name, name).split("-")]
            fix = did_you_mean(who, names, "see `bootcamp class status`")
            fix = f"did you mean {choices(partly)}?" if partly else fix
            raise UsageError(f"the class has no seat for '{who}'; {fix}")
        return found[0]


def name_in(id: str) -> str:
    """Return the owner's name as far as a seat's id tells it."""
    number, _, label = id.partition("-")
    return f"Seat {int(number)}" if label == "seat" else label.replace("-", " ").title()


def new_token() -> str:
    return "-".join("".join(secrets.choice(_TOKEN_LETTERS) for _ in range(4)) for _ in range(7))


def _label(name: str) -> str:
    return slug(name, "seat")[:30].strip("-")


def _too_many() -> UsageError:
    return UsageError(f"a class has at most {MAX_SEATS} seats; split it between copies of the book")


def _same(one: str, other: str) -> bool:
    return bool(one) and one.casefold() == other.casefold()


def _is_respelt(seat: Seat, person: Person) -> bool:
    old, new = (set(re.findall(r"\w+", name.casefold())) for name in (seat.name, person.name))
    is_close = SequenceMatcher(None, seat.name.casefold(), person.name.casefold()).ratio() >= 0.8
    return seat.name == seat.contact or old <= new or new <= old or is_close


# Surest first. One name under two addresses is two people, and so are two names under one address.
_WAYS_TO_MATCH: tuple[Callable[[Seat, Person], bool], ...] = (
    lambda seat, person: _same(seat.name, person.name) and seat.contact.casefold() == person.contact.casefold(),
    lambda seat, person: _same(seat.contact, person.contact) and _is_respelt(seat, person),
    lambda seat, person: _same(seat.name, person.name) and not (seat.contact and person.contact),
    # A seat that was rebuilt from its folder alone knows only the folder's spelling.
    lambda seat, person: (
        not seat.contact and seat.name == name_in(seat.id) and _label(person.name) == seat.id.partition("-")[2]
    ),
)
