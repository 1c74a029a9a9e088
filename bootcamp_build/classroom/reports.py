"""Read what attendees' workspaces report. They control those files, so a bad one costs its owner's row and no more."""

import math
import os
import pwd
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat

from bootcamp_build.labkit._system.files import read_regular
from bootcamp_build.labkit._workspace import state
from bootcamp_build.labkit._workspace.course import LessonEntry

# A person is stuck after this many failures in a row of the last check that they ran, for this long.
STUCK_AFTER = 3
STUCK_MINUTES = 20

CheckKey = tuple[str, str]


def one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text[:200]).split())


_Line = Annotated[str, AfterValidator(one_line)]
_Count = Annotated[int, Field(ge=0, le=10**6)]


class CheckReport(BaseModel):
    """`streak` counts the failures since the last pass, and `time` is that of the last try."""

    tries: _Count = 0
    streak: _Count = 0
    failure: _Line = ""
    is_adopted: bool = False
    time: FiniteFloat = 0

    @property
    def has_passed(self) -> bool:
        return self.tries > 0 and not self.streak


class ClaimReport(BaseModel):
    value: FiniteFloat
    unit: _Line = ""
    tier: _Line = ""


class GpuReport(BaseModel):
    uuid: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]{1,64}$")]
    busy_percent: Annotated[float, Field(ge=0, le=100)] | None
    memory_mib: Annotated[float, Field(ge=0, le=2**30)] | None


class _ProgressFile(BaseModel):
    checks: dict[str, dict[str, CheckReport]] = {}
    claims: dict[str, dict[str, ClaimReport]] = {}


class _HeartbeatFile(BaseModel):
    gpus: Annotated[list[GpuReport], Field(max_length=64)] = []


_Report = TypeVar("_Report", _ProgressFile, _HeartbeatFile)


@dataclass(frozen=True)
class PersonReport:
    """Checks and scores are keyed by lesson and name. `server_state` goes by their JupyterLab's last heartbeat."""

    checks: Mapping[tuple[str, str], CheckReport] = field(default_factory=dict)
    scores: Mapping[tuple[str, str], ClaimReport] = field(default_factory=dict)
    gpus: Sequence[GpuReport] = ()
    server_state: Literal["up", "down", "unknown"] = "unknown"
    is_damaged: bool = False

    @cached_property
    def latest(self) -> CheckKey | None:
        """The check that they ran last."""
        tried = {key: (each.time, each.streak) for key, each in self.checks.items() if each.tries}
        return max(reversed(tried), key=tried.__getitem__, default=None)

    @property
    def failing_now(self) -> CheckKey | None:
        """The check that they are working on, unless they have moved on or stopped."""
        check = self.checks[self.latest] if self.latest else CheckReport()
        return self.latest if check.streak and time.time() - check.time < 60 * STUCK_MINUTES else None

    def mark(self, key: CheckKey) -> str:
        check = self.checks.get(key)
        if not check or not check.tries:
            return ""
        if check.has_passed:
            return "adopted" if check.is_adopted else "passed"
        return "stuck" if check.streak >= STUCK_AFTER and key == self.failing_now else "failing"

    def in_words(self) -> str:
        passed = sum(each.has_passed for each in self.checks.values())
        stuck = [f"stuck on {key[0]}, {key[1]}" for key in self.checks if self.mark(key) == "stuck"]
        return (
            "its report is unreadable" if self.is_damaged else "; ".join([f"passed: {passed}"] * bool(passed) + stuck)
        )

    def for_status(self) -> dict[str, Any]:
        tried = [({"lesson": key[0], "check": key[1]}, each) for key, each in self.checks.items() if each.tries]
        return {
            "checks": [key | {"passed": each.has_passed, "tries": each.tries} for key, each in tried],
            "failing": [
                key
                | {
                    "times": each.streak,
                    "stuck": self.mark((key["lesson"], key["check"])) == "stuck",
                    "failure": each.failure,
                }
                for key, each in tried
                if each.streak
            ],
            "adopted": [{"lesson": key[0], "check": key[1]} for key, each in self.checks.items() if each.is_adopted],
            "scores": [{"lesson": key[0], "claim": key[1], **each.model_dump()} for key, each in self.scores.items()],
            "gpus": [gpu.model_dump() for gpu in self.gpus],
            "damaged": self.is_damaged,
        }


def of_workspace(workspace: Path, lessons: Sequence[LessonEntry]) -> PersonReport:
    folder = workspace / state.FOLDER
    if folder.is_symlink():
        return PersonReport(is_damaged=True)
    return of_files({name: folder / name for name in (state.PROGRESS, state.HEARTBEAT)}, lessons)


def of_files(paths: Mapping[str, Path], lessons: Sequence[LessonEntry]) -> PersonReport:
    """Keep only the checks and scores that the course has."""
    progress, progress_age = _load(paths.get(state.PROGRESS), _ProgressFile)
    heartbeat, age = _load(paths.get(state.HEARTBEAT), _HeartbeatFile)
    checks = dict[tuple[str, str], CheckReport]()
    scores = dict[tuple[str, str], ClaimReport]()
    is_live = age < 4 * state.HEARTBEAT_SECONDS
    known = progress or _ProgressFile()
    written = max(0, time.time() - progress_age)
    for lesson in lessons:
        for exercise in lesson.exercises:
            tries = (known.checks.get(id, {}).get(name) for id, name in (exercise.key, *exercise.other_keys))
            # Of several variants, the one in which they did best.
            check = max(filter(None, tries), key=lambda each: (each.has_passed, each.time), default=None)
            if check:
                # Format 1 had no times.
                check.time = check.time or written
                checks[lesson.id, exercise.name] = check
        claimed = [known.claims.get(key, {}) for key in (lesson.key, *lesson.other_keys)]
        for name, best in lesson.scores.items():
            own = sorted((each[name] for each in claimed if name in each), key=lambda claim: claim.value)
            if own:
                scores[lesson.id, name] = own[0 if best == "lowest" else -1]
    gpus = {gpu.uuid: gpu for gpu in heartbeat.gpus} if heartbeat and is_live else {}
    server_state: Literal["up", "down", "unknown"] = "up" if is_live else "down" if age < math.inf else "unknown"
    return PersonReport(checks, scores, list(gpus.values()), server_state, not progress or not heartbeat)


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


def _load(path: Path | None, model: type[_Report]) -> tuple[_Report | None, float]:
    """Return the report, or None if it is damaged, and its age in seconds."""
    if not path or not os.path.lexists(path):
        return model(), math.inf
    try:
        data, status = read_regular(path, state.LARGEST_REPORT)
        return model.model_validate_json(data), time.time() - status.st_mtime
    except (OSError, ValueError):
        return None, math.inf
