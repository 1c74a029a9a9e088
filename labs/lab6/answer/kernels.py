"""The Triton kernels of our answer to the challenge. They are in the solutions edition only."""
# ruff: noqa: ANN001, ANN201 (Triton reads the annotations of its functions)

### BEGIN SOLUTION NO PROMPT
import os
from pathlib import Path

import torch
import triton
import triton.language as tl

# Triton 3.6's own assembler can garble FP8 that is stored in two layouts, so use PyTorch's, as torch.compile does.
if (ptxas := Path(torch.__file__).with_name("bin") / "ptxas").exists():
    os.environ.setdefault("TRITON_PTXAS_PATH", str(ptxas))


@triton.jit
def scaled(tile, scale):
    """Divide by the scale, and note the largest value beside it, from which the next step's scale is made."""
    if scale is not None:
        tl.atomic_max(scale + 1, tl.max(tl.abs(tile)), sem="relaxed")
        tile *= 1 / tl.load(scale)
    return tile


if triton.knobs.runtime.interpret:

    @triton.jit
    def tanh(x):
        return 2 * tl.sigmoid(2 * x) - 1

else:

    @triton.jit
    def tanh(x):
        """The GPU's one-instruction tanh is rough, but finer than BF16."""
        return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1)


@triton.jit
def gate(x):
    """GELU's tanh form is x * gate(x)."""
    return 0.5 + 0.5 * tanh(x * (0.7978846 + 0.0356774 * x * x))


@triton.jit
def cast(
    source, hidden, target, flipped, sums, scale, rows, columns, stride,
    gelu: tl.constexpr, height: tl.constexpr, width: tl.constexpr,
):  # fmt: skip
    """Read a tile once. Apply GELU or its slope, sum the columns for a bias's gradient, and write both layouts."""
    row = tl.program_id(1) * height + tl.arange(0, height)[:, None]
    column = tl.program_id(0) * width + tl.arange(0, width)[None, :]
    inside = (row < rows) & (column < columns)
    tile = tl.load(source + row * columns + column, inside, other=0.0).to(tl.float32)
    if gelu:
        tile *= gate(tile)
    if hidden is not None:
        x = tl.load(hidden + row * columns + column, inside, other=0.0).to(tl.float32)
        opening = gate(x)
        tile *= opening + x * opening * (1 - opening) * (1.5957691 + 0.2140644 * x * x)
    if sums is not None:
        tl.atomic_add(sums + column, tl.sum(tile, 0, keep_dims=True), column < columns, sem="relaxed")
    tile = scaled(tile, scale).to(target.dtype.element_ty)
    tl.store(target + row * stride + column, tile, inside)
    if flipped is not None:
        tl.store(flipped + column * rows + row, tile, inside)


@triton.jit
def transpose(source, target, rows, columns, side: tl.constexpr):
    """For the kernels that take whole rows. They hold too few at once to store the other layout well."""
    row = tl.program_id(1) * side + tl.arange(0, side)[:, None]
    column = tl.program_id(0) * side + tl.arange(0, side)[None, :]
    inside = (row < rows) & (column < columns)
    tl.store(target + column * rows + row, tl.load(source + row * columns + column, inside), inside)


@triton.jit
def standardised(x, inside, columns):
    """Return each row with mean 0 and variance 1, and the factor that gave it that variance."""
    centred = tl.where(inside, x - tl.sum(x, 1, keep_dims=True) / columns, 0.0)
    factor = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / columns + 1e-5)
    return centred * factor, factor


@triton.jit
def add_and_norm(
    stream, branch, weight, bias, total, normed, scale, rows, columns, height: tl.constexpr, width: tl.constexpr
):
    """Add a branch to the residual stream, and normalise the total."""
    row = tl.program_id(0) * height + tl.arange(0, height)[:, None]
    column = tl.arange(0, width)[None, :]
    at, inside = row * columns + column, (row < rows) & (column < columns)
    x = tl.load(stream + at, inside, other=0.0).to(tl.float32)
    if branch is not None:
        x += tl.load(branch + at, inside, other=0.0).to(tl.float32)
        tl.store(total + at, x, inside)
    unit, _ = standardised(x, inside, columns)
    y = unit * tl.load(weight + column, column < columns, other=0.0) + tl.load(
        bias + column, column < columns, other=0.0
    )
    # Eight values for each thread, as in the loads, spare a reshuffle through shared memory.
    tl.store(tl.max_contiguous(normed + at, [1, 8]), scaled(y, scale).to(normed.dtype.element_ty), inside)


@triton.jit
def norm_backward(
    upstream, stream_gradient, total, weight, result, sums, rows, columns,
    turns: tl.constexpr, height: tl.constexpr, width: tl.constexpr,
):  # fmt: skip
    """Add a norm's gradient to the stream's. Each program adds its share of the weight's and the bias's to sums."""
    column = tl.arange(0, width)[None, :]
    gain = tl.load(weight + column, column < columns, other=0.0)
    for_weight, for_bias = tl.zeros((height, width), tl.float32), tl.zeros((height, width), tl.float32)
    for turn in range(turns):
        row = (tl.program_id(0) * turns + turn) * height + tl.arange(0, height)[:, None]
        at, inside = row * columns + column, (row < rows) & (column < columns)
        x = tl.load(total + at, inside, other=0.0).to(tl.float32)
        above = tl.load(upstream + at, inside, other=0.0).to(tl.float32)
        below = tl.zeros((height, width), tl.float32)
        if stream_gradient is not None:
            below = tl.load(stream_gradient + at, inside, other=0.0).to(tl.float32)
        unit, factor = standardised(x, inside, columns)
        for_weight += above * unit
        for_bias += above
        above *= gain
        shared = tl.sum(above, 1, keep_dims=True) + unit * tl.sum(above * unit, 1, keep_dims=True)
        tl.store(result + at, below + factor * (above - shared / columns), inside)
    tl.atomic_add(sums + column, tl.sum(for_weight, 0, keep_dims=True), column < columns, sem="relaxed")
    tl.atomic_add(sums + columns + column, tl.sum(for_bias, 0, keep_dims=True), column < columns, sem="relaxed")


@triton.jit
def loss_gradient(logits, targets, gradient, factor, columns: tl.constexpr, width: tl.constexpr):
    """Write (softmax - one-hot) * factor for one row. Its second reading comes from the L2 cache."""
    logits += tl.program_id(0).to(tl.int64) * columns
    gradient += tl.program_id(0).to(tl.int64) * columns
    largest, total = -float("inf"), 0.0
    for first in range(0, columns, width):
        column = first + tl.arange(0, width)
        x = tl.load(logits + column, column < columns, other=-float("inf"), eviction_policy="evict_last")
        x = x.to(tl.float32) * 1.442695
        larger = tl.maximum(largest, tl.max(x))
        total = total * tl.exp2(largest - larger) + tl.sum(tl.exp2(x - larger))
        largest = larger
    shift, target = largest + tl.log2(total), tl.load(targets + tl.program_id(0)).to(tl.int32)
    for first in range(0, columns, width):
        column = first + tl.arange(0, width)
        x = tl.load(logits + column, column < columns, other=0.0, eviction_policy="evict_first").to(tl.float32)
        slope = (tl.exp2(x * 1.442695 - shift) - (column == target)) * factor
        tl.store(gradient + column, slope.to(gradient.dtype.element_ty), column < columns, cache_modifier=".cs")


### END SOLUTION
