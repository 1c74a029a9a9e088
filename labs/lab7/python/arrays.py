"""Exercise: the simulation in whole arrays. `xp` is NumPy or CuPy, and `Array` is an array of that library."""

from types import ModuleType
from typing import Any

Array = Any
BINS = 16


def diffuse(before: Array, after: Array) -> None:
    ### BEGIN SOLUTION: write one sweep of `before` into the inner cells of `after`
    sideways = before[1:-1, :-2] + before[1:-1, 2:]
    up_and_down = before[:-2, 1:-1] + before[2:, 1:-1]
    after[1:-1, 1:-1] = 0.2 * (before[1:-1, 1:-1] + sideways + up_and_down)
    ### END SOLUTION


def largest_change(xp: ModuleType, before: Array, after: Array) -> float:
    ### BEGIN SOLUTION: return the largest change of any cell
    return float(xp.abs(after - before).max())
    ### END SOLUTION


def count_bins(xp: ModuleType, ink: Array) -> Array:
    ### BEGIN SOLUTION: return the BINS counts
    slots = xp.minimum((ink * BINS).astype(xp.int32), BINS - 1)
    return xp.bincount(slots.ravel(), minlength=BINS)
    ### END SOLUTION
