"""What the instructor's board is told: the results of checks, and claims. Nothing that an attendee types goes in."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from .course import ExerciseEntry, LessonEntry
from .state import PROGRESS, WorkspaceState

Entry = dict[str, Any]


def record_check(exercise: ExerciseEntry, failure: str | None) -> None:
    def change(entry: Entry) -> Entry:
        streak = 0 if failure is None else entry.get("streak", 0) + 1
        return {"tries": entry.get("tries", 0) + 1, "streak": streak, "failure": failure or "", "time": time.time()}

    _update("checks", exercise.key, change)


def record_adoption(exercise: ExerciseEntry) -> None:
    _update("checks", exercise.key, lambda _: {"is_adopted": True})


def record_claim(lesson: LessonEntry, name: str, value: float, unit: str, tier: str) -> None:
    """Keep a claim's latest value. For a score, keep the best on this tier."""

    def change(entry: Entry) -> Entry:
        values = [value, entry["value"]] if name in lesson.scores and entry.get("tier") == tier else [value]
        return {"value": (min if lesson.scores.get(name) == "lowest" else max)(values), "unit": unit, "tier": tier}

    if math.isfinite(value):
        _update("claims", (lesson.key, name), change)


def _update(kind: str, key: Sequence[str], change: Callable[[Entry], Entry]) -> None:
    state = WorkspaceState.own()
    if not state.folder.is_dir():
        return
    # A full disk or a damaged report must not disturb the lesson.
    with suppress(OSError, AttributeError, KeyError, TypeError, ValueError), state.locked():
        progress = state.read(PROGRESS)
        entry = progress.setdefault(kind, {}).setdefault(key[0], {}).setdefault(key[1], {})
        entry.update(change(entry))
        state.report(PROGRESS, progress)
