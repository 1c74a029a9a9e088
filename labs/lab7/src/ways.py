"""Compare the versions: their times, and how much of the program each one changed."""

import contextlib
import difflib
import io
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from .checks import solved
from .programs import LAB, OPENMP, build, source_of

ROUNDS = 10


def baseline_ms(language: str, side: int) -> float:
    """Time a round of the attendee's OpenMP version. Until that is written, this is the time on one core."""
    program = build(source_of(language, "cores"), *OPENMP)
    if "omp parallel" not in program.lowered:
        print("The baseline still runs on one core. Do the last exercise of the first lesson for a fair one.")
    return program.run(side, ROUNDS).round_ms


def cpu_copy_ms(side: int) -> float:
    """Time two copies of the dish, which move as many bytes as a round must."""
    return build(LAB / "src/copy.c", *OPENMP).run(side, ROUNDS).round_ms


def gpu_copy_ms(side: int) -> float:
    import cupy

    ink, spare = cupy.ones((2, side, side))
    times = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(ROUNDS):
            cupy.copyto(spare, ink)
            cupy.copyto(ink, spare)
        cupy.cuda.Device().synchronize()
        times.append((time.perf_counter() - start) * 1e3 / ROUNDS)
    return statistics.median(times)


def product_gflops(xp: ModuleType) -> float:
    """Return the rate of a large product of doubles, in NumPy or CuPy."""
    side = 1024 if xp.__name__ == "numpy" else 4096
    matrix = xp.random.random((side, side))
    rates = []
    for _ in range(3):
        start = time.perf_counter()
        # Reading a cell waits for the GPU.
        float((matrix @ matrix)[0, 0])
        rates.append(2 * side**3 / (time.perf_counter() - start) / 1e9)
    return max(rates)


def passing(check: Callable, *arguments: object) -> Any:
    """Return what a check keeps of the answer, or None if that exercise is not solved."""
    with contextlib.suppress(AssertionError, NotImplementedError), contextlib.redirect_stdout(io.StringIO()):
        check(*arguments)
    return solved.get(check.__name__)


def lines_changed(serial: Path, version: Path) -> int:
    """Count the lines of code that the serial program does not have."""
    return sum(line.startswith("+ ") for line in difflib.ndiff(_code_of(serial), _code_of(version)))


def _code_of(path: Path) -> list[str]:
    lines = (line.strip() for line in path.read_text().splitlines())
    return [line for line in lines if line and not re.match(r'//|![^$]|# |###|"""', line)]
