"""The FP8 layer whose casts can take in GELU. It works with any function that casts as `cast_in_pytorch` does."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.nn import functional

from .fp8 import E4M3, E5M2, Fp8, product
from .transformer import Layer

_STEEPEST_SLOPE = 1.13  # of GELU


def scale_for(matrix: Tensor, dtype: torch.dtype, gelu: str) -> Tensor:
    # Row by row first, so that the compiler can fold this into the kernel that makes `matrix`.
    amax = matrix.abs().amax(1).amax().float().clamp(min=1e-12)
    return amax * (_STEEPEST_SLOPE if gelu == "backward" else 1) / torch.finfo(dtype).max


def cast_in_pytorch(matrix: Tensor, dtype: torch.dtype, gelu: str = "no", hidden: Tensor | None = None) -> Fp8:
    """Cast `matrix`; or with gelu="forward", its GELU; or with "backward", its product with the slope at `hidden`."""
    scale, limit, wide = scale_for(matrix, dtype, gelu), torch.finfo(dtype).max, matrix.float()
    if gelu == "forward":
        wide = functional.gelu(wide, approximate="tanh")
    if gelu == "backward":
        wide = torch.ops.aten.gelu_backward(wide, hidden.float(), approximate="tanh")
    return Fp8.of((wide / scale).clamp(-limit, limit).to(dtype), scale)


def use_fp8(layer: Layer, cast: Callable) -> Layer:
    layer.linear, layer.feed_forward = _functions(cast)
    return layer


@cache
def _functions(cast: Callable) -> tuple[Callable, Callable]:
    return linear_with(lambda: cast), feed_forward_with(lambda: cast)


def linear_with(new_cast: Callable[[], Callable], fast: bool = False) -> Callable:
    """Each matrix gets its own cast from `new_cast`. `fast` turns on fast accumulation, going forward only."""
    cast_x, cast_weight, cast_gradient = (new_cast() for _ in range(3))

    class Linear(torch.autograd.Function):
        @staticmethod
        def forward(context: FunctionCtx, x: Tensor, weight: Tensor) -> Tensor:
            left = cast_x(x, E4M3)
            right = cast_weight(weight, E4M3)
            context.save_for_backward(*left, *right)
            return product(left, right.t(), fast)

        @staticmethod
        def backward(context: FunctionCtx, gradient: Tensor) -> tuple[Tensor, ...]:
            outer = cast_gradient(gradient, E5M2)
            saved = context.saved_tensors
            return product(outer, Fp8(*saved[3:])), product(outer.t(), Fp8(*saved[:3]))

    def linear(x: Tensor, weight: Tensor) -> Tensor:
        return Linear.apply(x.flatten(0, 1).bfloat16(), weight.bfloat16()).unflatten(0, x.shape[:2])

    return linear


def feed_forward_with(new_cast: Callable[[], Callable], fast: bool = False) -> Callable:
    cast_x, cast_up, cast_down, cast_active, cast_outer, cast_inner = (new_cast() for _ in range(6))

    class FeedForward(torch.autograd.Function):
        @staticmethod
        def forward(context: FunctionCtx, x: Tensor, up: Tensor, down: Tensor) -> Tensor:
            x8 = cast_x(x, E4M3)
            up8 = cast_up(up, E4M3)
            down8 = cast_down(down, E4M3)
            hidden = product(x8, up8.t(), fast)
            active8 = cast_active(hidden, E4M3, "forward")
            context.save_for_backward(hidden, *x8, *up8, *down8, *active8)
            return product(active8, down8.t(), fast)

        @staticmethod
        def backward(context: FunctionCtx, gradient: Tensor) -> tuple[Tensor, ...]:
            hidden, *saved = context.saved_tensors
            x8, up8, down8, active8 = (Fp8(*saved[first : first + 3]) for first in (0, 3, 6, 9))
            outer8 = cast_outer(gradient, E5M2)
            inner8 = cast_inner(product(outer8, down8), E5M2, "backward", hidden)
            return product(inner8, up8), product(inner8.t(), x8), product(outer8.t(), active8)

    def feed_forward(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
        return FeedForward.apply(x.flatten(0, 1).bfloat16(), up.bfloat16(), down.bfloat16()).view_as(x)

    return feed_forward
