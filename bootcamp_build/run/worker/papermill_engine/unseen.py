"""Once the last cell has run, find the failures that the lesson never looked at. Until then, a later cell might."""

import linecache
import re
import signal
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any

from ..shell_checks.intent import is_harmless_ending
from .printed_failures import PrintedFailure, printed_failures

Account = Mapping[str, Any]
_LARGEST_FILE = 1_000_000
# The reader left, or the terminal of `!` closed.
_NO_FAULT = (signal.SIGPIPE, signal.SIGHUP)
_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGKILL)
_STARTS_WORK = re.compile(
    r"\b(system|popen|Popen|subprocess\.\w+|start|main|run|testmod)\(|^\s*(\w+ *= *)?!"
    r"|^\s*(python3?|pytest|torchrun|bash|sh|\./\S+)\b"
)
_READS_TEST_RESULT = re.compile(
    r"\.(wasSuccessful|failures|errors|failed)\b(?! *=[^=])|\b(assert|if) .*\b(pytest\.main|testmod)\("
    r"|(?s:\b(?P<name>\w+)(, \w+)? *= *(i?pytest\.(main|run)|doctest\.testmod)\(.*\b(?P=name)\b)"
)


@dataclass(eq=False)
class CellNotes:
    """What the client learns of a cell while it runs. `seen` is the cell's item in the worker's result."""

    source: str
    tags: Sequence[str]
    request: str = ""
    printed: dict[str, list[str]] = field(default_factory=dict)
    runs_a_program: bool = False
    handles_a_failure: bool = False
    seen: dict[str, Any] = field(default_factory=lambda: {"error": None, "warnings": []})

    @property
    def text(self) -> str:
        return "\n".join(map("".join, self.printed.values()))

    def fail(self, name: str, problem: str, line: int | None, output: str = "") -> None:
        error = {"ename": name, "evalue": problem, "line": line, "output": output, "is_unseen": True}
        self.seen["error"] = self.seen["error"] or error


@dataclass(frozen=True)
class Given:
    """The files that a lesson started with: those under `root` that are older than `time`."""

    root: Path
    time: float

    def has(self, text: str) -> bool:
        for path in self.root.rglob("*"):
            with suppress(OSError):
                is_given = path.is_file() and path.stat().st_mtime < self.time and path.stat().st_size < _LARGEST_FILE
                if is_given and path.suffix != ".ipynb" and text.encode(errors="replace") in path.read_bytes():
                    return True
        return False

    def tests_the_command(self, complaint: str) -> bool:
        """Tell whether a shell complains of a script's line such as `if ! nvcc --version`."""
        place = re.match(r"(?:\S*/)?([\w.-]+): (?:line )?(\d+): ", complaint)
        for script in filter(Path.is_file, self.root.rglob(place[1])) if place else ():
            assert place
            line = "".join(script.read_text(errors="replace").split("\n")[int(place[2]) - 1 :][:1])
            if re.search(r"^\s*(if|elif|while|until)\b|\|\|", line):
                return True
        return False


def judge(cells: Sequence[CellNotes], accounts: Sequence[Account], fatal: Collection[str], given: Given) -> None:
    """Give an error to each cell that has an unseen failure. `accounts` are those of the kernel and its children."""
    by_request = {cell.request: cell for cell in cells}
    kernel = next(each for each in accounts if not each["is_child"])
    for cell in cells:
        cell.runs_a_program |= cell.request in kernel["programs"]
        cell.handles_a_failure |= cell.request in kernel["handled"] or "raises-exception" in cell.tags
    for account in sorted(accounts, key=itemgetter("is_child")):
        for work in filter(_is_a_failure, account["unseen"]):
            starter = by_request.get(work["cell"])
            # A script may have passed the failure on as its own exit status, for the cell to handle.
            if starter and not (account["is_child"] and starter.handles_a_failure):
                _judge_work(work, starter, cells)
    for cell in cells:
        cell.handles_a_failure |= any(cell.request in each["handled"] for each in accounts)
    for index, cell in enumerate(cells):
        if cell.printed and not cell.handles_a_failure and not cell.seen["error"]:
            _judge_output(cell, list(_unexplained(cells, index, fatal, given)))


