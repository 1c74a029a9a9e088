"""Read a passing cell's output for failures that no exception or exit status reported."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bootcamp_build.diagnostics import without_colour

from ..error_lines import program_errors, tracebacks

_FAILED_TESTS = re.compile(
    r"^(FAILED \((failures|errors)=.*\)|=* ?(\d+ \w+, )*\d+ (failed|errors?)\b.* in [\d.]+s.*|\*+Test Failed\*+.*)$",
    re.M,
)
_CELLS_FILE = re.compile(r"ipykernel_\d+/\d+\.py|<ipython-input-")
# What Python prints above an exception that it had nobody to raise to.
_DROPPED = re.compile(r"Exception ignored|exception was never retrieved|^future: <|^handle: <|Exception in callback")
_BAD_EXPANSION = re.compile(r"^\S*sh: (line )?\d+: .*(bad substitution|unbound variable|error token is).*", re.M | re.I)
_PROCESS = re.compile(r"Process [\w:-]+:$")
_PYTHON_STARTS_PROGRAM = re.compile(r"\bos\.(system|popen)\(|\bsubprocess\.\w+\(|\bPopen\(")
_STARTS_WORK = re.compile(
    rf"{_PYTHON_STARTS_PROGRAM.pattern}|^\s*(\w+ *= *)?!|\.(start|main|run|testmod)\(|^\s*(python3?|pytest|torchrun)\b"
)


@dataclass(frozen=True)
class Sighting:
    """`line` counts from the cell's first. If `is_certain`, no sound lesson prints this."""

    what: str
    quote: str
    line: int
    is_certain: bool = False


def sighting(source: str, printed: str, reads_exit_codes: bool) -> Sighting | None:
    """Return the gravest failure shown, if any. `reads_exit_codes`: the notebook looks at `Process.exitcode`."""
    found = list(_sightings(source, without_colour(printed).replace("\r\n", "\n"), reads_exit_codes))
    return max(found, key=lambda each: each.is_certain, default=None)


def _sightings(source: str, printed: str, reads_exit_codes: bool) -> Iterator[Sighting]:
    lines = source.lstrip("\n").split("\n")
    starters = [number for number, text in enumerate(lines, 1) if _STARTS_WORK.search(text)]
    line = next(iter(starters), 1)
    if tests := _FAILED_TESTS.search(printed):
        yield Sighting("a failed test", tests[0].strip("= "), line)
    if expansion := _BAD_EXPANSION.search(printed):
        yield Sighting("an error", expansion[0], line)
    for each in tracebacks(printed):
        in_cells = [bool(_CELLS_FILE.search(file)) for file in each.files]
        if each.heading.startswith("[autoreload of"):
            yield Sighting("a module that could not be reloaded", each.exception, 1, is_certain=True)
        elif _PROCESS.search(each.heading) and any(in_cells) and not each.exception.startswith("KeyboardInterrupt"):
            yield Sighting("a child process that raised", each.exception, line, is_certain=not reads_exit_codes)
        # A traceback that starts in a cell was caught there, and printed on purpose.
        elif _DROPPED.search(each.heading) or not any(in_cells[:1]):
            yield Sighting("a traceback", each.exception, line)
    # The commands of `!` and `%%bash` have been judged by their statuses, but not those inside a script that they run.
    for error in program_errors(printed):
        if _PYTHON_STARTS_PROGRAM.search(source) or re.match(r"\S+\.sh: ", error):
            yield Sighting("an error", error, line)
