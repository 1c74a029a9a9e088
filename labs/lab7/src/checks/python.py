"""Checks for 06_python and 07_choosing."""

import math
import runpy
from collections.abc import Callable
from types import ModuleType, SimpleNamespace

import numpy as np

from .. import in_python
from ..programs import BINS, LAB
from ..simulator.numba_threads import NumbaOnCpu
from . import exercise
from .results import ROUNDS, SIDE, expected, require_same

ARRAYS = LAB / "python/arrays.py"
_MARGIN = 2**17
# Threads in plain Python are slow. This is still wider than a block.
_SMALL_SIDE = 70


def _a_serial_language() -> str:
    return "c" if (LAB / "c/serial.c").exists() else "fortran"


@exercise
def arrays(xp: ModuleType) -> SimpleNamespace:
    answer = SimpleNamespace(**runpy.run_path(str(ARRAYS)))
    counts = answer.count_bins(xp, xp.zeros((3, 3)))
    assert len(counts) == BINS, f"For a dish with no ink there are {len(counts)} counts, and there must be {BINS}."
    run = in_python.simulate(xp, answer, answer.diffuse, SIDE, ROUNDS)
    assert len(run.counts) == BINS, f"There are {len(run.counts)} counts. A full cell belongs in the last bin."
    require_same(run, _a_serial_language())
    assert answer.largest_change(xp, xp.ones((3, 3)), xp.zeros((3, 3))) == 1, "A fall is a change too."
    return answer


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
    wrong = np.argwhere(~np.isclose(in_python.on_cpu(ink), expected(_a_serial_language(), side, ROUNDS).ink))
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
            f"You count {moved:.3g} bytes for a cell. A sweep must read it once and write it once, as a double."
        )
    return least_work