def reads_exit_code(sources: Iterable[str], line: int) -> bool:
    """Tell whether IPython's `_exit_code` is read between the `!` on this line of the first cell and the next one."""
    below = "\n".join(sources).lstrip("\n").split("\n")[line:]
    return "_exit_code" in re.split(r"(?m)^\s*(?:\w+ *= *)?!", "\n".join(below))[0]


def _is_a_failure(work: Mapping[str, Any]) -> bool:
    status = work["status"]
    number = -status if status < 0 else status - 128
    if number in _NO_FAULT or (number in _STOPS and work["may_be_killed"]):
        return False
    return not (status and is_harmless_ending(work["command"], status, work["is_background"], work["is_captured"]))


def _judge_work(work: Mapping[str, Any], cell: CellNotes, cells: Sequence[CellNotes]) -> None:
    place = ""
    code = cell.source.lstrip("\n").split("\n")[(work["line"] or 1) - 1 :]
    code += [each.source for each in cells[cells.index(cell) + 1 :]]
    script = linecache.getlines(work["file"])
    if script:
        place = f"{Path(work['file']).name}:{work['line_in_file']}: "
        code = script[work["line_in_file"] - 1 :]
    if work["status"] and _formats_its_result(code):
        cell.handles_a_failure = True
    else:
        line = work["line"] or (_starting_line(cell) if work["file"] else None)
        cell.fail("CommandError" if work["command"] else "", place + work["problem"], line, work["output"])


def _formats_its_result(lines: Sequence[str]) -> bool:
    """`"%d" % status` reads the number from C, where the kernel cannot note it."""
    assigned = re.match(r"\s*(\w+) *=", "".join(lines[:1]))
    return bool(assigned and re.search(rf"%[di].*[%,(] *{assigned[1]}\b(?!\.)", "\n".join(lines)))


def _starting_line(cell: CellNotes) -> int:
    lines = enumerate(cell.source.lstrip("\n").split("\n"), 1)
    return next((number for number, text in lines if _STARTS_WORK.search(text)), 1)


def _unexplained(
    cells: Sequence[CellNotes], index: int, fatal: Collection[str], given: Given
) -> Iterator[PrintedFailure]:
    cell = cells[index]
    so_far = cells[: index + 1]
    # A cell that runs nothing can only show what an earlier one kept.
    shows_a_handled_failure = not cell.runs_a_program and any(each.handles_a_failure for each in so_far)
    for failure in printed_failures(cell.text, fatal):
        if failure.what == "a failed test":
            is_explained = bool(_READS_TEST_RESULT.search("\n".join(each.source for each in cells[index:])))
            is_explained |= shows_a_handled_failure and not _STARTS_WORK.search(cell.source)
        else:
            is_explained = shows_a_handled_failure
        if failure.what == "an error":
            is_explained |= not any(each.runs_a_program for each in so_far) or given.tests_the_command(failure.quote)
        if failure.what in ("an error", "a failed test") and not is_explained:
            is_explained = any(failure.quote in each.source for each in so_far) or given.has(failure.quote)
        if not is_explained:
            yield failure


def _judge_output(cell: CellNotes, found: Sequence[PrintedFailure]) -> None:
    line = _starting_line(cell)
    for failure in found:
        problem = f"its output shows {failure.what}: {failure.quote[:200]}"
        if failure.what not in ("a library's traceback", "code that never ran"):
            cell.fail("", problem, line)
        elif (warning := {"problem": problem, "line": line}) not in cell.seen["warnings"]:
            cell.seen["warnings"].append(warning)
