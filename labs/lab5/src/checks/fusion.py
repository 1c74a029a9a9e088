"""Checks for 03_triton."""

from typing import Any

import torch
from torch.nn.functional import rms_norm

from . import exercise
from .tiles import Fenced, require_close

_EPS = 1e-3
_HALF = "Convert what you load to float32 before you compute with it."
_RAGGED = "The row is shorter than BLOCK here."


def _block(cols: int) -> int:
    return 1 << (cols - 1).bit_length()


@exercise
def softmax(kernel: Any, device: str) -> Any:
    for rows, cols, offset, dtype, advice in (
        (4, 128, 0, torch.float32, "A program's row starts at row * cols, and its tile has one dimension."),
        (7, 100, 0, torch.float32, f"{_RAGGED} Mask the load, with an `other` that adds nothing to the sum."),
        (4, 128, 500, torch.float32, "These inputs are large. Subtract the row's maximum before tl.exp."),
        (7, 100, -500, torch.float32, f"{_RAGGED} Its values are far below zero, and `other` must be lower still."),
        (3, 1000, 0, torch.float16, _HALF),
    ):
        fenced = Fenced(device)
        x, y = fenced.random(rows, cols, dtype=dtype).add_(offset), fenced.blank(rows, cols, dtype=dtype)
        expected = x.double().softmax(1)
        with fenced.watching():
            kernel[(rows,)](x, y, cols, BLOCK=_block(cols))
        require_close("y", y, expected, advice)
    return kernel


@exercise
def norm_forward(kernel: Any, device: str) -> Any:
    for rows, cols, size, dtype, advice in (
        (4, 128, 1, torch.float32, "It is one over the root of: the mean of the squares, plus eps."),
        (7, 100, 1, torch.float32, f"{_RAGGED} Load zeros beyond it, and divide by cols."),
        (3, 1000, 300, torch.float16, f"These squares overflow in 16 bits. {_HALF}"),
    ):
        fenced = Fenced(device)
        x, weight = fenced.random(rows, cols, dtype=dtype, scale=size), fenced.random(cols, dtype=dtype)
        y, scale = fenced.blank(rows, cols, dtype=dtype), fenced.blank(rows)
        expected = rms_norm(x.double(), (cols,), weight.double(), _EPS)
        with fenced.watching():
            kernel[(rows,)](x, weight, y, scale, cols, _EPS, BLOCK=_block(cols))
        require_close("scale", scale, _scale(x), advice)
        require_close("y", y, expected, "Multiply by the scale and by the weights, which are the same for every row.")
    return kernel


@exercise
def norm_backward(kernel: Any, device: str) -> Any:
    for rows, cols, programs, size, dtype, advice in (
        (4, 128, 4, 1, torch.float32, "Compare your code with the formulas: the mean is that of h * n."),
        (11, 128, 3, 1, torch.float32, "There are more rows than programs here, so each must loop over its rows."),
        (7, 100, 2, 1, torch.float32, f"{_RAGGED} Load zeros beyond it, and divide by cols."),
        (5, 1000, 2, 300, torch.float16, _HALF),
    ):
        fenced = Fenced(device)
        x, dy = (fenced.random(rows, cols, dtype=dtype, scale=size) for _ in range(2))
        weight, scale = fenced.random(cols, dtype=dtype), fenced.holding(_scale(x).float())
        dx, partial = fenced.blank(rows, cols, dtype=dtype), fenced.blank(programs, cols)
        exact = [each.double().cpu().requires_grad_() for each in (x, weight)]
        expected = torch.autograd.grad(rms_norm(exact[0], (cols,), exact[1], _EPS), exact, dy.double().cpu())
        with fenced.watching():
            kernel[(programs,)](x, weight, scale, dy, dx, partial, rows, cols, BLOCK=_block(cols))
        require_close("dx", dx, expected[0], advice)
        advice = "Add up dy * n over all of a program's rows, and store that in the program's own row of partial."
        require_close("dw", partial.sum(0).to(dtype), expected[1], advice)
    return kernel


def _scale(x: torch.Tensor) -> torch.Tensor:
    return (x.double().var(1, correction=0) + x.double().mean(1) ** 2 + _EPS) ** -0.5
