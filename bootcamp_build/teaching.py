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

from bootcamp_build.book.datasets import DataStore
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
from bootcamp_build.classroom.state import ClassState, Seat, SeatOptions, new_token
from bootcamp_build.diagnostics import BootcampError, MachineError, UsageError, choices
from bootcamp_build.doctor.on_node import gpu_monitor
from bootcamp_build.labkit.files import Files, Private, write_atomically
from bootcamp_build.render.workspace import cluster_settings

__all__ = ["SeatOptions", "class_down", "class_reset", "class_status", "class_up", "launch"]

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
        spec = placement.spec(course.book.build_dir / "workspace", token, options.port or 0)
        spec = spec if placement.is_batch else replace(spec, parent=os.getpid())
        with showing_progress("JupyterLab", observer) as on_progress:
            status = servers.start({folder: spec}, placement.scheduler, placement.script, on_progress)[folder]
        if status.state != "up":
            raise MachineError(f"JupyterLab did not start: {servers.explain_failure(folder, status)}")
        address = handouts.address_of(options, placement.is_batch, status.node, status.port, getpass.getuser())
        observer.note(address.directions(token, is_far=placement.is_batch))
        if open_browser and not placement.is_batch:
            _open_browser(handouts.signed_in(address.site, token), folder)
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
    encoding: str | None = None,
    name_column: str | None = None,
    contact_column: str | None = None,
    observer: Observer = QUIET,
) -> list[Card]:
    """Give each new person a seat, deliver the course, and start the seats that are down. Return everyone's card.

    `seats` fills the class up with unnamed ones. `encoding` and the columns settle any doubt in reading the roster.
    """
    hints = {"encoding": encoding, "name_column": name_column, "contact_column": contact_column}
    people = read_roster(roster, observer.warned, **hints) if roster else []
    with _open_class(root, observer, is_new=bool(people or seats)) as (directory, before):
        state = replace(before.with_people(people, seats), options=options.over(before.options))
        statuses = directory.statuses(state.seats)
        is_any_up = any(each.state != "down" for each in statuses)
        if state.options.place != before.options.place and is_any_up:
            raise UsageError("seats are up with another runner, container or --ip; run `bootcamp class down` first")
        course = read(directory.root, observer)
        if state.options.kubernetes:
            _write_manifests(directory, course.book, state, observer, replicas=1)
            return _write_handouts(directory, state, course.book, observer)

        placement = _placement(course, state.options, observer, with_start)
        (state := replace(state, has_jobs=placement.is_batch)).write(directory.folder)
        observer.note("\n".join(state.changes_since(before)))
        if replace(state.options, host=None) != replace(before.options, host=None) and is_any_up:
            observer.note("Seats that are up keep the flags that they were started with, until `bootcamp class down`")
        _deliver(directory, course, state, observer)
        # One that is merely slow to answer may hold someone's running kernel.
        ports = {
            seat: (0 if options.port else status.port) or state.port_of(seat)
            for seat, status in zip(state.seats, statuses, strict=True)
            if with_start and not seat.is_closed and status.state == "down"
        }
        try:
            failures = _start(directory, placement, ports, observer)
        finally:
            cards = _write_handouts(directory, state, course.book, observer)
        if failures:
            raise MachineError(f"{len(failures)} of {len(cards)} seats did not start. {failures[0]}")
        return cards


def class_status(root: Path, *, observer: Observer = QUIET) -> list[Card]:
    """Return everyone's card, and update the handouts with the jobs that have left the queue."""
    with _open_class(root, observer) as (directory, state):
        book = None
        with suppress(BootcampError):
            book = load(directory.root)
        return _write_handouts(directory, state, book, observer)


def class_down(root: Path, who: str | None = None, *, observer: Observer = QUIET) -> None:
    """Stop every seat, keeping all work. With `who`, stop that one until a roster names its owner again."""
    with _open_class(root, observer) as (directory, state):
        seat = None if who is None else state.find(who)
        if seat:
            (state := state.with_closed(seat)).write(directory.folder)
        if state.options.kubernetes:
            _write_manifests(directory, load(directory.root), state, observer, replicas=int(bool(seat)))
            return
        servers.stop(list(map(directory.private, [seat] if seat else state.seats)))
        if not seat:
            directory.release()
        observer.note(f"{seat or 'The class'} is down. All work is kept in {directory.folder / 'workspaces'}")


def class_reset(root: Path, who: str, lesson: str, *, observer: Observer = QUIET) -> None:
    """Give one person a lesson afresh. What they had changed is first moved to a folder in their workspace."""
    with _open_class(root, observer) as (directory, state):
        seat, course = state.find(who), read(directory.root, QUIET)
        if len(chosen := select_lessons(course.book, [lesson])) != 1:
            raise UsageError(f"'{lesson}' is a whole lab; name one of its lessons")
        if state.options.kubernetes:
            restart = f"kubectl rollout restart deployment/{kubernetes.seat_name(course.book, seat)}"
            raise UsageError(f"this workspace is on the cluster; rename {chosen[0].path} there, and run `{restart}`")
        files, workspace = _files(course, state), directory.workspace(seat)
        names = workspaces.files_of(course.editions["attendee"].pages[chosen[0].path], files)
        backup, moved = workspaces.set_aside(workspace, names, files)
        workspaces.deliver(workspace, files, directory.private(seat))
        kept = f"Their {', '.join(moved)} went to {backup}" if moved else "They had changed nothing in it"
        if set(moved) - {chosen[0].path}:
            kept += ". Other lessons may use those files too"
        observer.note(f"{seat.name} has {chosen[0].id} afresh, once they close and reopen it. {kept}")


