"""The commands `launch` and `class`. Like `pipeline`, this is also their Python API."""

import getpass
import html
import os
import shutil
import tempfile
import webbrowser
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bootcamp_build.book.load import load
from bootcamp_build.book.model import Book
from bootcamp_build.book.selection import select_lessons
from bootcamp_build.book.sources import find_root
from bootcamp_build.build import steps
from bootcamp_build.build.course import Course, read
from bootcamp_build.build.locks import holding, locked
from bootcamp_build.build.observer import QUIET, Observer, showing_progress
from bootcamp_build.classroom import handouts, kubernetes, servers, workspaces
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.handouts import Card
from bootcamp_build.classroom.placement import Placement, environment_of
from bootcamp_build.classroom.roster import read_roster
from bootcamp_build.classroom.state import ClassState, Seat, new_token
from bootcamp_build.classroom.state import SeatOptions as SeatOptions
from bootcamp_build.diagnostics import BootcampError, MachineError, UsageError, choices
from bootcamp_build.doctor.on_node import gpu_monitor
from bootcamp_build.packaging.datasets import DataStore
from bootcamp_build.render.workspace import cluster_settings
from bootcamp_build.util.files import Files, Private, write_atomically

_AS_BEFORE = SeatOptions()
_QUEUE_SECONDS = 15


def launch(
    root: Path, options: SeatOptions = _AS_BEFORE, *, open_browser: bool = False, observer: Observer = QUIET
) -> None:
    """Serve _build/workspace to one person, until interrupted or shut down from JupyterLab's menu."""
    with locked(root, observer) as root:
        course = read(root, observer)
        placement = _placement(course, options, observer)
        steps.write_editions(course, (), observer)
    (launches := course.book.build_dir / ".state" / "launch").mkdir(exist_ok=True)
    folder, token = Path(tempfile.mkdtemp(dir=launches)), new_token()
    try:
        order = placement.order(course.book.build_dir / "workspace", token, options.port or 0)
        order = order if placement.script else replace(order, parent=os.getpid())
        with showing_progress("JupyterLab", observer) as on_progress:
            seen = servers.start({folder: order}, placement.script, on_progress)[folder]
        if seen.state != "up":
            raise MachineError(f"JupyterLab did not start: {servers.failure(folder, seen)}")
        address = handouts.address_of(options, bool(placement.script), seen.node, seen.port, getpass.getuser())
        observer.note(address.directions(token, is_far=bool(placement.script)))
        if open_browser and not placement.script:
            _open(handouts.signed_in(address.site, token), folder)
        servers.wait_for_end(folder)
    finally:
        servers.stop([folder])
        shutil.rmtree(folder, ignore_errors=True)


def class_up(
    root: Path,
    roster: Path | None = None,
    options: SeatOptions = _AS_BEFORE,
    *,
    seats: int = 0,
    with_start: bool = True,
    observer: Observer = QUIET,
) -> list[Card]:
    """Seat who has no seat, deliver the course, and start each seat that is down."""
    people = read_roster(roster, observer.warned) if roster else []
    with _room(root, observer, is_new=bool(people or seats)) as (room, before):
        seated = replace(before.with_people(people, seats), options=options.over(before.options))
        looks = room.look(seated.seats)
        is_any_up = any(each.state != "down" for each in looks)
        if seated.options.place != before.options.place and is_any_up:
            raise UsageError("seats are up with another runner, container or --ip; run `bootcamp class down` first")
        course = read(room.root, observer)
        if seated.options.kubernetes:
            _write_manifests(room, course.book, seated, observer, replicas=1)
            return _hand_out(room, seated, course.book, observer)

        placement = _placement(course, seated.options, observer, with_start)
        (seated := replace(seated, has_jobs=bool(placement.script))).write(room.folder)
        observer.note("\n".join(seated.news_since(before)))
        if replace(seated.options, host=None) != replace(before.options, host=None) and is_any_up:
            observer.note("Seats that are up keep the flags that they were started with, until `bootcamp class down`")
        _deliver(room, course, seated, observer)
        # One that is merely slow to answer may hold someone's running kernel.
        ports = {
            seat: (0 if options.port else seen.port) or seated.port_of(seat)
            for seat, seen in zip(seated.seats, looks, strict=True)
            if with_start and not seat.is_closed and seen.state == "down"
        }
        try:
            failures = _start(room, placement, ports, observer)
        finally:
            cards = _hand_out(room, seated, course.book, observer)
        if failures:
            raise MachineError(f"{len(failures)} of {len(cards)} seats did not start. {failures[0]}")
        return cards


def class_status(root: Path, *, observer: Observer = QUIET) -> list[Card]:
    """A job that has left the queue since `up` gets its address in the handouts now."""
    with _room(root, observer) as (room, seated):
        book = None
        with suppress(BootcampError):
            book = load(room.root)
        return _hand_out(room, seated, book, observer)


def class_down(root: Path, who: str | None = None, *, observer: Observer = QUIET) -> None:
    """With `who`, only that seat, which then stays down until a roster names its owner again."""
    with _room(root, observer) as (room, seated):
        seat = None if who is None else seated.find(who)
        if seat:
            (seated := seated.closing(seat)).write(room.folder)
        if seated.options.kubernetes:
            _write_manifests(room, load(room.root), seated, observer, replicas=int(bool(seat)))
            return
        servers.stop(list(map(room.private, [seat] if seat else seated.seats)))
        if not seat:
            room.release()
        observer.note(f"{seat or 'The class'} is down. All work is kept in {room.folder / 'workspaces'}")


