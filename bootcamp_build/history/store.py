"""Read the history: the runs on the branch that the nightly job writes, and those made here."""

import io
import statistics
import tarfile
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from bootcamp_build.book.repository import git
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.labkit._system.files import Files, digest, read_tree, to_json
from bootcamp_build.model.book import BUILD_FOLDER
from bootcamp_build.model.history import Entry, Run, Software
from bootcamp_build.model.results import LessonResult

BRANCH = "bootcamp-history"
FOLDER = f"{BUILD_FOLDER}/history"
# A job that runs on weekdays rests for three days.
_LEAST_PATIENCE = timedelta(days=4)
# One run does not show whether the schedule is nightly or monthly.
_FIRST_PATIENCE = timedelta(days=35)

Stored = TypeVar("Stored", bound=BaseModel)


class Point(NamedTuple):
    run: Run
    entry: Entry


class History:
    """A file that cannot be read is left out, and named in `faults`. It must not stop tonight's run."""

    def __init__(self, root: Path) -> None:
        self._files = _on_the_branch(root) | read_tree(root / FOLDER)
        self.faults: list[Diagnostic] = []
        runs = (self._parse(name, Run) for name in self._files if name.startswith("runs/"))
        self.runs = sorted(filter(None, runs), key=lambda run: run.time)

    def points(self, lesson: str) -> list[Point]:
        return self._by_lesson.get(lesson, [])

    def points_like(self, result: LessonResult, image: str) -> list[Point]:
        """Return the lesson's runs whose figures can be compared with this result's, the oldest first."""
        return [each for each in self.points(result.id) if each.run.image == image and each.entry.is_like(result)]

    def software(self, id: str) -> Software | None:
        name = _software_file(id)
        return self._parse(name, Software) if name in self._files else None

    @property
    def last_scheduled(self) -> Run | None:
        return next((run for run in reversed(self.runs) if run.scheduled), None)

    @property
    def overdue_at(self) -> datetime | None:
        """When the schedule counts as stopped, if it starts no other run: after three of its usual intervals."""
        if not self.last_scheduled:
            return None
        days = sorted({run.time.date() for run in self.runs if run.scheduled})[-10:]
        intervals = [(later - earlier).days for earlier, later in pairwise(days)]
        if not intervals:
            return self.last_scheduled.time + _FIRST_PATIENCE
        usual = timedelta(days=statistics.median(intervals))
        return self.last_scheduled.time + max(3 * usual, _LEAST_PATIENCE)

    @cached_property
    def _by_lesson(self) -> dict[str, list[Point]]:
        found: dict[str, list[Point]] = {}
        for run in self.runs:
            for entry in run.lessons:
                found.setdefault(entry.id, []).append(Point(run, entry))
        return found

    def _parse(self, name: str, model: type[Stored]) -> Stored | None:
        try:
            return model.model_validate_json(self._files[name])
        except ValidationError as error:
            problem = f"this file of the history cannot be read, and is left out: {error.errors()[0]['msg']}"
            fix = f"delete it from {FOLDER}, or from the branch {BRANCH}"
            self.faults.append(Diagnostic(name, 0, problem, fix, severity="warning"))
            return None


def files_of(run: Run, software: Iterable[Software]) -> Files:
    """Each run has a file of its own, so two jobs or two histories never conflict."""
    data = run.to_json()
    files = {_software_file(each.id): to_json(each.model_dump()) for each in software}
    return files | {f"runs/{run.time:%Y/%m-%d-%H%M%S}-{digest(data)[:8]}.json": data}


def _software_file(id: str) -> str:
    return f"software/{id}.json"


def _on_the_branch(root: Path) -> dict[str, bytes]:
    """Read the branch as the clone last fetched it. Nothing is asked of the network."""
    packed = git(root, "archive", "--format=tar", f"refs/remotes/origin/{BRANCH}")
    if not packed:
        return {}
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        files = {member.name: archive.extractfile(member) for member in archive if member.isfile()}
        return {name: file.read() for name, file in files.items() if file}
