"""Checks for 07_attention. Each compares with the written-out formula, in 64 bits."""
# ruff: noqa: ANN001, ANN202 (Triton reads the annotations of its functions)

import math
from importlib import reload
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import attention, flash
from . import exercise, ready
from .tiles import Fenced

_WIDTH = 32
_HEADS = "There are two heads here. A head's lse and delta start at head * length."
_RAGGED = "The last tile hangs over the end here. Mask what you read or write through a pointer."
_FIRST = "Multiply the scores by scale and LOG2_E, let a query see itself, and divide by the total."
_OBLONG = "BM and BN differ here."


def _require_close(name: str, found: Tensor, expected: Tensor, advice: str) -> None:
    """Products of 16-bit tiles are off by about a thousandth of a row's size."""
    found, expected = found.double().cpu(), expected.detach().cpu()
    wrong = ~((found - expected).abs() <= 0.01 * (expected.abs() + expected.square().mean().sqrt()))
    if wrong.any():
        at = tuple(wrong.nonzero()[0].tolist())
        if found[at].isnan():
            advice = f"NaN can mean that nothing was stored there. {advice}"
        raise AssertionError(f"{name}{list(at)} is {found[at]:.4g}, and should be {expected[at]:.4g}. {advice}")


def _scores(q: Tensor, k: Tensor, visible: Tensor) -> Tensor:
    return (q @ k.mT * _WIDTH**-0.5).masked_fill(~visible, -math.inf)


def _inputs(fenced: Fenced, count: int, heads: int, length: int) -> list[Tensor]:
    return [fenced.random(heads, length, _WIDTH, dtype=torch.float16) for _ in range(count)]


def _past(length: int, device: str) -> Tensor:
    return torch.ones(length, length, dtype=torch.bool, device=device).tril()


@triton.jit
def _absorb_once(largest, total, result, scores, values, ABSORB: tl.constexpr):
    row = tl.arange(0, 16)
    square = row[:, None] * 16 + row[None, :]
    state = tl.load(largest + row), tl.load(total + row), tl.load(result + square)
    new = ABSORB(state[0], state[1], state[2], tl.load(scores + square), tl.load(values + square))
    tl.store(largest + row, new[0])
    tl.store(total + row, new[1])
    tl.store(result + square, new[2])


@exercise
def absorb(device: str) -> None:
    reload(attention)
    for offsets, advice in (
        (
            (0,),
            "This is the first tile. The scores are in base 2, so use tl.exp2, and take [:, None] of a row's largest.",
        ),
        ((0, 5), "This tile raises the maximum, so all that was summed before must shrink."),
        ((300, 0), "This tile's scores are far below the last one's. Subtract the largest so far."),
    ):
        fenced = Fenced(device)
        scores = [fenced.random(16, 16).add_(offset) for offset in offsets]
        values = [fenced.random(16, 16, dtype=torch.float16) for _ in offsets]
        largest = torch.full((16,), -math.inf, device=device)
        total = torch.zeros(16, device=device)
        result = torch.zeros(16, 16, device=device)
        for tile in zip(scores, values, strict=True):
            _absorb_once[(1,)](largest, total, result, *tile, attention.absorb)
        whole = torch.cat(scores, 1).double()
        powers = (whole - whole.amax(1, keepdim=True)).exp2()
        _require_close("largest", largest, whole.amax(1), advice)
        _require_close("total", total, powers.sum(1), advice)
        _require_close("result", result, powers @ torch.cat(values).double(), advice)


@triton.jit
def _mask_nothing(first, length, BM: tl.constexpr, BN: tl.constexpr):
    return length, length


@triton.jit
def _stop_early(first, length, BM: tl.constexpr, BN: tl.constexpr):
    return 0, BN


@triton.jit
def _one_plain_tile(first, length, BM: tl.constexpr, BN: tl.constexpr):
    return tl.minimum(first, BN), length


