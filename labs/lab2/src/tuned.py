"""Our layer at its fastest. The casts keep state, so only the norms are compiled."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from . import delayed
from .fp8 import E4M3, E5M2, Fp8, product
from .fused import feed_forward_with, linear_with
from .transformer import Layer


def with_delayed_scales(layer: Layer) -> Callable[[Tensor], Tensor]:
    project = _projections()
    linear = linear_with(delayed.DelayedCast, fast=True)
    feed_forward = feed_forward_with(delayed.DelayedCast, fast=True)
    torch.compiler.reset()
    first_norm = torch.compile(layer.first_norm)

    @torch.compile
    def add_and_norm(x: Tensor, branch: Tensor) -> tuple[Tensor, Tensor]:
        total = x + branch
        return total, layer.second_norm(total)

    def forward(x: Tensor) -> Tensor:
        parts = project(first_norm(x).flatten(0, 1), layer.qkv)
        by_heads = (part.view(*x.shape[:2], layer.heads, -1).transpose(1, 2) for part in parts)
        mixed = layer.attention(*by_heads).transpose(1, 2).flatten(2)
        x, normed = add_and_norm(x, linear(mixed, layer.out))
        return x + feed_forward(normed, layer.up, layer.down)

    return forward


def _projections() -> Callable:
    """The qkv product with three outputs, so that their gradients are joined by the cast, and not by a copy."""
    cast_x, cast_weight, cast_gradient = (delayed.DelayedCast() for _ in range(3))

    class Projections(torch.autograd.Function):
        @staticmethod
        def forward(context: FunctionCtx, x: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
            left = cast_x(x, E4M3)
            right = cast_weight(weight, E4M3)
            context.save_for_backward(*left, *right)
            return product(left, right.t(), fast=True).chunk(3, dim=1)

        @staticmethod
        def backward(context: FunctionCtx, *gradients: Tensor) -> tuple[Tensor, ...]:
            outer = cast_gradient.side_by_side(gradients, E5M2)
            saved = context.saved_tensors
            return product(outer, Fp8(*saved[3:])), product(outer.t(), Fp8(*saved[:3]))

    return Projections.apply