@contextmanager
def _open_class(start: Path, observer: Observer, is_new: bool = False) -> Iterator[tuple[ClassDirectory, ClassState]]:
    """Lock the class and read its state. It has a lock of its own, so that a long build does not block it."""
    directory = ClassDirectory(find_root(start))
    if not is_new and not ClassState.read(directory.folder).seats:
        raise UsageError("there is no class yet; start one with `bootcamp class up ROSTER`, or with --seats N")
    directory.make()
    with holding(directory.folder / "lock", "command on this class", observer):
        directory.check_machine()
        yield directory, ClassState.read(directory.folder)


def _placement(course: Course, options: SeatOptions, observer: Observer, with_start: bool = True) -> Placement:
    book, store, image = course.book, DataStore(course.book, observer.progress), None
    placement = Placement.of(book, options, observer.note, with_start)
    if options.container and with_start:
        image = steps.image_for(course, environment_of(book, options), options.container, observer)
    if not all(map(store.is_intact, book.data_names)):
        with locked(book.root, observer):
            store.fetch(book.data_names)
    return placement.inside(image, list(map(store.folder_of, book.data_names))) if image else placement


def _files(course: Course, state: ClassState) -> Files:
    return {**course.editions["attendee"].files, **cluster_settings(course.book, state.options.runner)}


def _deliver(directory: ClassDirectory, course: Course, state: ClassState, observer: Observer) -> None:
    files, store = _files(course, state), DataStore(course.book, observer.progress)
    replaced, beside = Counter[str](), defaultdict[str, list[str]](list)
    for seat in state.seats:
        directory.private(seat).mkdir(parents=True, exist_ok=True)
        is_new = not directory.workspace(seat).exists()
        written, copies = workspaces.deliver(directory.workspace(seat), files, directory.private(seat))
        replaced.update(() if is_new else written)
        for name in copies:
            beside[name].append(str(seat))
        store.link_into(directory.workspace(seat))
    if replaced:
        observer.note(f"Delivered to {max(replaced.values())} of the workspaces: {choices(replaced, 8)}")
    for name, owners in beside.items():
        observer.note(f"{name} lies beside the version that was changed by {choices(owners, 8)}")


def _start(directory: ClassDirectory, placement: Placement, ports: Mapping[Seat, int], observer: Observer) -> list[str]:
    """Start these seats. Return a message for each that did not come up and is not waiting in a queue."""
    specs = {
        directory.private(seat): placement.spec(directory.workspace(seat), seat.token, port, seat.number)
        for seat, port in ports.items()
    }
    if specs and not placement.is_batch:
        directory.claim()
    with showing_progress("seats", observer) as on_progress:
        statuses = servers.start(specs, placement.scheduler, placement.script, on_progress, _QUEUE_SECONDS)
    failed = {folder: status for folder, status in statuses.items() if status.state in ("down", "starting")}
    return [f"{folder.name}: {servers.explain_failure(folder, status)}" for folder, status in failed.items()]


def _write_manifests(
    directory: ClassDirectory, book: Book, state: ClassState, observer: Observer, replicas: int
) -> None:
    files = kubernetes.manifests(book, state, gpu_monitor.script(), replicas)
    state.write(directory.folder)
    for name, data in files.items():
        write_atomically(directory.folder / kubernetes.FOLDER / name, data)
    if replicas and (advice := kubernetes.advice(book, state.options)):
        observer.note("\n".join(advice))
    does = "brings the cluster up to date" if replicas else "stops the seats, and keeps their volumes"
    observer.note(f"This {does}: kubectl apply --server-side -f {directory.folder / kubernetes.FOLDER}")


def _write_handouts(directory: ClassDirectory, state: ClassState, book: Book | None, observer: Observer) -> list[Card]:
    is_on_cluster = state.options.kubernetes
    cards = kubernetes.cards(book or load(directory.root), state) if is_on_cluster else directory.cards(state)
    if book:
        for name, data in handouts.handouts(book, cards).items():
            write_atomically(directory.folder / name, data)
    table = directory.folder / handouts.TABLE
    observer.note(f"Addresses and tokens are in {table}, and for printing in {handouts.CARDS}")
    if unplaced := sum(not card.address.site for card in cards):
        observer.note(f"Seats that have no address until their jobs run: {unplaced}")
    if book and (moved := directory.update_addresses(cards)):
        observer.note(f"These have a new address, so give them their cards again: {choices(map(str, moved), 30)}")
    return cards


def _open_browser(url: str, folder: Path) -> None:
    """Open the address through a file, since anyone can read a browser's command line."""
    page = f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">'
    write_atomically(folder / "open.html", Private(page.encode()))
    webbrowser.open((folder / "open.html").as_uri())
