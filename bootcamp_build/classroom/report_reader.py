"""Read what attendees' workspaces report. They control those files, so a bad one costs its owner's row and no more."""

import os
import pwd
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from bootcamp_build.classroom.reports import CheckKey, CheckReport, ClaimReport, GpuReport, PersonReport
from bootcamp_build.labkit._system.files import digest, read_regular
from bootcamp_build.labkit._workspace import state
from bootcamp_build.labkit._workspace.course import LessonEntry


class _ProgressFile(BaseModel):
    checks: dict[str, dict[str, CheckReport]] = {}
    claims: dict[str, dict[str, ClaimReport]] = {}


class _HeartbeatFile(BaseModel):
    gpus: Annotated[list[GpuReport], Field(max_length=64)] = []


class ReportReader:
    """Reads people's reports, and keeps only the checks and scores that these lessons have.

    The board asks several times a second, so a person's progress is parsed only when it has changed.
    """

    def __init__(self, lessons: Sequence[LessonEntry]) -> None:
        self.lessons = lessons
        self._last_progress: dict[str, tuple[str, PersonReport]] = {}

    def of_workspace(self, workspace: Path) -> PersonReport:
        folder = workspace / state.FOLDER
        if folder.is_symlink():
            return PersonReport(is_damaged=True)
        paths = (folder / state.PROGRESS, folder / state.HEARTBEAT)
        return self.of_files(str(workspace), {path.name: path for path in paths if os.path.lexists(path)})

    def of_files(self, owner: str, paths: Mapping[str, Path]) -> PersonReport:
        report = PersonReport()
        if state.PROGRESS in paths:
            try:
                report = self._progress(owner, paths[state.PROGRESS])
            except (OSError, ValueError):
                report = PersonReport(is_damaged=True)
        if state.HEARTBEAT in paths:
            try:
                report = _with_heartbeat(report, paths[state.HEARTBEAT])
            except (OSError, ValueError):
                report = replace(report, is_damaged=True)
        return report

    def _progress(self, owner: str, path: Path) -> PersonReport:
        data, status = read_regular(path, state.LARGEST_REPORT)
        version = f"{digest(data)} {status.st_mtime}"
        last_version, report = self._last_progress.get(owner, ("", PersonReport()))
        if version != last_version:
            progress = _ProgressFile.model_validate_json(data)
            report = PersonReport(self._checks(progress, status.st_mtime), self._scores(progress))
            self._last_progress[owner] = (version, report)
        return report

    def _checks(self, progress: _ProgressFile, written: float) -> dict[CheckKey, CheckReport]:
        checks = {}
        for lesson in self.lessons:
            for exercise in lesson.exercises:
                tries = (progress.checks.get(id, {}).get(name) for id, name in (exercise.key, *exercise.other_keys))
                # Of several variants, the one in which they did best.
                check = max(filter(None, tries), key=lambda each: (each.has_passed, each.time), default=None)
                if check:
                    # Format 1 had no times.
                    check.time = check.time or max(0, written)
                    checks[lesson.id, exercise.name] = check
        return checks

    def _scores(self, progress: _ProgressFile) -> dict[tuple[str, str], ClaimReport]:
        scores = {}
        for lesson in self.lessons:
            claimed = [progress.claims.get(key, {}) for key in (lesson.key, *lesson.other_keys)]
            for name, best in lesson.scores.items():
                own = sorted((each[name] for each in claimed if name in each), key=lambda claim: claim.value)
                if own:
                    scores[lesson.id, name] = own[0 if best == "lowest" else -1]
        return scores


def _with_heartbeat(report: PersonReport, path: Path) -> PersonReport:
    data, status = read_regular(path, state.LARGEST_REPORT)
    heartbeat = _HeartbeatFile.model_validate_json(data)
    if time.time() - status.st_mtime >= 4 * state.HEARTBEAT_SECONDS:
        return replace(report, server_state="down")
    gpus = {gpu.uuid: gpu for gpu in heartbeat.gpus}
    return replace(report, gpus=list(gpus.values()), server_state="up")


def inbox_files(inbox: Path) -> dict[str, dict[str, Path]]:
    """Return each account's newest file of each kind, by login. The file system vouches for its owner."""
    found = defaultdict[int, dict[str, tuple[float, Path]]](dict)
    with suppress(FileNotFoundError), os.scandir(inbox) as entries:
        for entry in entries:
            kind = entry.name.partition(".")[2]
            if kind in (state.PROGRESS, state.HEARTBEAT, state.HANDED_IN):
                with suppress(OSError):
                    # A hard link to someone else's file would have their uid.
                    status = entry.stat(follow_symlinks=False)
                    if status.st_nlink == 1:
                        own = found[status.st_uid]
                        this = (status.st_mtime, Path(entry.path))
                        own[kind] = max(own.get(kind, this), this)
    named = {_login(uid): {kind: path for kind, (_, path) in own.items()} for uid, own in found.items()}
    return dict(sorted(named.items()))


@lru_cache(maxsize=4096)
def _login(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
