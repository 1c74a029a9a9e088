"""What a build looks like in a terminal, and in a log."""

import os
import re
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rich.console import Console
from rich.table import Table
from rich.text import Text

from bootcamp_build.book.results import LessonResult
from bootcamp_build.build.observer import Observer
from bootcamp_build.cli import tables
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.run.report import Report
from bootcamp_build.util.files import SyncResult

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

    from bootcamp_build.run.session import Step

_ENTRY_POINTS = {"workspace": "start_here.ipynb", "site": "index.html"}
_CELL_LINES = 15
_LOG_INTERVAL_SECONDS = 30
_LOG_WIDTH = 200


class Terminal(Observer):
    def __init__(self, is_aside: bool = False) -> None:
        """Aside, it leaves standard output to what a program will read."""
        # Users' text is never markup, and a message is never wrapped, so that it can be searched for.
        self._out, self._err = (
            Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
            for stderr in (is_aside, True)
        )
        if not self._out.is_terminal:
            self._out.width = _LOG_WIDTH
        self._tasks: dict[str, TaskID] = {}
        self._logged: dict[tuple[str, str], float] = {}

    @cached_property
    def _live(self) -> "Progress":
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = (TextColumn(f"{{task.{field}}}", markup=False) for field in ("description", "fields[state]"))
        return Progress(SpinnerColumn(), *columns, TimeElapsedColumn(), console=self._out, transient=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._tasks:
            self._live.stop()

    def note(self, message: str) -> None:
        self._out.print(message)

    def warned(self, warning: Diagnostic) -> None:
        self._err.print(str(warning), style="yellow")

    def wrote(self, written: SyncResult) -> None:
        counts = [
            f"{len(paths)} {verb}"
            for verb, paths in (("written", written.changed), ("removed", written.removed))
            if paths
        ]
        is_in_build = written.folder.parent.name == "_build"
        target = written.folder / (
            _ENTRY_POINTS.get(written.folder.name, "") if is_in_build else "".join(written.changed)
        )
        self._out.print(
            f"{_shown(target)}: {', '.join(counts) or ('nothing written' if written.kept else 'up to date')}"
        )
        for path in written.kept:
            message = f"kept {_shown(written.folder / path)}, which has been changed; move it away to get the built one"
            self._out.print(message, style="yellow")

    def progress(self, name: str, state: str) -> None:
        if not self._out.is_terminal:
            # A new state of a job is news. A new cell is not, and nor is a longer bar.
            news = (name, re.sub(r"(, )?cell \d.*|^starting$|^\[.*", "", state))
            if state and time.monotonic() - self._logged.get(news, -_LOG_INTERVAL_SECONDS) >= _LOG_INTERVAL_SECONDS:
                self._logged[news] = time.monotonic()
                self._out.print(f"...      {name}: {state}")
        elif name in self._tasks and state:
            self._live.update(self._tasks[name], state=state)
        elif state:
            self._live.start()
            self._tasks[name] = self._live.add_task(name, state=state)
        elif name in self._tasks:
            self._live.remove_task(self._tasks.pop(name))
            if not self._tasks:
                self._live.stop()

    def finished(self, result: LessonResult) -> None:
        how = "" if result.status == "skipped" else " (cached)" if result.cached else f" ({result.seconds:.1f} s)"
        self._out.print(Text.assemble((f"{result.status:8}", tables.COLOURS[result.status]), f" {result.id}{how}"))

    def reported(self, report: Report) -> None:
        for result in report.lessons:
            if result.source:
                self._show_failure(result)
            for warning in result.warnings:
                self.warned(Diagnostic(result.id, 0, warning, severity="warning"))
        self.show("", tables.of_lessons(report.lessons), report.totals)
        if report.shortfall:
            self._err.print(report.shortfall, style="red")

    def show_plan(self, steps: Sequence["Step"]) -> None:
        for step in steps:
            self._out.print(f"{step.action:6} {step.name}{step.tier and f' on tier {step.tier}'}: {step.why}")
            if step.script:
                self._out.print(step.script)

    def show(self, *parts: Table | str) -> None:
        for part in parts:
            self._out.print(part, soft_wrap=isinstance(part, str))

    def _show_failure(self, result: LessonResult) -> None:
        self._err.print(f"\n{result.source}:{result.line}: {result.reason}", style="red")
        cell = (result.cell or "").splitlines()
        cell[_CELL_LINES:] = ["..."] if cell[_CELL_LINES:] else []
        for heading, lines in (("The cell:", cell), ("The end of its output:", (result.output or "").splitlines())):
            if lines:
                self._err.print("\n".join([f"  {heading}", *(f"    {line}" for line in lines)]))
        if result.folder:
            self._err.print(f"  Its working folder is kept: {_shown(Path(result.folder))}")


def _shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
