"""Gather everyone's work into one folder, with a table of results."""

import csv
import io
from collections.abc import Callable, Sequence
from pathlib import Path

from bootcamp_build.classroom import reports
from bootcamp_build.classroom.board.summary import checks_of, mark_of
from bootcamp_build.classroom.handouts import Card, as_text
from bootcamp_build.diagnostics import choices
from bootcamp_build.labkit.course import LessonEntry
from bootcamp_build.labkit.delivery import work
from bootcamp_build.labkit.delivery.state import HANDED_IN
from bootcamp_build.labkit.files import read_regular, write_atomically

RESULTS = "results.csv"


def collect_seats(cards: Sequence[Card], folder: Path, note: Callable[[str], None]) -> None:
    for card in cards:
        files, left_out = work.gather(Path(card.workspace))
        (folder / card.seat.id).mkdir()
        for name, data in files.items():
            write_atomically(folder / card.seat.id / name, data)
        if left_out:
            note(f"Left out of {card.seat}, as links or too large: {choices(map(ascii, left_out), 5)}")


def collect_accounts(inbox: Path, folder: Path, note: Callable[[str], None]) -> None:
    """Copy the archives as they are. They come from attendees, so we do not unpack them."""
    lacking = []
    for login, files in reports.inbox_files(inbox).items():
        try:
            write_atomically(folder / f"{login}.zip", read_regular(files[HANDED_IN], 2 * work.LARGEST_TOTAL)[0])
        except (KeyError, OSError):
            lacking.append(login)
    if lacking:
        note(f"These have not run labkit.hand_in(), so only their results are there: {choices(lacking, 30)}")


def results_table(cards: Sequence[Card], lessons: Sequence[LessonEntry]) -> bytes:
    checks, scores = checks_of(lessons), [(lesson.id, name) for lesson in lessons for name in lesson.scores]
    headings = [f"{lesson}: {name}" for lesson, name in checks]
    headings += [f"{lesson}: {name}{part}" for lesson, name in scores for part in ("", ", tier")]
    rows: list[list[object]] = [["seat", "name", "contact", "passed", "adopted", *map(as_text, headings)]]
    for card in cards:
        marks = [mark_of(card.report.checks.get(key)) for key in checks]
        who = [card.seat.number or "", as_text(card.seat.name), as_text(card.seat.contact)]
        rows.append([*who, marks.count("passed"), marks.count("adopted"), *marks])
        for score in map(card.report.scores.get, scores):
            rows[-1] += [score.value, as_text(score.tier)] if score else ["", ""]
    csv.writer(table := io.StringIO()).writerows(rows)
    return table.getvalue().encode(errors="replace")
