"""Attention for the chunks of prompts, from a paged cache."""
# ruff: noqa: ANN001, ANN201 (Triton reads the annotations of its functions)

import torch
import triton
import triton.language as tl
from torch import Tensor

# A program takes this many queries of one text, and as many keys at a time.
TILE = 64


@triton.jit
def attend_tile(
    q_ptr, k_ptr, v_ptr, out_ptr, tables_ptr, tiles_ptr, table_width, scale,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    entry = tiles_ptr + 4 * tl.program_id(0)
    count = tl.load(entry + 3).to(tl.int32)
    if count == 0:
        return
    table_ptr = tables_ptr + tl.load(entry) * table_width
    index = tl.arange(0, TILE)
    row = tl.load(entry + 1) + index[:, None]
    start = tl.load(entry + 2).to(tl.int32)
    head = tl.program_id(1)
    col = tl.arange(0, WIDTH)[None, :]
    own = (row * HEADS + head) * WIDTH + col
    queries = tl.load(q_ptr + own, mask=index[:, None] < count, other=0.0)
    peak = tl.full([TILE, 1], -float("inf"), tl.float32)
    weight_sum = tl.zeros([TILE, 1], tl.float32)
    mixed = tl.zeros([TILE, WIDTH], tl.float32)
    for first in range(0, start + count, TILE):
        place = first + index
        used = place < start + count
        slot = tl.load(table_ptr + place // BLOCK, mask=used, other=0) * BLOCK + place % BLOCK
        at = (slot[:, None] * KV_HEADS + head // (HEADS // KV_HEADS)) * WIDTH + col
        keys = tl.load(k_ptr + at, mask=used[:, None], other=0.0)
        values = tl.load(v_ptr + at, mask=used[:, None], other=0.0)
        scores = tl.dot(queries, keys.T, input_precision="ieee") * scale
        scores = tl.where(place[None, :] <= start + index[:, None], scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, axis=1, keep_dims=True))
        weights = tl.exp(scores - higher)
        fade = tl.exp(peak - higher)
        weight_sum = weight_sum * fade + tl.sum(weights, axis=1, keep_dims=True)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * fade, input_precision="ieee")
        peak = higher
    tl.store(out_ptr + own, mixed / weight_sum, mask=index[:, None] < count)


def tiles_of(text: int, row: int, start: int, count: int) -> list[tuple[int, int, int, int]]:
    """Cut a chunk up. Each tile names its text's table, its first row and position, and its number of tokens."""
    return [(text, row + done, start + done, min(TILE, count - done)) for done in range(0, count, TILE)]


def attend(queries: Tensor, keys: Tensor, values: Tensor, tables: Tensor, tiles: Tensor) -> Tensor:
    """`keys` and `values` are one layer's pool. A row that is in no tile gets zeros."""
    _, heads, width = queries.shape
    _, block, kv_heads, _ = keys.shape
    queries = queries.contiguous()
    out = torch.zeros_like(queries)
    tensors = queries, keys, values, out, tables, tiles
    attend_tile[len(tiles), heads](*tensors, tables.stride(0), width**-0.5, heads, kv_heads, width, block, TILE)
    return out
