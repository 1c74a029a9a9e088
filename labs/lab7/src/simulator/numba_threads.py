"""Run the threads of a Numba kernel one after another, as plain Python. This needs neither Numba nor a GPU."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np


class NumbaOnCpu:
    """It also stands in for Numba's module `cuda`, so it has the names that a kernel reads there."""

    def __init__(self, source: Path, blocks: tuple[int, int], threads: tuple[int, int]) -> None:
        self.gridDim = SimpleNamespace(x=blocks[0], y=blocks[1])
        self.blockDim = SimpleNamespace(x=threads[0], y=threads[1])
        with patch.dict(sys.modules, numba_cuda_mlir=SimpleNamespace(cuda=self)):
            self._kernel = runpy.run_path(str(source))["diffuse"]

    def jit(self, function: Callable) -> Callable:
        return function

    def grid(self, axes: int) -> int | tuple[int, ...]:
        return self._place[0] if axes == 1 else (*self._place, 0)[:axes]

    def one_thread(self, before: np.ndarray, after: np.ndarray, thread: tuple[int, int]) -> None:
        """Run the thread that has this place in the whole grid."""
        x, y = thread
        self._place = thread
        self.blockIdx = SimpleNamespace(x=x // self.blockDim.x, y=y // self.blockDim.y)
        self.threadIdx = SimpleNamespace(x=x % self.blockDim.x, y=y % self.blockDim.y)
        try:
            self._kernel(before, after)
        except IndexError:
            raise AssertionError(f"The thread at {thread} reaches outside its array. Test its place first.") from None

    def __call__(self, before: np.ndarray, after: np.ndarray) -> None:
        for thread in np.ndindex(self.gridDim.x * self.blockDim.x, self.gridDim.y * self.blockDim.y):
            self.one_thread(before, after, thread)
