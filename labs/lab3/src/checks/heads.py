"""Play all the ranks of a split attention in one process, and add up their terms."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .. import gpt
from .common import ROUNDING, error


def term(x: Tensor, heads: int, qkv_weight: Tensor, qkv_bias: Tensor, out_weight: Tensor) -> Tensor:
    qkv = functional.linear(x, qkv_weight, qkv_bias).chunk(3, dim=-1)
    split = [each.unflatten(-1, (heads, -1)).transpose(1, 2) for each in qkv]
    return functional.linear(gpt.CAUSAL_ATTENTION(*split).transpose(1, 2).flatten(2), out_weight)


@torch.no_grad()
def judge(my_heads: Callable) -> None:
    for heads, width, ranks in ((4, 32, 4), (6, 48, 2), (12, 48, 3)):
        torch.manual_seed(0)
        block, x, part = gpt.Block(gpt.Config(heads=heads, width=width)), torch.randn(2, 5, width), width // ranks
        parts = [tuple(my_heads(block, rank, ranks)) for rank in range(ranks)]
        shapes, wanted = [tuple(each.shape) for each in parts[0]], [(3 * part, width), (3 * part,), (width, part)]
        assert shapes == wanted, f"With a width of {width} on {ranks} ranks, the shapes are {shapes}, and not {wanted}."
        whole = block.qkv.weight, block.qkv.bias, block.out.weight
        assert not parts[0][0].equal(whole[0][: 3 * part]), "Rank 0 got the first rows. It needs keys and values too."
        assert not parts[0][1].equal(whole[1][: 3 * part]), "Split the bias in the same way as the weight."
        found = sum(term(x, heads // ranks, *each) for each in parts)
        is_right = error(found, term(x, heads, *whole)) < ROUNDING
        assert is_right, "The terms do not add up. Keep whole heads, in the order queries, keys, values."
    print("Correct.")
