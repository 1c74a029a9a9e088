"""The checks of what a delayed scale saves, and of its kernel."""

from collections import Counter
from collections.abc import Callable
from inspect import getsource
from types import ModuleType

import torch
from torch import Tensor
from torch.nn import functional

from ..fp8 import E4M3, E5M2, Fp8
from ..fused import cast_in_pytorch, use_fp8
from ..transformer import Layer, default_attention
from . import exercise
from .kernels import LAYOUT, require_close
from .tiles import Fenced

_ADVICE = {
    "no": "Is the tile divided by the scale, in FP32, before it is cast?",
    "forward": "Going forward, the value is x * gate(x).",
    "backward": "Going back, multiply by the slope at `hidden`'s values.",
}


@exercise
def sizes(cast_sizes: Callable) -> None:
    for tokens, hidden in ((80, 32), (16, 96)):
        expected = _sizes_in_a_step(tokens, hidden)
        found = list(cast_sizes(tokens, hidden).values())
        assert len(found) == len(expected), (
            f"You list {len(found)}, but a step casts {len(expected)} matrices. "
            "Which three does one linear layer cast? The layer qkv counts as one."
        )
        assert sum(found) != 2 * sum(expected), "Count values, and not bytes."
        missing = Counter(expected) - Counter(found)
        assert not missing, (
            f"With {tokens} tokens and a width of {hidden}, a matrix of {next(iter(missing)):,} values is missing. "
            "A weight is outputs by inputs, and a gradient has the shape of its layer's output."
        )


def _sizes_in_a_step(tokens: int, hidden: int) -> list[int]:
    """Take a real step, and see what it casts."""
    seen = []

    def cast(matrix: Tensor, *others: object) -> Fp8:
        seen.append(matrix.numel())
        return cast_in_pytorch(matrix, *others)

    layer = use_fp8(Layer(hidden, 2, default_attention, functional.linear).bfloat16(), cast)
    layer(torch.randn(1, tokens, hidden, dtype=torch.bfloat16)).sum().backward()
    return seen


@exercise
def kernel(module: ModuleType, device: str) -> None:
    source = getsource(module.delayed_tile.fn)
    assert "NotImplementedError" not in source, "The kernel is still to be written. Is the file saved?"
    # The interpreter runs one program at a time, so it would not show the race.
    assert "atomic_max" in getsource(module), "All programs write to the same number, which needs tl.atomic_max."
    _try(module, device, (80, 144), E4M3, "no")
    _try(module, device, (144, 48), E4M3, "forward")
    _try(module, device, (144, 48), E5M2, "backward")


def _try(module: ModuleType, device: str, shape: tuple[int, int], dtype: torch.dtype, gelu: str) -> None:
    fenced = Fenced(device)
    rows, columns = shape
    matrix, hidden = (fenced.random(*shape, dtype=torch.bfloat16) for _ in range(2))
    # The largest magnitude is negative, and in the first tile. GELU, and its slope, take it away.
    matrix[3, 5] = hidden[3, 5] = -6
    expected = cast_in_pytorch(matrix, dtype, gelu, hidden)
    # Two FP8 values to each 16-bit one, whose bytes are NaN in both formats.
    stride = columns + 32
    blanks = (torch.full((rows * width // 2,), 0x7F7F, dtype=torch.int16) for width in (stride, columns))
    by_rows, by_columns = (fenced.holding(each).view(dtype) for each in blanks)
    amax = fenced.holding(torch.zeros(1))
    grid = (-(-columns // module.TILE), -(-rows // module.TILE))
    tensors = (matrix, hidden if gelu == "backward" else None, by_rows, by_columns, expected.scale.clone(), amax)
    try:
        with fenced.watching():
            module.delayed_tile[grid](*tensors, rows, columns, stride, gelu, module.TILE)
    except AssertionError as error:
        stray = str(error).partition(". ")[0]
        raise AssertionError(f"{stray}. Is each one masked? Only by_rows has rows of `stride`. {LAYOUT}") from None
    require_close("by_columns", by_columns.view(columns, rows).t(), expected.by_rows, f"{_ADVICE[gelu]} {LAYOUT}")
    own_part = by_rows.view(rows, stride)[:, :columns]
    require_close("by_rows", own_part, expected.by_rows, "A row of by_rows starts at its number times `stride`.")
    _require_amax(amax.item(), _unscaled(matrix, hidden, gelu).abs().max().item(), gelu)


def _unscaled(matrix: Tensor, hidden: Tensor, gelu: str) -> Tensor:
    if gelu == "backward":
        return torch.ops.aten.gelu_backward(matrix.float(), hidden.float(), approximate="tanh")
    return functional.gelu(matrix.float(), approximate="tanh") if gelu == "forward" else matrix.float()


def _require_amax(found: float, expected: float, gelu: str) -> None:
    advice = "Take it after GELU or its slope."
    if gelu == "no" and found < expected:
        advice = "Values may be negative, and every program must take part."
    elif gelu == "no":
        advice = "Take it before you divide by the scale, and load zeros beyond the edges."
    assert abs(found - expected) < 0.01 * expected, f"amax is {found:.4g}, and should be {expected:.4g}. {advice}"
