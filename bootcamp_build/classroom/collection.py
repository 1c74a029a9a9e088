"""Gather everyone's work into one folder, with a table of results."""

import csv
import io
import math
import os
import shutil
import stat
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bootcamp_build.classroom.board.summary import checks_of
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.handouts import Card
from bootcamp_build.classroom.report_reader import inbox_files
from bootcamp_build.classroom.serve.spec import HOME
from bootcamp_build.classroom.state import Seat
from bootcamp_build.formats.quoting import for_a_spreadsheet
from bootcamp_build.labkit._system import archives
from bootcamp_build.labkit._system.files import is_direct, open_regular, replacing
from bootcamp_build.labkit._workspace import editors, work
from bootcamp_build.labkit._workspace.course import LessonEntry
from bootcamp_build.labkit._workspace.state import HANDED_IN, WorkspaceState

RESULTS = "results.csv"
UNSAVED = "any unsaved typing (their browser did not save it)"


def collect_seats(directory: ClassDirectory, seats: Sequence[Seat], folder: Path) -> list[str]:
    """Copy each seat's work, once its open files are saved. Return what is missing."""
    with ThreadPoolExecutor(32) as pool:
        unsaved = list(pool.map(_save_open_files, map(directory.workspace, seats)))
    missing = []
    for seat, problem in zip(seats, unsaved, strict=True):
        workspace = directory.workspace(seat)
        target = folder / seat.id
        target.mkdir()
        left_out = _copy_work(workspace, work.own_work(workspace), target)
        home = directory.private(seat) / HOME
        if home.is_dir() and not home.is_symlink():
            left_out |= _copy_work(home, work.contents_of(home, with_hidden=False), folder / f"{seat.id}-home")
        missing += [f"{seat}: {problem}"] if problem else []
        missing += [f"{seat}: {_printable(f'{name} ({why})')}" for name, why in left_out.items()]
    return missing


def collect_accounts(inbox: Path, folder: Path) -> list[str]:
    """Copy the archives as they are. They come from attendees, so we do not unpack them. Return what is missing."""
    missing = []
    for login, files in inbox_files(inbox).items():
        if HANDED_IN not in files:
            missing.append(f"{login}: all but their results, since they have not run labkit.hand_in()")
            continue
        try:
            _copy(files[HANDED_IN], folder / f"{login}.zip")
            names = _left_out_of(folder / f"{login}.zip")
            missing += [f"{login}: {name} (labkit.hand_in() left it out)" for name in names]
        except (OSError, zipfile.BadZipFile) as error:
            missing.append(f"{login}: their archive ({error})")
    return missing


def unpack_work(archive: Path, target: Path, room: float) -> list[str]:
    """Unpack what a remote seat has sent. Return what is missing."""
    target.mkdir()
    try:
        archives.unpack(archive, target, room)
        names = _left_out_of(archive)
    except (archives.ArchiveError, zipfile.BadZipFile) as error:
        return [f"their work ({_printable(str(error))})"]
    for path in (path for path in target.rglob("*") if not path.is_symlink()):
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
    return [f"{name} (it is not a plain file, or is past {work.LARGEST_HAND_IN / 1e9:g} GB of work)" for name in names]


def _left_out_of(archive: Path) -> list[str]:
    with zipfile.ZipFile(archive) as opened:
        return list(map(_printable, opened.comment.decode(errors="replace").splitlines()))


def _printable(text: str) -> str:
    """An attendee chooses a file's name, which may hold a terminal's control codes."""
    return text if text.isprintable() else ascii(text)


def _save_open_files(workspace: Path) -> str:
    try:
        editors.save_all(WorkspaceState(workspace))
    except OSError:
        return UNSAVED
    return ""


def _copy_work(workspace: Path, found: work.Contents, target: Path) -> dict[str, str]:
    """Return why each file was left out."""
    for name in found.files:
        try:
            if not is_direct(workspace, name):
                raise OSError("a link is in its way")
            _copy(workspace / name, target / name)
        except OSError as error:
            found.left_out[name] = error.strerror or str(error)
    for name, destination in found.links.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).symlink_to(destination)
    return found.left_out


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with open_regular(source, math.inf) as file, replacing(target) as partial, partial.open("wb") as copy:
        status = os.fstat(file.fileno())
        # One file must not take the room that everyone else's work needs.
        if status.st_size > shutil.disk_usage(target.parent).free / 2:
            raise OSError(f"its {status.st_size / 1e9:,.1f} GB are over half of the free space")
        shutil.copyfileobj(file, copy)
        partial.chmod(status.st_mode & 0o755 | 0o600)


def results_table(cards: Sequence[Card], lessons: Sequence[LessonEntry]) -> bytes:
    checks = checks_of(lessons)
    scores = [(lesson.id, name) for lesson in lessons for name in lesson.scores]
    headings = [f"{lesson}: {name}" for lesson, name in checks]
    headings += [f"{lesson}: {name}{part}" for lesson, name in scores for part in ("", ", tier")]
    rows: list[list[object]] = [["seat", "name", "contact", "passed", "adopted", *map(for_a_spreadsheet, headings)]]
    for card in cards:
        marks = [card.report.mark(key) for key in checks]
        who = [card.seat.number or "", for_a_spreadsheet(card.seat.name), for_a_spreadsheet(card.seat.contact)]
        rows.append([*who, marks.count("passed"), marks.count("adopted"), *marks])
        for score in map(card.report.scores.get, scores):
            rows[-1] += [score.value, for_a_spreadsheet(score.tier)] if score else ["", ""]
    table = io.StringIO()
    csv.writer(table).writerows(rows)
    return table.getvalue().encode(errors="replace")
