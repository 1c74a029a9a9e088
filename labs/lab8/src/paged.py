"""Exercise: attention for one new token of each text, from a paged cache."""
# ruff: noqa: ANN001, ANN201 (Triton reads the annotations of its functions)

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional


@triton.jit
def attend_paged(
    q_ptr, k_ptr, v_ptr, out_ptr, tables_ptr, lengths_ptr, table_width, scale,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    text = tl.program_id(0)
    head = tl.program_id(1)
    ### BEGIN SOLUTION: store the result of this text's query, in this head
    col = tl.arange(0, WIDTH)
    own = (text * HEADS + head) * WIDTH + col
    query = tl.load(q_ptr + own).to(tl.float32) * scale
    length = tl.load(lengths_ptr + text).to(tl.int32)
    peak = -float("inf")
    weight_sum = 0.0
    mixed = tl.zeros([WIDTH], tl.float32)
    for first in range(0, length, BLOCK):
        block = tl.load(tables_ptr + text * table_width + first // BLOCK)
        slot = block * BLOCK + tl.arange(0, BLOCK)
        used = first + tl.arange(0, BLOCK) < length
        at = (slot[:, None] * KV_HEADS + head // (HEADS // KV_HEADS)) * WIDTH + col[None, :]
        keys = tl.load(k_ptr + at, mask=used[:, None], other=0.0).to(tl.float32)
        values = tl.load(v_ptr + at, mask=used[:, None], other=0.0).to(tl.float32)
        scores = tl.where(used, tl.sum(keys * query[None, :], axis=1), -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, axis=0))
        weights = tl.exp(scores - higher)
        fade = tl.exp(peak - higher)
        weight_sum = weight_sum * fade + tl.sum(weights, axis=0)
        mixed = mixed * fade + tl.sum(weights[:, None] * values, axis=0)
        peak = higher
    tl.store(out_ptr + own, mixed / weight_sum)
    ### END SOLUTION


def in_place(queries: Tensor, keys: Tensor, values: Tensor, tables: Tensor, lengths: Tensor) -> Tensor:
    """`keys` and `values` are one layer's pool, of shape (blocks, slots of a block, kv heads, width)."""
    texts, heads, width = queries.shape
    _, block, kv_heads, _ = keys.shape
    queries = queries.contiguous()
    out = torch.empty_like(queries)
    tensors = queries, keys, values, out, tables, lengths
    # A block is small. With one warp, its sums need no shared memory.
    attend_paged[texts, heads](*tensors, tables.stride(0), width**-0.5, heads, kv_heads, width, block, num_warps=1)
    return out


def by_gathering(queries: Tensor, keys: Tensor, values: Tensor, tables: Tensor, lengths: Tensor) -> Tensor:
    """The same in PyTorch, which first copies every table's blocks together."""
    keys, values = (pool[tables].flatten(1, 2).transpose(1, 2) for pool in (keys, values))
    visible = torch.arange(keys.shape[2], device=keys.device) < lengths[:, None, None, None]
    groups = queries.unflatten(1, (keys.shape[1], -1))
    return functional.scaled_dot_product_attention(groups, keys, values, visible).flatten(1, 2)
