"""Exercise: one sweep in Numba. This is what one thread does."""

from typing import Any

from numba_cuda_mlir import cuda

Array = Any


@cuda.jit
def diffuse(before: Array, after: Array) -> None:
    ### BEGIN SOLUTION: find this thread's cell, and write it unless it is on or beyond the border
    col, row = cuda.grid(2)
    last = before.shape[0] - 1
    if 0 < row < last and 0 < col < last:
        beside = before[row, col - 1] + before[row, col + 1]
        above_and_below = before[row - 1, col] + before[row + 1, col]
        after[row, col] = 0.2 * (before[row, col] + beside + above_and_below)
    ### END SOLUTION
