"""`--changed`: find the lessons whose result could differ from what it was at an earlier commit."""

import math
import tempfile
from pathlib import Path

from bootcamp_build.book.load import load
from bootcamp_build.book.repository import git
from bootcamp_build.diagnostics import BootcampError, UsageError
from bootcamp_build.labkit._system.archives import unpack
from bootcamp_build.steps.course import Course
from bootcamp_build.steps.executions import fingerprints


def changed_lessons(course: Course, ref: str) -> set[str]:
    """Compare the book with the last commit that it shares with `ref`. A change to the text alone does not count."""
    root = course.book.root
    shared = git(root, "merge-base", "--end-of-options", ref, "HEAD")
    if not shared:
        raise UsageError(f"git finds no commit that '{ref}' and HEAD share; name a branch, and fetch all its commits")
    now = _inputs(course)
    before = _inputs_at(root, shared.decode().strip())
    return {id for id in now if now[id] != before.get(id)}


def _inputs_at(root: Path, commit: str) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "book.tar")
        git(root, "archive", f"--output={archive}", commit)
        try:
            unpack(archive, Path(folder, "book"), math.inf)
            return _inputs(Course.of(load(Path(folder, "book"))))
        except (BootcampError, OSError, ValueError):
            # There was no sound book then, so every lesson is new.
            return {}


def _inputs(course: Course) -> dict[str, object]:
    book = course.book
    digests = fingerprints(book, course.editions["solutions"], book.data_names)
    return {
        lesson.id: (digests[lesson.id], lesson.tiers, lesson.front.params, book.environments[lab.environment])
        for lab in book.labs
        for lesson in lab.lessons
    }