@exercise
def forward(device: str) -> None:
    assert ready("absorb"), "This kernel calls absorb, so pass that check first."
    reload(attention)
    past = _past(64, device)
    early = past & (torch.arange(64, device=device) < 16)
    for heads, visible, tiles, bounds, advice in (
        (1, past[:16, :16], (16, 16), attention.every_tile, _FIRST),
        (
            1,
            past,
            (16, 16),
            attention.every_tile,
            "There are several tiles here. Does the mask add `start` to the keys?",
        ),
        (2, past, (32, 16), attention.every_tile, f"{_OBLONG} {_HEADS}"),
        (2, past[:41, :41], (16, 32), attention.every_tile, _RAGGED),
        (1, past | True, (16, 16), _mask_nothing, "Here mask_from is the length. Take the keys before it unmasked."),
        (1, early, (16, 16), _stop_early, "Here stop is before the end. Take no key from there on."),
        (2, past, (16, 16), _one_plain_tile, "Both loops run here, for two heads. The second starts at mask_from."),
    ):
        fenced = Fenced(device)
        q, k, v, out = _inputs(fenced, 4, heads, len(visible))
        lse = fenced.blank(heads, len(visible))
        with fenced.watching():
            flash.forward(q, k, v, out, lse, flash.Tiles(*tiles), bounds)
        scores = _scores(q.double(), k.double(), visible)
        _require_close("out", out, scores.softmax(-1) @ v.double(), advice)
        _require_close("lse", lse, scores.logsumexp(-1) / math.log(2), f"It is a logarithm in base 2. {advice}")


@triton.jit
def _list_bounds(found, length, BM: tl.constexpr, BN: tl.constexpr, BOUNDS: tl.constexpr):
    mask_from, stop = BOUNDS(tl.program_id(0) * BM, length, BM, BN)
    tl.store(found + 2 * tl.program_id(0), mask_from)
    tl.store(found + 2 * tl.program_id(0) + 1, stop)


def bounds_of(bounds: Any, length: int, BM: int, BN: int, device: str) -> list[list[int]]:
    """Return mask_from and stop for each tile of queries."""
    found = torch.zeros(triton.cdiv(length, BM), 2, dtype=torch.int32, device=device)
    _list_bounds[(len(found),)](found, length, BM, BN, bounds)
    return found.tolist()


@exercise
def causal_tiles(device: str) -> None:
    reload(attention)
    for BM, BN in ((16, 16), (64, 16), (16, 64)):
        for number, (mask_from, stop) in enumerate(bounds_of(attention.causal_tiles, 256, BM, BN, device)):
            queries = range(number * BM, (number + 1) * BM)
            case = f"For the queries {queries[0]} to {queries[-1]} and BN = {BN}, you gave {mask_from} and {stop}."
            assert mask_from % BN == 0, f"{case} The first loop takes whole tiles, so round mask_from down to one."
            assert mask_from - 1 <= queries[0], f"{case} The first query would see its future, unmasked."
            assert mask_from + BN - 1 > queries[0], f"{case} A whole tile of the past would still be masked."
            assert stop > queries[-1], f"{case} The last query must see itself."
            assert stop <= triton.cdiv(queries.stop, BN) * BN, f"{case} A whole tile of the future is still visited."


def _require_gradients(names: tuple[str, ...], launch: Any, formula: str, device: str) -> None:
    for heads, length, tiles, advice in (
        (1, 16, (16, 16), formula),
        (1, 64, (16, 16), "There are several tiles here. Does the loop take all that the mask does not hide?"),
        (2, 64, (32, 16), f"{_OBLONG} {_HEADS}"),
        (2, 41, (16, 32), f"{_OBLONG} {_RAGGED}"),
    ):
        fenced = Fenced(device)
        q, k, v, d_out = _inputs(fenced, 4, heads, length)
        found = [fenced.blank(*q.shape, dtype=q.dtype) for _ in names]
        exact = {name: each.double().requires_grad_() for name, each in {"dq": q, "dk": k, "dv": v}.items()}
        scores = _scores(exact["dq"], exact["dk"], _past(length, device))
        out = scores.softmax(-1) @ exact["dv"]
        out.backward(d_out.double())
        lse = fenced.holding(scores.detach().logsumexp(-1).float() / math.log(2))
        delta = fenced.holding((out.detach() * d_out).sum(-1).float())
        with fenced.watching():
            launch((q, k, v, d_out, lse, delta), *found, flash.Tiles(*tiles))
        for name, each in zip(names, found, strict=True):
            _require_close(name, each, exact[name].grad, advice)


@exercise
def query_gradient(device: str) -> None:
    reload(attention)
    formula = "Compare with the formulas. Is P zero in the future, is delta subtracted, and is dq scaled?"
    _require_gradients(("dq",), flash.query_gradient, formula, device)


@exercise
def key_gradients(device: str) -> None:
    reload(attention)
    formula = "Compare with the formulas. Only dk is scaled, and lse and delta belong to the queries."
    _require_gradients(("dk", "dv"), flash.key_gradients, formula, device)