def class_reset(root: Path, who: str, lesson: str, *, observer: Observer = QUIET) -> None:
    """Give one person a lesson afresh. What they had changed is first moved to a folder in their workspace."""
    with _room(root, observer) as (room, seated):
        seat, course = seated.find(who), read(room.root, QUIET)
        if len(chosen := select_lessons(course.book, [lesson])) != 1:
            raise UsageError(f"'{lesson}' is a whole lab; name one of its lessons")
        if seated.options.kubernetes:
            restart = f"kubectl rollout restart deployment/{kubernetes.seat_name(course.book, seat)}"
            raise UsageError(f"this workspace is on the cluster; rename {chosen[0].path} there, and run `{restart}`")
        files, workspace = _files(course, seated), room.workspace(seat)
        names = workspaces.files_of(course.editions["attendee"].pages[chosen[0].path], files)
        backup, moved = workspaces.set_aside(workspace, names, files)
        workspaces.deliver(workspace, files, room.private(seat))
        kept = f"Their {', '.join(moved)} went to {backup}" if moved else "They had changed nothing in it"
        if set(moved) - {chosen[0].path}:
            kept += ". Other lessons may use those files too"
        observer.note(f"{seat.name} has {chosen[0].id} afresh, once they close and reopen it. {kept}")


@contextmanager
def _room(start: Path, observer: Observer, is_new: bool = False) -> Iterator[tuple[ClassDirectory, ClassState]]:
    """The class has a lock of its own, so that it can be managed during a long build."""
    room = ClassDirectory(find_root(start))
    if not is_new and not ClassState.read(room.folder).seats:
        raise UsageError("there is no class yet; start one with `bootcamp class up ROSTER`, or with --seats N")
    room.make()
    with holding(room.folder / "lock", "command on this class", observer):
        room.check_machine()
        yield room, ClassState.read(room.folder)


def _placement(course: Course, options: SeatOptions, observer: Observer, with_start: bool = True) -> Placement:
    book, store, image = course.book, DataStore(course.book, observer.progress), None
    placement = Placement.of(book, options, observer.note, with_start)
    if options.container and with_start:
        image = steps.image_for(course, environment_of(book, options), options.container, observer)
    if not all(map(store.is_intact, book.data_names)):
        with locked(book.root, observer):
            store.fetch(book.data_names)
    return placement.inside(image, list(map(store.folder_of, book.data_names))) if image else placement


def _files(course: Course, seated: ClassState) -> Files:
    return {**course.editions["attendee"].files, **cluster_settings(course.book, seated.options.runner)}


def _deliver(room: ClassDirectory, course: Course, seated: ClassState, observer: Observer) -> None:
    files, store = _files(course, seated), DataStore(course.book, observer.progress)
    replaced, beside = Counter[str](), defaultdict[str, list[str]](list)
    for seat in seated.seats:
        room.private(seat).mkdir(parents=True, exist_ok=True)
        is_new = not room.workspace(seat).exists()
        written, copies = workspaces.deliver(room.workspace(seat), files, room.private(seat))
        replaced.update(() if is_new else written)
        for name in copies:
            beside[name].append(str(seat))
        store.link_into(room.workspace(seat))
    if replaced:
        observer.note(f"Delivered to {max(replaced.values())} of the workspaces: {choices(replaced, 8)}")
    for name, owners in beside.items():
        observer.note(f"{name} lies beside the version that was changed by {choices(owners, 8)}")


def _start(room: ClassDirectory, placement: Placement, ports: Mapping[Seat, int], observer: Observer) -> list[str]:
    """Returns a message for each seat that did not come up and is not waiting in a queue."""
    orders = {
        room.private(seat): placement.order(room.workspace(seat), seat.token, port, seat.number)
        for seat, port in ports.items()
    }
    if orders and not placement.script:
        room.claim()
    with showing_progress("seats", observer) as on_progress:
        looks = servers.start(orders, placement.script, on_progress, _QUEUE_SECONDS)
    failed = {folder: seen for folder, seen in looks.items() if seen.state in ("down", "starting")}
    return [f"{folder.name}: {servers.failure(folder, seen)}" for folder, seen in failed.items()]


def _write_manifests(room: ClassDirectory, book: Book, seated: ClassState, observer: Observer, replicas: int) -> None:
    files = kubernetes.manifests(book, seated, gpu_monitor.script(), replicas)
    seated.write(room.folder)
    for name, data in files.items():
        write_atomically(room.folder / kubernetes.FOLDER / name, data)
    for advice in kubernetes.advice(book, seated.options) if replicas else ():
        observer.note(advice)
    does = "brings the cluster up to date" if replicas else "stops the seats, and keeps their volumes"
    observer.note(f"This {does}: kubectl apply --server-side -f {room.folder / kubernetes.FOLDER}")


def _hand_out(room: ClassDirectory, seated: ClassState, book: Book | None, observer: Observer) -> list[Card]:
    cards = kubernetes.cards(book or load(room.root), seated) if seated.options.kubernetes else room.cards(seated)
    for name, data in handouts.handouts(book, cards).items() if book else ():
        write_atomically(room.folder / name, data)
    observer.note(f"Addresses and tokens are in {room.folder / handouts.TABLE}, and for printing in {handouts.CARDS}")
    if unplaced := sum(not card.address.site for card in cards):
        observer.note(f"Seats that have no address until their jobs run: {unplaced}")
    if moved := room.have_moved(cards) if book else ():
        observer.note(f"These have a new address, so give them their cards again: {choices(map(str, moved), 30)}")
    return cards


def _open(url: str, folder: Path) -> None:
    """Through a file, since anyone can read a browser's command line."""
    page = f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">'
    write_atomically(folder / "open.html", Private(page.encode()))
    webbrowser.open((folder / "open.html").as_uri())
