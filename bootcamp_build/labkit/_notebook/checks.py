"""Watch the cells that an attendee runs. End each check with a pass or one message, and tell the board."""

import os
import sys
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any

from .. import claims
from .._system.words import say
from .._workspace import course, progress
from .._workspace.course import ExerciseEntry, LessonEntry
from .._workspace.delivery.cells import fingerprint, line_fingerprints
from . import failures
from .jupyter import is_for_this_tier
from .solutions import released_answer
from .stale_modules import StaleModules


@dataclass
class _Execution:
    """One run of a cell. `number` is that of the exercise which it checks, or 0."""

    info: Any
    lesson: LessonEntry
    number: int = 0
    missed_claims: list[str] = field(default_factory=list)
    displaced: tuple[Any, ...] = ()

    @property
    def exercise(self) -> ExerciseEntry:
        return self.lesson.exercises[self.number - 1]


class CheckWatcher:
    def __init__(self, shell: Any) -> None:
        # The set-up cell may be what starts this.
        self._shell = shell
        self._ran = set(map(fingerprint, shell.history_manager.input_hist_raw))
        self._current: _Execution | None = None
        self._modules = StaleModules()
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)
        claims.listeners.append(self._on_claim)

    @property
    def lesson(self) -> LessonEntry | None:
        return course.running_lesson(self._ran)

    def _before(self, info: Any) -> None:
        self._ran.add(fingerprint(info.raw_cell))
        # Magics such as %%capture run cells inside a cell.
        if self._current:
            return
        lesson = self.lesson
        if not lesson:
            return
        self._current = current = _Execution(info, lesson, self._number_of(info, lesson))
        if current.number and current.exercise.check is not None:
            self._ran.add(lesson.cells[current.exercise.check])
        stale = self._modules.find(again=bool(current.number))
        if stale:
            print(say("check.stale", files=", ".join(stale)), file=sys.stderr)
        if current.number:
            shell = self._shell
            current.displaced = (shell.custom_exceptions, shell.CustomTB, shell.system)
            shell.set_custom_exc((Exception, KeyboardInterrupt), self._on_error)
            shell.system = self._run_command

    def _number_of(self, info: Any, lesson: LessonEntry) -> int:
        text = fingerprint(info.raw_cell)
        id = getattr(info, "cell_id", None)
        lines = line_fingerprints(info.raw_cell) if text not in lesson.cells else []
        ranked = []
        for number, each in enumerate(lesson.exercises, 1):
            # A check may have gained a `print`, but it must have kept all its lines.
            rest = iter(lines)
            is_extended = bool(each.check_lines) and all(line in rest for line in each.check_lines)
            if each.check is not None and (lesson.cells[each.check] == text or is_extended):
                # Two checks may have one text.
                is_reached = self._ran.issuperset(lesson.cells[: each.check])
                ranked.append((len(each.check_lines), each.check_id == id, is_reached, number))
        return max(ranked)[-1] if ranked and is_for_this_tier(info.raw_cell) else 0

    def _after(self, result: Any) -> None:
        current = self._current
        if not current or (result and result.info is not current.info):
            return
        self._current = None
        self._modules.note_imports()
        if not current.number:
            return
        self._shell.custom_exceptions, self._shell.CustomTB, self._shell.system = current.displaced
        if not result or not result.success:
            return
        failure = say("check.out_of_bounds", claim=current.missed_claims[0]) if current.missed_claims else None
        progress.record_check(current.exercise, failure)
        if failure:
            print(_not_yet(current, f"{failure}."), file=sys.stderr)
        else:
            print(say("check.passed"))

    def _on_error(
        self, shell: Any, kind: type[BaseException], error: Any, trace: TracebackType, tb_offset: int | None = None
    ) -> None:
        current = self._current
        assert current
        above = current.lesson.cells[: current.exercise.check]
        has_started = claims.TIER_VARIABLE in os.environ
        if not self._ran.issuperset(above) and (isinstance(error, NameError) or not has_started):
            message = say("check.early")
        else:
            progress.record_check(current.exercise, failures.for_board(error, current.lesson))
            message = _not_yet(current, failures.for_attendee(error, current.lesson))
        # IPython's hook for an exception that draws itself. It is taken off again for %tb.
        error._render_traceback_ = message.splitlines
        shell.showtraceback((kind, error, trace))
        del error._render_traceback_

    def _run_command(self, command: str) -> None:
        """IPython goes on after a `!command` that fails, but in a check that is the verdict."""
        assert self._current
        self._current.displaced[-1](command)
        status = self._shell.user_ns.get("_exit_code")
        if status:
            raise AssertionError(say("check.status", status=status))

    def _on_claim(self, name: str, value: float, unit: str, is_met: bool) -> None:
        current = self._current
        if not current:
            return
        if not is_met:
            current.missed_claims.append(name)
        # In a cell of their own, even a claim's name is something that they typed.
        is_ours = fingerprint(current.info.raw_cell) in current.lesson.cells
        if is_ours or name in current.lesson.scores:
            tier = os.environ.get(claims.TIER_VARIABLE, "")
            progress.record_claim(current.lesson, name, value, unit if is_ours else "", tier)


def _not_yet(current: _Execution, reason: str) -> str:
    lines = [say("check.failed", reason=reason)]
    if released_answer(current.exercise):
        lines.append(say("check.stuck", number=current.number))
    return "\n".join(lines)


def watch(shell: Any) -> None:
    if not hasattr(shell, "labkit_watcher"):
        shell.labkit_watcher = CheckWatcher(shell)
