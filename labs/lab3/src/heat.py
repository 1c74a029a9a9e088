"""Heat spreading through a plate. These work on NumPy's arrays and on PyTorch's tensors."""

from typing import TypeVar

import numpy as np

Grid = TypeVar("Grid")
ROWS, COLUMNS, SWEEPS = 8, 64, 20


def plate(ranks: int) -> np.ndarray:
    """Return ROWS rows for each rank, and a border that stays as it is."""
    return np.random.default_rng(0).random((ranks * ROWS + 2, COLUMNS), np.float32)


# BEGIN SNIPPET sweep
def strip_of(grid: Grid, rank: int) -> Grid:
    """Return this rank's rows, with one more above them and one more below."""
    return grid[rank * ROWS : (rank + 1) * ROWS + 2]


def sweep(g: Grid) -> None:
    """Replace each inner point by the mean of its four neighbours."""
    g[1:-1, 1:-1] = (g[:-2, 1:-1] + g[2:, 1:-1] + g[1:-1, :-2] + g[1:-1, 2:]) / 4
    # END SNIPPET


def in_one_process(ranks: int) -> np.ndarray:
    grid = plate(ranks)
    for _ in range(SWEEPS):
        sweep(grid)
    return grid
