"""What main.c does, for the versions in Python."""

import ctypes
import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .programs import LAB, Run, call, scratch

KERNEL = LAB / "python/diffuse.cu"
NUMBA = LAB / "python/in_numba.py"
BLOCK = (64, 4)


def dish(xp: ModuleType, side: int) -> Any:
    row, col = xp.indices((side, side))
    return ((row // 24 * 7 + col // 40 * 3) % 5 == 0).astype(xp.float64)


def grid_for(side: int) -> tuple[int, int]:
    return -(-side // BLOCK[0]), -(-side // BLOCK[1])


def simulate(xp: ModuleType, arrays: ModuleType, diffuse: Callable, side: int, rounds: int) -> Run:
    """`arrays` has largest_change and count_bins. Reading the change makes the CPU wait for the GPU."""
    ink = dish(xp, side)
    spare = ink.copy()
    changes, readings, times = [], [], []
    for _ in range(rounds):
        start = time.perf_counter()
        diffuse(ink, spare)
        diffuse(spare, ink)
        changes.append(float(arrays.largest_change(xp, spare, ink)))
        line = on_cpu(ink[side // 2])
        times.append((time.perf_counter() - start) * 1e3)
        readings.append(line @ line)
    counts = on_cpu(arrays.count_bins(xp, ink))
    return Run(on_cpu(ink), np.array(changes), np.array(readings), counts, statistics.median(times[1:]), "")


def on_cpu(array: Any) -> np.ndarray:
    return array.get() if hasattr(array, "get") else np.asarray(array)


class KernelOnCpu:
    """The kernel, compiled by g++. It takes NumPy's arrays."""

    def __init__(self, source: Path) -> None:
        library = scratch() / "kernel.so"
        threads = Path(__file__).with_name("simulator") / "threads.cpp"
        command = ["g++", "-O2", "-shared", "-fPIC", f'-DKERNEL="{source}"', threads, "-o", library]
        call(command, f"{source.name} does not compile")
        self._library = ctypes.CDLL(str(library))

    def __call__(self, before: np.ndarray, after: np.ndarray) -> None:
        shapes = [np.array([*each, 1], np.uint32) for each in (BLOCK, grid_for(len(before)))]
        self._library.all_threads(len(before), before.ctypes, after.ctypes, *(each.ctypes for each in shapes))

    def one_thread(self, before: np.ndarray, after: np.ndarray, thread: tuple[int, int]) -> None:
        """Run one thread of the first block."""
        places = np.array([[*thread, 0], [0, 0, 0], [*BLOCK, 1], [*grid_for(len(before)), 1]], np.uint32)
        self._library.one_thread(len(before), before.ctypes, after.ctypes, places.ctypes)


def raw_kernel(cupy: ModuleType) -> Callable:
    kernel = cupy.RawKernel(KERNEL.read_text(), "diffuse")

    def diffuse(before: Any, after: Any) -> None:
        side = len(before)
        kernel(grid_for(side), BLOCK, (cupy.int32(side), before, after))

    return diffuse


def numba_kernel() -> Callable:
    kernel = runpy.run_path(str(NUMBA))["diffuse"]

    def diffuse(before: Any, after: Any) -> None:
        kernel[grid_for(len(before)), BLOCK](before, after)

    return diffuse
