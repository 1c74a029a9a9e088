"""Faults as people read them, and the exit status that each kind earns."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

__all__ = ["BootcampError", "CheckError", "Diagnostic", "MachineError", "SourceError", "UsageError"]

Severity = Literal["error", "warning"]
# EX_SOFTWARE, so that a fault of ours is never taken for the machine's.
CRASH_STATUS = 70
CRASH_MESSAGE = "bootcamp has a bug"


@dataclass(frozen=True)
class Diagnostic:
    """One fault. `file` is relative to the book, and `line` is the line in the author's file.

    `cell` counts from 1 in an .ipynb, `target` is a link as written, and `replacement` is --fix's (old, new).
    """

    file: str
    line: int
    problem: str
    fix: str = ""
    rule: str = ""
    severity: Severity = "error"
    cell: int | None = None
    target: str | None = None
    replacement: tuple[str, str] | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}: " if self.line else f"{self.file}: " if self.file else ""
        level = "warning: " if self.severity == "warning" else ""
        fix = f"; {self.fix}" if self.fix else ""
        rule = f" [{self.rule}]" if self.rule else ""
        return f"{place}{level}{self.problem}{fix}{f' (cell {self.cell})' if self.cell else ''}{rule}"


class BootcampError(Exception):
    """A fault that is explained to the user without a traceback."""

    exit_status = 2

    def __init__(self, *faults: Diagnostic | str) -> None:
        named = (Diagnostic("", 0, fault) if isinstance(fault, str) else fault for fault in faults)
        self.diagnostics = in_order(named)
        super().__init__("\n".join(map(str, self.diagnostics)))


class CheckError(BootcampError):
    """The book reads well but breaks a rule: a dead link, a leaked solution."""

    exit_status = 1


class SourceError(BootcampError):
    """A source cannot be read or rendered."""


class UsageError(BootcampError):
    """The command asks for something that the book does not have."""


class MachineError(BootcampError):
    """The machine is at fault."""

    exit_status = 3


@contextmanager
def collecting(faults: list[Diagnostic]) -> Iterator[None]:
    """Add a `SourceError`'s faults to the list and go on, so that all of them are reported."""
    try:
        yield
    except SourceError as error:
        faults += error.diagnostics


def in_order(faults: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Sort by file and line, and drop repeats."""
    return sorted(dict.fromkeys(faults), key=lambda fault: (fault.file, fault.line))


def without_colour(output: str) -> str:
    """Strip ANSI escape sequences."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output)


def did_you_mean(name: str, known: Iterable[str], otherwise: str) -> str:
    """Suggest the known name that is closest, or return `otherwise`."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    begun = [each for each in by_lower_case if len(name) > 2 and each.startswith(name.lower())]
    close = begun if len(begun) == 1 else get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return f"did you mean '{by_lower_case[close[0]]}'?" if close else otherwise


def choices(known: Iterable[str], most: int = 12) -> str:
    """List names for a message."""
    names = list(dict.fromkeys(known))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "") or "none"
