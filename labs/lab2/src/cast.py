"""Triton kernels that cast a matrix to FP8 in both layouts, and can apply GELU or its slope on the way."""
# ruff: noqa: ANN001, ANN201 (Triton reads the annotations of its functions)

import os
from pathlib import Path

import torch
import triton
import triton.language as tl
from torch import Tensor

from .fp8 import Fp8
from .fused import scale_for

TILE = 64
# Triton 3.6's own assembler can garble FP8 that is stored in two layouts, so use PyTorch's, as torch.compile does.
# https://github.com/triton-lang/triton/issues/11111
if (ptxas := Path(torch.__file__).with_name("bin") / "ptxas").exists():
    os.environ.setdefault("TRITON_PTXAS_PATH", str(ptxas))


@triton.jit
def cast_tile(matrix, by_rows, by_columns, scale, rows, columns, n: tl.constexpr):
    ### BEGIN SOLUTION: scale one tile, cast it, and store it in both layouts
    row = tl.program_id(1) * n + tl.arange(0, n)[:, None]
    column = tl.program_id(0) * n + tl.arange(0, n)[None, :]
    at, inside = row * columns + column, (row < rows) & (column < columns)
    tile = tl.load(matrix + at, inside).to(tl.float32)
    tile = (tile * (1 / tl.load(scale))).to(by_rows.dtype.element_ty)
    tl.store(by_rows + at, tile, inside)
    tl.store(by_columns + column * rows + row, tile, inside)
    ### END SOLUTION


@triton.jit
def gelu_tile(
    matrix, hidden, by_rows, by_columns, scale, rows, columns,
    is_backward: tl.constexpr, n: tl.constexpr,
):  # fmt: skip
    ### BEGIN SOLUTION: do the same, with GELU or its slope applied first
    row = tl.program_id(1) * n + tl.arange(0, n)[:, None]
    column = tl.program_id(0) * n + tl.arange(0, n)[None, :]
    at, inside = row * columns + column, (row < rows) & (column < columns)
    tile = tl.load(matrix + at, inside).to(tl.float32)
    if is_backward:
        tile *= slope(tl.load(hidden + at, inside).to(tl.float32))
    else:
        tile *= gate(tile)
    tile = (tile * (1 / tl.load(scale))).to(by_rows.dtype.element_ty)
    tl.store(by_rows + at, tile, inside)
    tl.store(by_columns + column * rows + row, tile, inside)
    ### END SOLUTION


if triton.knobs.runtime.interpret:

    @triton.jit
    def tanh(x):
        return 2 * tl.sigmoid(2 * x) - 1

else:

    @triton.jit
    def tanh(x):
        """The GPU's one-instruction tanh is rough, but far finer than FP8."""
        return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1)


@triton.jit
def gate(x):
    """GELU's tanh form is x * gate(x)."""
    return 0.5 + 0.5 * tanh(x * (0.7978846 + 0.0356774 * x * x))


@triton.jit
def slope(x):
    opening = gate(x)
    return opening + x * opening * (1 - opening) * (1.5957691 + 0.2140644 * x * x)


def cast(matrix: Tensor, dtype: torch.dtype, gelu: str = "no", hidden: Tensor | None = None) -> Fp8:
    """Do what `fused.cast_in_pytorch` does, with one pass for the scale and one kernel for the rest."""
    matrix, (rows, columns) = matrix.contiguous(), matrix.shape
    scale = scale_for(matrix, dtype, gelu)
    # BEGIN SNIPPET launch
    by_rows = matrix.new_empty(rows, columns, dtype=dtype)
    by_columns = matrix.new_empty(columns, rows, dtype=dtype)
    grid = (triton.cdiv(columns, TILE), triton.cdiv(rows, TILE))
    if gelu == "no":
        cast_tile[grid](matrix, by_rows, by_columns, scale, rows, columns, TILE)
    # END SNIPPET
    else:
        hidden = matrix if hidden is None else hidden
        gelu_tile[grid](matrix, hidden, by_rows, by_columns, scale, rows, columns, gelu == "backward", TILE)
    return Fp8(by_rows, by_columns.t(), scale)
