"""Launch the kernels of attention.py, on tensors of shape (heads, length, width)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from triton import cdiv
from triton.tools.tensor_descriptor import TensorDescriptor

from . import attention


@dataclass(frozen=True)
class Tiles:
    """A tile of scores has BM queries and BN keys."""

    BM: int
    BN: int
    warps: int = 4
    stages: int = 2

    def options(self, width: int) -> dict[str, int]:
        return {"BM": self.BM, "BN": self.BN, "WIDTH": width, "num_warps": self.warps, "num_stages": self.stages}


def _in_rows(count: int, *tensors: Tensor) -> list[TensorDescriptor]:
    return [TensorDescriptor.from_tensor(each, [1, count, each.shape[2]]) for each in tensors]


def forward(q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, tiles: Tiles, bounds: Any) -> None:
    heads, length, width = q.shape
    tensors = [*_in_rows(tiles.BM, q), *_in_rows(tiles.BN, k, v), *_in_rows(tiles.BM, out), lse]
    grid = (cdiv(length, tiles.BM), heads)
    attention.forward[grid](*tensors, length, width**-0.5, BOUNDS=bounds, **tiles.options(width))


def query_gradient(known: tuple[Tensor, ...], dq: Tensor, tiles: Tiles) -> None:
    """`known` is q, k, v, d_out, lse and delta."""
    heads, length, width = dq.shape
    tensors = [*_described(known, tiles), *_in_rows(tiles.BM, dq)]
    attention.query_gradient[cdiv(length, tiles.BM), heads](*tensors, length, width**-0.5, **tiles.options(width))


def key_gradients(known: tuple[Tensor, ...], dk: Tensor, dv: Tensor, tiles: Tiles) -> None:
    heads, length, width = dk.shape
    tensors = [*_described(known, tiles), *_in_rows(tiles.BN, dk, dv)]
    attention.key_gradients[cdiv(length, tiles.BN), heads](*tensors, length, width**-0.5, **tiles.options(width))


def _described(known: tuple[Tensor, ...], tiles: Tiles) -> list:
    q, k, v, d_out, lse, delta = known
    return [*_in_rows(tiles.BM, q), *_in_rows(tiles.BN, k, v), *_in_rows(tiles.BM, d_out), lse, delta]


class Flash(torch.autograd.Function):
    """`tuning` has the tiles of each kernel, by its name."""

    @staticmethod
    def forward(context: FunctionCtx, q: Tensor, k: Tensor, v: Tensor, tuning: dict[str, Tiles], bounds: Any) -> Tensor:
        out = torch.empty_like(q)
        lse = q.new_empty(q.shape[:2], dtype=torch.float32)
        forward(q, k, v, out, lse, tuning["forward"], bounds)
        context.save_for_backward(q, k, v, out, lse)
        context.tuning = tuning
        return out

    @staticmethod
    def backward(context: FunctionCtx, d_out: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, out, lse = context.saved_tensors
        delta = (out.float() * d_out).sum(-1)
        known = q, k, v, d_out.contiguous(), lse, delta
        dq, dk, dv = map(torch.empty_like, (q, k, v))
        query_gradient(known, dq, context.tuning["query_gradient"])
        key_gradients(known, dk, dv, context.tuning["key_gradients"])
        return dq, dk, dv, None, None
