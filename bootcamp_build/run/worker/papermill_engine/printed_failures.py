"""Read a passing cell's output for failures that no exception or exit status reported."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from bootcamp_build.diagnostics import without_colour

from ..error_lines import Traceback, program_errors, tracebacks

_FAILED_TESTS = re.compile(
    r"^(FAILED \((failures|errors)=.*\)|=* ?(\d+ \w+, )*\d+ (failed|errors?)\b.* in [\d.]+s.*|\*+Test Failed\*+.*"
    r"|Failed example:)$",
    re.M,
)
_IN_A_SCRIPT = re.compile(
    r"^\S*sh: (line )?\d+: .*(bad substitution|unbound variable|error token is).*"
    r"|^(\S+: line \d+: +\d+ )?(Segmentation fault|Bus error|Illegal instruction|Floating point exception)\b.*"
    r"|^.{0,80}Aborted +\(core dumped\).*|^(cp|mv|cat|tar): .*: No such file or directory$",
    re.M | re.I,
)
_NEVER_AWAITED = re.compile(r"ipykernel_\d+/\d+\.py:\d+: RuntimeWarning: (coroutine \S+ was never awaited)")
# A result such as "fp16: error: 0.003" has the form of a compiler's message.
_FIGURE = re.compile(r"(?!(\S*cc|cc1\w*|\S*\+\+|clang|gfortran|f951|ld|srun|sbatch):)[\w-]+: error: ")
# What Python prints above an exception that nobody caught.
_UNCAUGHT = re.compile(
    r"Exception in (thread|callback)|exception calling callback|^(handle|future): <|Process [\w:-]+:$|Exception ignored"
)
# The reader left, or the lesson stopped the program.
_NO_FAULT = ("BrokenPipeError", "KeyboardInterrupt")
_LIBRARY_FILE = re.compile(r"/lib/python3|-packages/|^<frozen")

Kind = Literal["a failed test", "an error", "a traceback", "a library's traceback", "code that never ran"]


@dataclass(frozen=True)
class PrintedFailure:
    what: Kind
    quote: str


def printed_failures(printed: str, fatal_exceptions: Collection[str]) -> Iterator[PrintedFailure]:
    """`fatal_exceptions` has the class and the file of each that ended a Python. Others were printed on purpose."""
    printed = without_colour(printed).replace("\r\n", "\n")
    for found in _FAILED_TESTS.finditer(printed):
        yield PrintedFailure("a failed test", found[0].strip("= "))
    for error in (*program_errors(printed), *(found[0] for found in _IN_A_SCRIPT.finditer(printed))):
        if not _FIGURE.match(error):
            yield PrintedFailure("an error", error)
    for warning in _NEVER_AWAITED.findall(printed):
        yield PrintedFailure("code that never ran", warning)
    for each in tracebacks(printed):
        name = each.exception.partition(":")[0].rpartition(".")[2]
        is_fatal = f"{name} {each.files[-1]}" in fatal_exceptions
        if name not in _NO_FAULT and (is_fatal or _UNCAUGHT.search(each.heading)):
            yield PrintedFailure("a library's traceback" if _is_tidying_up(each) else "a traceback", each.exception)


def failed_reload(printed: str) -> str:
    """Return the exception for which %autoreload kept a module's old code, if any."""
    found = tracebacks(without_colour(printed)) if "[autoreload of" in printed else ()
    return next((each.exception for each in found if each.heading.startswith("[autoreload of")), "")


def _is_tidying_up(traceback: Traceback) -> bool:
    """A library's `__del__` often raises as its process ends, which is nothing that a lesson can fix."""
    return "Exception ignored" in traceback.heading and all(map(_LIBRARY_FILE.search, traceback.files))
