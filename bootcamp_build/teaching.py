"""The commands `launch` and `class`. Like `pipeline`, this is also their Python API."""

import getpass
import html
import os
import shlex
import shutil
import tempfile
import time
import webbrowser
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bootcamp_build.book.load import load
from bootcamp_build.book.selection import select_lessons
from bootcamp_build.book.sources import find_root
from bootcamp_build.classroom import collection, handouts, isolation, publishing, servers
from bootcamp_build.classroom.board import dashboard
from bootcamp_build.classroom.board.server import BoardServer
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.handouts import Card
from bootcamp_build.classroom.placement import Placement, environment_of, labs_of_other_images
from bootcamp_build.classroom.reports import STUCK_AFTER
from bootcamp_build.classroom.roster.people import read_roster
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.classroom.state import SeatOptions, new_token
from bootcamp_build.diagnostics import BootcampError, MachineError, UsageError, choices
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.gate.writing import write
from bootcamp_build.grading.work import people_in
from bootcamp_build.labkit._notebook.solutions import SOLUTIONS_VARIABLE
from bootcamp_build.labkit._system.files import Private, write_atomically
from bootcamp_build.labkit._workspace.state import INBOX, WorkspaceState
from bootcamp_build.model.book import one_of_each
from bootcamp_build.render.exercises import answer_files
from bootcamp_build.run.options import RunOptions
from bootcamp_build.steps import building, delivering, grading, seating
from bootcamp_build.steps.course import read
from bootcamp_build.steps.locks import locked
from bootcamp_build.steps.observer import QUIET, Observer, showing_progress
from bootcamp_build.steps.venues import venue_of
from bootcamp_build.steps.venues.venue import Change

__all__ = [
    "SeatOptions",
    "class_board",
    "class_collect",
    "class_dashboard",
    "class_down",
    "class_event",
    "class_grade",
    "class_publish",
    "class_release",
    "class_reset",
    "class_status",
    "class_up",
    "launch",
]

_AS_BEFORE = SeatOptions()


def launch(
    root: Path,
    options: SeatOptions = _AS_BEFORE,
    *,
    open_browser: bool = False,
    event: str | None = None,
    variant: str | None = None,
    observer: Observer = QUIET,
) -> None:
    """Serve the workspace, or an event's, to one person, until interrupted or shut down from JupyterLab's menu."""
    with locked(root, observer) as root:
        course = read(root, observer, event=event, variant=variant)
        placement = Placement.of(course.book, options, observer.note)
        store = delivering.fetched_data(course.book, observer)
        if options.container:
            data = list(map(store.folder_of, course.book.data_names))
            placement = seating.in_the_image(placement, course, options, data, (), observer)
        WorkspaceState(course.book.products_dir / "workspace").folder.mkdir(parents=True, exist_ok=True)
        building.write_editions(course, (), observer)
    book = course.book
    launches = book.build_dir / ".state" / "launch"
    launches.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=launches))
    token = new_token()
    try:
        spec = placement.spec(book.products_dir / "workspace", token, options.port or 0)
        # Outside the workspace, which an author may hand on.
        answers = folder / "answers"
        answers.mkdir()
        solved = answer_files(book, course.editions, [each.id for each in book.lessons])
        write(answers, course.clear(solved, "staff", observer))
        spec = replace(spec, env=spec.env | {SOLUTIONS_VARIABLE: str(answers)}, data=[*spec.data, str(answers)])
        spec = spec if placement.is_batch else replace(spec, parent=os.getpid())
        secrets = book.secrets_for(environment_of(book, options), options.runner or "local")
        spec = replace(spec, secrets=sorted({*secrets, *book.secret_names}))
        with showing_progress("JupyterLab", observer) as on_progress:
            status = servers.start(
                {folder: spec}, placement.scheduler, {folder: placement.script()}, on_progress, secrets
            )[folder]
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
    event: str | None = None,
    variant: str | None = None,
    folder: Path | None = None,
    observer: Observer = QUIET,
) -> list[Card]:
    """Give each new person a seat, deliver the course, and start the seats that are down. Return everyone's card.

    `seats` fills the class up with unnamed ones. `encoding` and the columns settle any doubt in reading the roster.
    It remembers its `event` and `variant`, and "" returns it to the whole book. It is kept in `folder`, if given.
    """
    hints = {"encoding": encoding, "name_column": name_column, "contact_column": contact_column}
    people = read_roster(roster, observer.warned, **hints) if roster else []
    with seating.open_class(root, observer, is_new=bool(people or seats), place=folder) as (directory, before):
        state = replace(
            seating.for_part(before, event, variant, observer).with_people(people, seats),
            options=options.over(before.options),
        )
        statuses = directory.statuses(state.seats)
        is_any_up = any(each.state != "down" for each in statuses)
        if state.options.place != before.options.place and is_any_up:
            raise UsageError("seats are up with another runner, container or --ip; run `bootcamp class down` first")
        course = read(directory.root, observer, event=state.event, variant=state.variant)
        has_image = state.options.container or state.options.kubernetes or state.options.openshift
        others = labs_of_other_images(course.book, state.options) if has_image else []
        if others:
            fix = "teach those with --event, or choose their image with --environment"
            observer.note(f"The seats' image is not the one for {choices(others)}; {fix}")
        change = Change(before, statuses, with_start, is_new_port=bool(options.port))
        return venue_of(directory, state, observer).up(course, change)


