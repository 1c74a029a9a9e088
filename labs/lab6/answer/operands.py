"""The matrices that our answer multiplies, in BF16 or FP8. This is in the solutions edition only."""

### BEGIN SOLUTION NO PROMPT
from typing import NamedTuple

import torch
from torch import Tensor
from triton import cdiv

from . import kernels

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
# The height and width of a tile, and its warps: the best of a sweep on Hopper.
CAST_TILE = (64, 64, 4)
TRANSPOSE_TILE = (256, 256, 16)
# How far a tensor may outgrow the last step's before its largest values are clamped. E5M2 has the range to spare.
_HEADROOM = {E4M3: 4, E5M2: 64}


class Format(NamedTuple):
    """How one tensor is stored. In FP8, `scale` holds its scale and then its largest value so far in this step."""

    dtype: torch.dtype
    scale: Tensor | None = None


class Operand(NamedTuple):
    """A matrix in both layouts, which FP8 products need. In BF16 the two are one tensor."""

    by_rows: Tensor | None
    by_columns: Tensor | None
    scale: Tensor | None

    def t(self) -> "Operand":
        return Operand(*(None if each is None else each.t() for each in (self.by_columns, self.by_rows)), self.scale)


class DelayedScales:
    """Scale each tensor by what it held one step ago, so that the kernel that makes it can also cast it."""

    def __init__(self, most: int, device: torch.device) -> None:
        # Rows of four floats keep each scale aligned for cuBLAS.
        self._table, self._used = torch.zeros(most, 4, device=device), 0

    def new(self, dtype: torch.dtype, first_guess: float) -> Format:
        row, ratio = self._table[self._used], _HEADROOM[dtype] / torch.finfo(dtype).max
        row[0], row[2] = first_guess * ratio, ratio
        self._used += 1
        return Format(dtype, row)

    def update(self) -> None:
        scales, largest, ratios, _ = self._table.unbind(1)
        scales.copy_(torch.where(largest > 0, largest * ratios, scales))
        largest.zero_()


def cast(
    parts: list[Tensor], to: Format, gelu: bool = False, hidden: Tensor | None = None, bias: Tensor | None = None
) -> Operand:
    """Join matrices side by side, after GELU or times its slope at `hidden`. The columns' sums go to `bias.grad`."""
    (rows, columns), (height, width, warps) = parts[0].shape, CAST_TILE
    if to.scale is None and parts[0].dtype == to.dtype and not gelu and bias is None:
        return Operand(parts[0], parts[0], None)
    stride, grid = columns * len(parts), (cdiv(columns, width), cdiv(rows, height))
    joined = parts[0].new_empty(rows, stride, dtype=to.dtype)
    flipped = None if to.scale is None else joined.new_empty(stride, rows).t()
    sums = None if bias is None else bias.new_zeros(1, stride)
    for index, part in enumerate(parts):
        targets = (None if each is None else each[:, index * columns :] for each in (joined, flipped, sums))
        sizes = (rows, columns, stride, gelu, height, width)
        kernels.cast[grid](part.contiguous(), hidden, *targets, to.scale, *sizes, num_warps=warps)
    if bias is not None:
        bias.grad = sums[0]
    return Operand(joined, joined if flipped is None else flipped, to.scale)


def in_both_layouts(matrix: Tensor, scale: Tensor | None) -> Operand:
    if scale is None:
        return Operand(matrix, matrix, None)
    (rows, columns), (side, _, warps) = matrix.shape, TRANSPOSE_TILE
    flipped, grid = matrix.new_empty(columns, rows), (cdiv(columns, side), cdiv(rows, side))
    kernels.transpose[grid](matrix.view(torch.uint8), flipped.view(torch.uint8), rows, columns, side, num_warps=warps)
    return Operand(matrix, flipped.t(), scale)


def product(a: Operand, b: Operand, dtype: torch.dtype, bias: Tensor | None = None) -> Tensor:
    bias = None if bias is None else bias.to(dtype)
    if a.scale is None:
        return torch.nn.functional.linear(a.by_rows, b.by_columns.t(), bias).to(dtype)
    # Only the forward pass's sums are short enough for fast accumulation.
    is_forward = a.by_rows.dtype == E4M3
    operands = (a.by_rows, b.by_columns, a.scale[0], b.scale[0], bias)
    return torch._scaled_mm(*operands, out_dtype=dtype, use_fast_accum=is_forward)


### END SOLUTION
