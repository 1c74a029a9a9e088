"""The problem of 04_stencil: a plate with one hot edge, and a measure of how far it is from its steady state."""

import numpy as np
import torch
from torch.nn.functional import conv2d


def starting_plate(rows: int, cols: int) -> np.ndarray:
    """Return a plate that is hot along its top edge, cold along the others, and random within."""
    plate = np.zeros((rows, cols), np.float32)
    plate[1:-1, 1:-1] = np.random.default_rng(0).uniform(0, 50, (rows - 2, cols - 2))
    plate[0] = 100
    return plate


def reference_step(plate: np.ndarray) -> np.ndarray:
    """Take one step in float64, as a convolution, so that it has nothing in common with the versions under test."""
    result = plate.astype(np.float64)
    cross = torch.tensor([[0, 1, 0], [1, 0, 1], [0, 1, 0]], dtype=torch.float64) / 4
    result[1:-1, 1:-1] = conv2d(torch.from_numpy(result)[None], cross[None, None])[0].numpy()
    return result


def residual(plate: np.ndarray) -> float:
    """Return the root mean square of the change that one more step would make."""
    return float(np.sqrt(np.mean((reference_step(plate) - plate) ** 2)))