def class_status(root: Path, *, observer: Observer = QUIET) -> list[Card]:
    """Return everyone's card, and update the handouts with the jobs that have left the queue."""
    with seating.open_class(root, observer) as (directory, state):
        book = None
        with suppress(BootcampError):
            book = load(directory.root)
        cards = venue_of(directory, state, observer).write_handouts(book) if state.seats else []
        return [*cards, *directory.account_cards(state)]


def class_down(root: Path, who: str | None = None, *, observer: Observer = QUIET) -> None:
    """Stop every seat, keeping all work. With `who`, stop that one until a roster names its owner again."""
    directory = ClassDirectory(find_root(root))
    if who is None and not directory.has_class():
        count = servers.stop_strays(directory.folder, with_jobs=True)
        if count:
            observer.note(
                f"{directory.folder} is gone, but {count} of its servers were still running. They are now down"
            )
            return
    with seating.open_class(root, observer) as (directory, state):
        seat = None if who is None else state.find(who)
        if seat:
            state = state.with_closed(seat)
            state.write(directory.folder)
        venue_of(directory, state, observer).down(seat)
    # A class that had to stay in _build can move now.
    with seating.open_class(root, observer) as (directory, state):
        observer.note(venue_of(directory, state, observer).after_down(seat))
        if state.published and not seat:
            observer.note(f"People's own accounts and servers are theirs to stop. {state.published} stays as it is")


def class_reset(root: Path, who: str, lesson: str, *, observer: Observer = QUIET) -> None:
    """Give one person a lesson afresh. What they had changed is first moved to a folder in their workspace."""
    with seating.open_class(root, observer) as (directory, state):
        seat = state.find(who)
        course = read(directory.root, QUIET, event=state.event, variant=state.variant)
        chosen = select_lessons(course.book, [lesson])
        if len(chosen) != 1:
            what = "is a whole lab" if one_of_each(chosen)[1:] else "has variants"
            raise UsageError(f"'{lesson}' {what}; name one of its lessons: {choices(each.id for each in chosen)}")
        files = delivering.class_files(directory, course, state, observer)
        files = delivering.for_runner(course, files, state.options.runner)
        try:
            backup, moved = venue_of(directory, state, observer).reset(seat, files, chosen[0].id)
        except OSError as error:
            raise UsageError(f"{seat} could not be reset: {error}") from error
        kept = f"Their {', '.join(moved)} went to {backup}" if moved else "They had changed nothing in it"
        if set(moved) - {chosen[0].path}:
            kept += ". Other lessons may use those files too"
        observer.note(f"{seat.name} has {chosen[0].id} afresh. {kept}")


def class_release(root: Path, lessons: Sequence[str], *, up_to: int | None = None, observer: Observer = QUIET) -> None:
    """Give everyone the solutions of these lessons or labs, with any corrections that they do not have yet.

    With `up_to`, give those of one lesson's first exercises.
    """
    with seating.open_class(root, observer) as (directory, state):
        course = read(directory.root, observer, event=state.event, variant=state.variant)
        chosen = select_lessons(course.book, lessons)
        if up_to and one_of_each(chosen)[1:]:
            raise UsageError("--up-to counts the exercises of one lesson; name one")
        ids = [lesson.id for lesson in chosen]
        if not answer_files(course.book, course.editions, ids):
            raise UsageError(f"there is no exercise in {choices(ids)}")
        failures = venue_of(directory, state, observer).deliver(course, dict.fromkeys(ids, up_to))
        released = choices(ids) + (f", up to exercise {up_to}" if up_to else "")
        observer.note(f"Released {released}. labkit.solution(N) shows an answer, and labkit.adopt(N) takes it")
        delivering.require_delivered(failures)


