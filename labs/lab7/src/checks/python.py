"""Checks for 06_python and 07_choosing."""

import math
import runpy
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .. import in_python
from ..programs import BINS, LAB, any_language
from ..simulator.numba_threads import NumbaOnCpu
from . import exercise
from .results import ROUNDS, SIDE, expected, require_same

ARRAYS = LAB / "python/arrays.py"
_MARGIN = 2**17
# Threads in plain Python are slow. This is still wider than a block.
_SMALL_SIDE = 70


class _Watched(np.ndarray):
    """An array that counts how often it is indexed, as any loop over it in Python must do."""

    reads = 0

    def __getitem__(self, index: Any) -> Any:
        _Watched.reads += 1
        return super().__getitem__(index)


@exercise
def arrays(xp: ModuleType) -> SimpleNamespace:
    answer = SimpleNamespace(**runpy.run_path(str(ARRAYS)))
    _require_whole_arrays(answer)
    counts = answer.count_bins(xp, xp.zeros((3, 3)))
    assert isinstance(counts, xp.ndarray), "count_bins must return an array of `xp`."
    assert len(counts) == BINS, f"For a dish with no ink there are {len(counts)} counts, and there must be {BINS}."
    assert counts[0] == 9, "In a dish with no ink, every cell belongs in the first bin. The bins always span 0 to 1."
    run = in_python.simulate(xp, answer, answer.diffuse, SIDE, ROUNDS)
    assert len(run.counts) == BINS, f"There are {len(run.counts)} counts. A full cell belongs in the last bin."
    require_same(run, any_language())
    assert answer.largest_change(xp, xp.ones((3, 3)), xp.zeros((3, 3))) == 1, "A fall is a change too."
    return answer


def _require_whole_arrays(answer: SimpleNamespace) -> None:
    """On a GPU, a loop would launch a kernel in each turn."""
    before = np.ones((SIDE, SIDE)).view(_Watched)
    after = np.zeros((SIDE, SIDE)).view(_Watched)
    calls = {"diffuse": (before, after), "largest_change": (np, before, after), "count_bins": (np, before)}
    for name, arguments in calls.items():
        _Watched.reads = 0
        getattr(answer, name)(*arguments)
        assert _Watched.reads < SIDE // 2, f"{name} loops over the dish in Python. Use operations on whole arrays."
    assert after.any(), "`after = ...` only names a new array. Write into the old one: `after[1:-1, 1:-1] = ...`."


@exercise
def kernel(xp: ModuleType) -> Callable:
    on_cpu = in_python.KernelOnCpu(in_python.KERNEL)
    _require_one_cell_each(on_cpu)
    _require_the_serial_ink(np, on_cpu)
    if xp is np:
        return on_cpu
    on_gpu = in_python.raw_kernel(xp)
    _require_the_serial_ink(xp, on_gpu)
    return on_gpu


@exercise
def numba(xp: ModuleType, is_installed: bool) -> Callable:
    on_cpu = NumbaOnCpu(in_python.NUMBA, in_python.grid_for(_SMALL_SIDE), in_python.BLOCK)
    _require_one_cell_each(on_cpu)
    _require_the_serial_ink(np, on_cpu, _SMALL_SIDE)
    if not is_installed:
        return on_cpu
    on_gpu = in_python.numba_kernel()
    _require_the_serial_ink(xp, on_gpu)
    return on_gpu


def _with_margins(xp: ModuleType, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a copy, and the larger array around it in which a stray access does no harm."""
    whole = xp.full(values.size + 2 * _MARGIN, -1.0)
    inner = whole[_MARGIN:-_MARGIN].reshape(values.shape)
    inner[:] = values
    return inner, whole


def _require_one_cell_each(on_cpu: in_python.KernelOnCpu | NumbaOnCpu) -> None:
    written = []
    for thread in ((2, 2), (3, 2)):
        before, _ = _with_margins(np, np.ones((SIDE, SIDE)))
        after, _ = _with_margins(np, np.zeros((SIDE, SIDE)))
        on_cpu.one_thread(before, after, thread)
        cells = np.flatnonzero(after)
        assert len(cells), f"The thread {thread} of the first block wrote nothing. Blocks and threads count from 0."
        assert len(cells) == 1, f"One thread wrote {len(cells)} cells. Each must write its own cell, and no other."
        written.append(cells[0])
    assert written[1] - written[0] == 1, "Threads whose x differs by one must take neighbouring cells of a row."


def _require_the_serial_ink(xp: ModuleType, diffuse: Callable, side: int = SIDE) -> None:
    start = in_python.dish(xp, side)
    ink, around_ink = _with_margins(xp, start)
    spare, around_spare = _with_margins(xp, start)
    for _ in range(ROUNDS):
        diffuse(ink, spare)
        diffuse(spare, ink)
    strays = sum(int((whole != -1).sum()) - side**2 for whole in (around_ink, around_spare))
    assert strays <= 0, "The kernel wrote outside its array. The grid has more threads than there are cells."
    wrong = np.argwhere(~np.isclose(in_python.on_cpu(ink), expected(any_language(), side, ROUNDS).ink))
    assert not len(wrong), (
        f"The cell {wrong[0].tolist()} differs from the serial program's. Does a thread's place count the blocks "
        "before its own, and is the border left alone?"
    )


@exercise
def ceiling(least_work: Callable) -> Callable:
    for side in (1000, 4096):
        found = least_work(side)
        assert isinstance(found, tuple | list) and len(found) == 2, "Return two numbers: the FLOPs and the bytes."
        flops, moved = (each / side**2 for each in found)
        assert math.isclose(flops, 10, rel_tol=0.01), (
            f"You count {flops:.3g} FLOPs for a cell. A round has two sweeps. Count the additions and the product."
        )
        assert math.isclose(moved, 32, rel_tol=0.01), (
            f"You count {moved:.3g} bytes for a cell. Each of two sweeps must read it once and write it once, "
            "as a double."
        )
    return least_work
