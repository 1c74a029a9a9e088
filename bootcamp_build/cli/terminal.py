"""What commands look like in a terminal, and in a log."""

import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.doctor.finding import SUGGESTION, Finding, grouped
from bootcamp_build.labkit._system.files import SyncResult
from bootcamp_build.model.results import LessonResult
from bootcamp_build.run.report import Report, describe_changes, describe_group
from bootcamp_build.run.session import Step
from bootcamp_build.steps.observer import Observer

if TYPE_CHECKING:
    from bootcamp_build.classroom.handouts import Card

_ENTRY_POINTS = {"workspace": "start_here.ipynb", "site": "index.html", "slides": "index.html"}
# A reason that starts with a command or an exception.
_RAISED = re.compile(r"`|\w+(:|$)")
_CELL_LINES = 15
_LOG_INTERVAL_SECONDS = 30
_LOG_WIDTH = 200
COLOURS = {
    **dict.fromkeys(("passed", "ok", "up"), "green"),
    **dict.fromkeys(("reduced", "skipped", "warning", "queued", "starting", "unknown"), "yellow"),
    **dict.fromkeys(("failed", "error", "down"), "red"),
}


class Terminal(Observer):
    def __init__(self, use_stderr: bool = False, says_what_to_open: bool = True) -> None:
        """With `use_stderr`, leave standard output to what a program will read.

        A command that starts a server turns `says_what_to_open` off, since people should open its address instead.
        """
        self._entry_points = _ENTRY_POINTS if says_what_to_open else {}
        # Users' text is never markup, and a message is never wrapped, so that it can be searched for.
        self._out, self._err = (
            Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
            for stderr in (use_stderr, True)
        )
        if not self._out.is_terminal:
            self._out.width = _LOG_WIDTH
        self._tasks: dict[str, TaskID] = {}
        self._logged: dict[tuple[str, str], float] = {}
        columns = (TextColumn(f"{{task.{field}}}", markup=False) for field in ("description", "fields[state]"))
        self._live = Progress(SpinnerColumn(), *columns, TimeElapsedColumn(), console=self._out, transient=True)

    def close(self) -> None:
        if self._tasks:
            self._live.stop()

    def note(self, message: str) -> None:
        if message:
            self._out.print(message)

    def warned(self, warning: Diagnostic) -> None:
        self._err.print(str(warning), style="yellow")

    def wrote(self, written: SyncResult) -> None:
        changes = {"written": len(written.changed), "removed": len(written.removed)}
        summary = ", ".join(f"{count} file{'s' * (count > 1)} {verb}" for verb, count in changes.items() if count)
        is_in_build = written.folder.parent.name == "_build" or written.folder.parent.parent.match("_build/events")
        summary = summary or ("nothing written" if written.kept else "up to date")
        if is_in_build and (entry := self._entry_points.get(written.folder.name)):
            self.note(f"{_shown(written.folder)}: {summary}. Open {_shown(written.folder / entry)}")
        elif not is_in_build and len(written.changed) == 1:
            self.note(f"{_shown(written.folder / written.changed[0])}: {summary}")
        else:
            self.note(f"{_shown(written.folder)}: {summary}")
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
        self._out.print(Text.assemble((f"{result.status:8}", COLOURS[result.status]), f" {result.id}{how}"))

    def reported(self, report: Report) -> None:
        for cause, group in report.failures_by_cause().items():
            self._err.print(f"\n{describe_group(cause, group)}" if len(group) > 1 else "", style="bold red")
            for result in group:
                self._err.print(f"{result.source}:{result.line}: {result.reason}", style="red")
                if result is group[0]:
                    self._show_details(result)
        for result in report.lessons:
            if result.shortfall:
                self._err.print(f"{result.id}: {result.shortfall}: {result.reason}", style="red")
            for warning in result.warnings:
                self.warned(Diagnostic(result.id, 0, warning, severity="warning"))
            if result.first_failure:
                self._err.print(f"  Its first failure: {result.first_failure}")
        self._show("", _lesson_table(report.lessons), report.totals)
        if report.shortfall:
            self._err.print(report.shortfall, style="red")

    def show_plan(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self._out.print(f"{step.action:6} {step.name}{step.tier and f' on tier {step.tier}'}: {step.why}")
            if step.script:
                self._out.print(step.script)

    def show_seats(self, cards: Sequence["Card"], in_full: bool) -> None:
        """Show a count of the seats, under a table of all of them or only of those that are queued."""
        counts = Counter(card.server.state for card in cards)
        if cards and cards[0].seat.number and cards[0].server.state == "unknown":
            self.note(f"Seats: {len(cards)}. To see who is up: {cards[0].server.detail}")
            return
        table = _table("Seat", "Name", "State", "Address", "Notes")
        for card in (card for card in cards if in_full or card.server.state == "queued"):
            seat = card.seat
            server = card.server
            use = f"kernels: {server.kernels}; last used {server.last_activity[:16].replace('T', ' ')} UTC"
            use = use if server.last_activity else ""
            notes = "; ".join(filter(None, [seat.contact, server.detail, use, card.report.in_words()]))
            table.add_row(str(seat.number or ""), seat.name, _coloured(server.state), card.address.site, notes)
        if table.rows:
            self._show(table)
        self.note("Seats: " + (", ".join(f"{count} {state}" for state, count in counts.items()) or "nobody has joined"))

    def show_findings(self, findings: Sequence[Finding]) -> None:
        nodes = {finding.node for finding in findings} - {""}
        groups = grouped(finding for finding in findings if finding.check != SUGGESTION)
        table = _table("Check", "Status", *(["Nodes"] if nodes else []), "Notes")
        for group in groups:
            first = group[0]
            names = [finding.node for finding in group]
            where = f"all {len(names)}" if len(names) == len(nodes) > 1 else ", ".join(names)
            status = Text(f"{first.status} ODD", "yellow") if first.is_odd else _coloured(first.status)
            notes = Text.assemble(first.message, (f"\nFix: {first.fix}" if first.fix else "", "bold"))
            table.add_row(first.check, status, *([where] if nodes else []), notes)
        counts = Counter(group[0].status for group in groups)
        self._show(table, f"Errors: {counts['error']}, warnings: {counts['warning']}")
        for each in (finding for finding in findings if finding.check == SUGGESTION):
            self._show(f"\nFor book.local.yml, {each.message}:\n{each.fix}")

    def _show(self, *parts: Table | str) -> None:
        for part in parts:
            self._out.print(part, soft_wrap=isinstance(part, str))

    def _show_details(self, result: LessonResult) -> None:
        cell = (result.cell or "").splitlines()
        cell[_CELL_LINES:] = ["..."] if cell[_CELL_LINES:] else []
        for heading, lines in (("The cell:", cell), ("The end of its output:", (result.output or "").splitlines())):
            if lines:
                self._err.print("\n".join([f"  {heading}", *(f"    {line}" for line in lines)]))
        changes = describe_changes(result)
        if changes:
            self._err.print(f"  {changes[0].upper()}{changes[1:]}")
        if _RAISED.match(result.reason) and "raises-exception" not in result.reason:
            self._err.print("  To show an error on purpose, tag its cell `raises-exception`.")
        if result.folder:
            self._err.print(f"  Its working folder is kept: {_shown(Path(result.folder))}")


def _coloured(status: str) -> Text:
    return Text(status, COLOURS[status])


def _shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def _lesson_table(results: Sequence[LessonResult]) -> Table:
    table = _table("Lesson", "Status", "Tier", "Time", "Notes")
    for result in results:
        notes = [f"{result.source}:{result.line}" if result.source else result.reason]
        if result.checks_proven:
            notes.append(f"checks that fail on the starter, as they should: {result.checks_proven}")
        use = result.gpu
        if use:
            notes.append(f"GPU {use['mean_utilisation']:.0f}% busy, peak {use['peak_memory_mib']:,.0f} MiB")
        took = "" if result.tier is None else f"{result.seconds:.1f} s" + (" (cached)" if result.cached else "")
        table.add_row(result.id, _coloured(result.status), result.tier or "", took, "; ".join(filter(None, notes)))
    return table


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading not in ("Notes", "Nodes", "Name"))
    return table