def class_publish(
    root: Path,
    folder: Path,
    options: SeatOptions = _AS_BEFORE,
    *,
    event: str | None = None,
    variant: str | None = None,
    observer: Observer = QUIET,
) -> None:
    """Write the attendee edition to a shared folder, or bring it up to date. People join from their own accounts.

    Of `options`, the runner, `hold` and `hours` shape the jobs that JupyterHub and Open OnDemand start.
    """
    with seating.open_class(root, observer, is_new=True) as (directory, state):
        state = seating.for_part(state, event, variant, observer)
        course = read(directory.root, observer, event=state.event, variant=state.variant)
        folder = folder.resolve()
        publishing.check_folder(folder, course.book)
        if state.published not in ("", str(folder)):
            observer.note(f"{state.published} gets no more corrections, and those who joined it leave the board")
        files = delivering.class_files(directory, course, state, observer)
        state = replace(state, published=str(folder), account_options=options.over(state.account_options))
        delivering.publish(course, files, state, observer, with_job=True)
        replace(state, released=()).write(directory.folder)
        observer.note("\n".join(f"warning: {each}" for each in publishing.warnings(folder, course.book)))
        observer.note(f"Published. Each person runs: python3 {shlex.quote(str(folder / 'join.py'))}")
        observer.note(f"To do that at login, give the site's admin {folder / 'admin'}")


def class_board(root: Path, port: int = 0, *, observer: Observer = QUIET) -> None:
    """Serve the instructor's live page on loopback, until interrupted."""
    with seating.open_class(root, observer) as (directory, state):
        venue = venue_of(directory, state, observer)
        venue.state.write(directory.folder)
        book = load(directory.root)
        token = directory.board_token()
    title = book.agendas[state.event].title if state.event in book.agendas else book.title
    page = book.template("class/board.html", title=title, token=token, stuck_after=STUCK_AFTER)

    def cards(statuses: Mapping[str, ServerStatus]) -> list[Card]:
        return venue_of(directory, directory.read_state(), QUIET).everyone(statuses)

    with BoardServer(directory, cards, venue.watch, port, token, page, book.template("class/board.js")) as server:
        address = handouts.address_of(
            SeatOptions(host=venue.own_host), False, "", server.server_port, getpass.getuser()
        )
        observer.note(f"Open {address.site}?token={token}\nFrom another computer, first run: {address.tunnel}")
        observer.note("Ctrl-C stops the board, and nothing else.")
        server.serve()


def class_collect(root: Path, folder: Path | None = None, *, observer: Observer = QUIET) -> Path:
    """Copy what everyone has added or changed to a new folder, with results.csv. Return that folder."""
    with seating.open_class(root, observer) as (directory, state):
        venue = venue_of(directory, state, observer)
        folder = folder or directory.folder / "collected" / time.strftime("%Y-%m-%d-%H%M%S")
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} holds other files; name a new or empty folder")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        missing = venue.collect(folder)
        if state.published:
            missing += collection.collect_accounts(Path(state.published, INBOX), folder)
        cards = venue.everyone({})
        write_atomically(folder / collection.RESULTS, collection.results_table(cards, directory.lessons()))
        if missing:
            raise MachineError("\n  ".join([f"{folder} has the results and the work, except for:", *missing]))
        observer.note(
            f"Everyone's work is in {folder}, with the results in {collection.RESULTS} (people: {len(cards)})"
        )
        return folder


def class_grade(
    root: Path,
    folder: Path,
    *,
    runner: str | None = None,
    container: str | None = None,
    tier: str | None = None,
    jobs: int | None = None,
    force: bool = False,
    event: str | None = None,
    variant: str | None = None,
    observer: Observer = QUIET,
) -> Path:
    """Judge the work that `class_collect` put in a folder. Write grades.csv and feedback there, and return the first.

    The runner, the container, the event and the shared folders are by default the class's.
    """
    people = people_in(folder)
    with locked(root, observer) as root:
        directory = ClassDirectory(root)
        state = directory.read_state()
        state = seating.for_part(state, event, variant, QUIET)
        course = read(root, observer, event=state.event, variant=state.variant)
        options = RunOptions(
            runner=runner or state.options.runner or "local",
            container=container or state.options.container,
            tier=tier,
            jobs=jobs,
            force=force,
        )
        hidden = [*isolation.hidden_folders(course.book, directory), folder.resolve()]
        return grading.grade(course, people, folder, options, hidden, isolation.shared_folders(state.options), observer)


def class_dashboard(root: Path, file: Path, *, observer: Observer = QUIET) -> None:
    """Write a Grafana dashboard that joins the board's metrics to a DCGM exporter's."""
    book = load(find_root(root))
    if file.exists() and not dashboard.is_ours(file):
        raise UsageError(f"{file} is not a dashboard as bootcamp wrote it; name another file, or remove this one")
    write(file.parent, Gate(book).clear({file.name: dashboard.for_grafana(book.title)}, "staff"))
    observer.note(f"Import {file} into Grafana. Its Prometheus must scrape `bootcamp class board` and a DCGM exporter")


def class_event(root: Path) -> str:
    """Return the name of the event that the class is for, or "" if it is for the whole book."""
    with seating.open_class(root, QUIET) as (_, state):
        return state.event


def _open_browser(url: str, folder: Path) -> None:
    """Open the address through a file, since anyone can read a browser's command line."""
    page = f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">'
    write_atomically(folder / "open.html", Private(page.encode()))
    webbrowser.open((folder / "open.html").as_uri())
