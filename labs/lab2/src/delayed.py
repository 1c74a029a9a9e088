"""Casts that take their scale from the step before, and so need no pass of their own for the amax."""
# ruff: noqa: ANN001, ANN201 (Triton reads the annotations of its functions)

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from .cast import gate, slope
from .fp8 import Fp8
from .fused import scale_for

TILE = 64
# A matrix may grow this much in one step before any of its values is clamped.
HEADROOM = 2


@triton.jit
def delayed_tile(
    matrix, hidden, by_rows, by_columns, scale, amax, rows, columns, stride,
    gelu: tl.constexpr, n: tl.constexpr,
):  # fmt: skip
    ### BEGIN SOLUTION: cast this tile to both layouts, and note its largest magnitude in amax
    down = tl.program_id(1) * n + tl.arange(0, n)[:, None]
    across = tl.program_id(0) * n + tl.arange(0, n)[None, :]
    place = down * columns + across
    exists = (down < rows) & (across < columns)
    values = tl.load(matrix + place, exists, other=0.0).to(tl.float32)
    if gelu == "forward":
        values *= gate(values)
    if gelu == "backward":
        values *= slope(tl.load(hidden + place, exists, other=0.0).to(tl.float32))
    tl.atomic_max(amax, tl.max(tl.abs(values)), sem="relaxed")
    small = (values * (1 / tl.load(scale))).to(by_rows.dtype.element_ty)
    tl.store(by_rows + down * stride + across, small, exists)
    tl.store(by_columns + across * rows + down, small, exists)
    ### END SOLUTION


class DelayedCast:
    """Casts one of the layer's matrices, once in each step."""

    def __init__(self) -> None:
        self.amax: Tensor | None = None

    def __call__(self, matrix: Tensor, dtype: torch.dtype, gelu: str = "no", hidden: Tensor | None = None) -> Fp8:
        return self.side_by_side([matrix], dtype, gelu, hidden)

    def side_by_side(
        self, parts: Sequence[Tensor], dtype: torch.dtype, gelu: str = "no", hidden: Tensor | None = None
    ) -> Fp8:
        """Cast matrices of one shape into one wide matrix."""
        if self.amax is None:
            scale = max(scale_for(part, dtype, gelu) for part in parts)  # the first step has none before it
        else:
            scale = self.amax * (HEADROOM / torch.finfo(dtype).max)
        self.amax = torch.full_like(scale, 1e-12)
        # BEGIN SNIPPET launch
        rows, columns = parts[0].shape
        stride = len(parts) * columns
        by_rows = scale.new_empty(rows, stride, dtype=dtype)
        by_columns = scale.new_empty(stride, rows, dtype=dtype)
        grid = (triton.cdiv(columns, TILE), triton.cdiv(rows, TILE))
        for part, start in zip(parts, range(0, stride, columns), strict=True):
            targets = (by_rows[:, start:], by_columns[start:])
            tensors = (part.contiguous(), hidden, *targets, scale, self.amax)
            delayed_tile[grid](*tensors, rows, columns, stride, gelu, TILE)
        # END SNIPPET
        return Fp8(by_rows, by_columns.t(), scale)
