"""Find the lines of some output in which Python, a compiler, a linker, make or the shell says what went wrong."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# PyTorch puts the rank before each line.
_RANK = re.compile(r"^\[(rank|default)?\d+\]: ?", re.M)
_HEADER = "Traceback (most recent call last):"
_FRAME = re.compile(r'\s+File "(.*)", line \d+')
_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*(: .*|:?)$")
# The first causes come first: a compiler's error makes the linker's, and either makes make's.
_PROGRAM_ERRORS = [
    re.compile(pattern, re.M)
    for pattern in (
        r"^(?!collect2|\S*: error: linker command)\S+: (fatal |catastrophic )?error( #[\w-]+)?: .+",
        r'^"\S+", line \d+: (catastrophic )?error.+|^(nvcc|ptxas|nvlink)\b.* (fatal|error) *: .+|^NV\w+-[SF]-\d+.+',
        r"\b(undefined reference to|multiple definition of) .+|\bld(\.\w+)?: cannot .+",
        r"^\S+: (line \d+: |\d+: )?\S+: (command )?not found$|^\S+: (line )?\d+: .+: No such file or directory$",
        r"^\S+: error while loading shared libraries: .+|^\S*python[\d.]*: (can't open file|No module named) .+",
        r"^\S*make(\[\d+\])?: (\S+: No such file or directory|\*\*\* .+)|^\S+:\d+: \*\*\* .+|^CMake Error.+",
    )
]


@dataclass(frozen=True)
class Traceback:
    """`heading` is the line above it, and `files` are those of its frames, from the outermost."""

    heading: str
    files: list[str]
    exception: str


def tracebacks(output: str) -> Iterator[Traceback]:
    """Yield Python's tracebacks, and the syntax errors that it prints without a header."""
    heading = ""
    previous = ""
    files: list[str] | None = None
    for line in _RANK.sub("", output).splitlines():
        if line.endswith(_HEADER):
            heading = line.removesuffix(_HEADER).strip() or previous
            files = []
        elif frame := _FRAME.match(line):
            # Only a syntax error has a frame that names no function.
            if files is None and line == frame[0]:
                heading = previous
                files = []
            if files is not None:
                files.append(frame[1])
        elif files and _EXCEPTION.match(line):
            yield Traceback(heading, files, line.strip())
            files = None
        previous = line


def program_errors(output: str) -> list[str]:
    """Return the errors of compilers and their like, the likeliest cause first."""
    # Patterns take too long on a very long line.
    short = "\n".join(line[:500] for line in output.splitlines())
    return [found[0].strip() for pattern in _PROGRAM_ERRORS for found in pattern.finditer(short)]
