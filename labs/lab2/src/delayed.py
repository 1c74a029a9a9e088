"""Casts that take their scale from the step before, and so need no pass of their own for the amax."""
# ruff: noqa: ANN001, ANN201 (Triton reads the annotations of its functions)

from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch import Tensor

from .cast import gate, slope
from .fp8 import Fp8
from .fused import feed_forward_with, linear_with, scale_for
from .transformer import Layer

TILE = 64
WARPS = 4
# A matrix may grow this much in one step before any of its values is clamped.
HEADROOM = 2


@triton.jit
def delayed_tile(
    matrix, hidden, by_rows, by_columns, scale, amax, rows, columns,
    gelu: tl.constexpr, n: tl.constexpr,
):  # fmt: skip
    ### BEGIN SOLUTION: cast this tile to both layouts, and raise amax to its largest magnitude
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
    tl.store(by_rows + place, small, exists)
    tl.store(by_columns + across * rows + down, small, exists)
    ### END SOLUTION


class DelayedCast:
    """Casts one of the layer's matrices, once in each step."""

    def __init__(self) -> None:
        self.amax: Tensor | None = None

    def __call__(self, matrix: Tensor, dtype: torch.dtype, gelu: str = "no", hidden: Tensor | None = None) -> Fp8:
        matrix = matrix.contiguous()
        rows, columns = matrix.shape
        # BEGIN SNIPPET launch
        is_first_step = self.amax is None
        scale = scale_for(matrix, dtype, gelu) if is_first_step else self.amax * (HEADROOM / torch.finfo(dtype).max)
        self.amax = torch.full_like(scale, 1e-12)
        by_rows = matrix.new_empty(rows, columns, dtype=dtype)
        by_columns = matrix.new_empty(columns, rows, dtype=dtype)
        grid = (triton.cdiv(columns, TILE), triton.cdiv(rows, TILE))
        tensors = (matrix, hidden, by_rows, by_columns, scale, self.amax)
        delayed_tile[grid](*tensors, rows, columns, gelu, TILE, num_warps=WARPS)
        # END SNIPPET
        return Fp8(by_rows, by_columns.t(), scale)


def use_delayed(layer: Layer) -> Callable:
    """The casts keep state, so they stay outside the compiler. It still fuses the norms and the additions."""
    linears = {weight: linear_with(DelayedCast) for weight in (layer.qkv, layer.out)}
    layer.linear = torch.compiler.disable(lambda x, weight: linears[weight](x, weight))
    layer.feed_forward = torch.compiler.disable(feed_forward_with(DelayedCast))
    torch.compiler.reset()
    return torch.compile(layer)
