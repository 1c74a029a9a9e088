"""The checks of the cast kernels, on shapes that the tiles do not divide."""

from inspect import getsource
from types import ModuleType

import torch
from torch import Tensor

from ..fp8 import E4M3, E5M2
from ..fused import cast_in_pytorch
from . import exercise
from .tiles import Fenced

# FP8 products need sides that are multiples of 16.
_SHAPES = ((80, 144), (144, 48))
LAYOUT = "In by_columns, one whole column follows another, and each is `rows` long."


@exercise
def plain(module: ModuleType, device: str) -> None:
    for shape, dtype in zip(_SHAPES, (E4M3, E5M2), strict=True):
        _try(module, device, shape, dtype, "no", "Is the tile divided by the scale, in FP32, before it is cast?")


@exercise
def with_gelu(module: ModuleType, device: str) -> None:
    _try(module, device, _SHAPES[0], E4M3, "forward", "Going forward, the value is x * gate(x), and is scaled last.")
    _try(module, device, _SHAPES[1], E5M2, "backward", "Going back, multiply by the slope at `hidden`'s values.")


def _try(module: ModuleType, device: str, shape: tuple[int, int], dtype: torch.dtype, gelu: str, advice: str) -> None:
    fenced, (rows, columns), n = Fenced(device), shape, module.TILE
    matrix, hidden = (fenced.random(*shape, dtype=torch.bfloat16, scale=2) for _ in range(2))
    expected = cast_in_pytorch(matrix, dtype, gelu, hidden)
    # Two FP8 values to each 16-bit one, whose bytes are NaN in both formats.
    blanks = (torch.full((rows * columns // 2,), 0x7F7F, dtype=torch.int16) for _ in range(2))
    by_rows, by_columns = (fenced.holding(each).view(dtype) for each in blanks)
    grid, rest = (-(-columns // n), -(-rows // n)), (by_rows, by_columns, expected.scale, rows, columns)
    kernel, arguments = module.cast_tile, (matrix, *rest, n)
    if gelu != "no":
        kernel, arguments = module.gelu_tile, (matrix, hidden, *rest, gelu == "backward", n)
    assert "NotImplementedError" not in getsource(kernel.fn), "The kernel is still to be written. Is the file saved?"
    try:
        with fenced.watching():
            kernel[grid](*arguments)
    except AssertionError as error:
        stray = str(error).partition(". ")[0]
        raise AssertionError(f"{stray}. Is every load and store masked, with & and not `and`? {LAYOUT}") from None
    require_close("by_rows", by_rows.view(rows, columns), expected.by_rows, advice)
    require_close("by_columns", by_columns.view(columns, rows).t(), expected.by_rows, LAYOUT)


def require_close(name: str, found: Tensor, expected: Tensor, advice: str) -> None:
    """Allow a step of FP8, since another order of the same operations can round the other way."""
    step, limit = torch.finfo(found.dtype).eps, torch.finfo(found.dtype).max
    is_interpreted, found, expected = found.is_cpu, found.float().cpu(), expected.float().cpu()
    wrong = ~torch.isclose(found, expected, rtol=1.01 * step, atol=limit / 100)
    if is_interpreted:
        # Where a value rounds up to a power of two, the interpreter can drop the carry, and give half.
        is_power = found.frexp().mantissa.abs() == 0.5
        wrong &= ~(is_power & torch.isclose(2 * found, expected, rtol=1.01 * step))
    if wrong.any():
        row, column = wrong.nonzero()[0].tolist()
        if found[row, column].isnan():
            advice = f"Nothing was stored there. Program (0, 1) has the first columns and the next rows. {advice}"
        raise AssertionError(
            f"With shape {tuple(found.shape)}, row {row} and column {column} of {name} hold {found[row, column]:g}, "
            f"and should hold {expected[row, column]:g}. {advice}"
        )
