"""Attention for the chunks of several prompts at once."""

import torch
from torch import Tensor
from torch.nn import functional


def bounds_of(lengths: Tensor) -> Tensor:
    """The row at which each text starts, and then the row after the last text."""
    return functional.pad(lengths.cumsum(0), (1, 0)).int()


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, bounds: tuple[Tensor, Tensor], longest: tuple[int, int]
) -> Tensor:
    """The texts lie end to end, and a text's queries are its last tokens. A row beyond the bounds may get anything.

    `bounds` and `longest`, which no text exceeds, each describe first the queries and then the keys.
    """
    if queries.is_cuda and queries.dtype.itemsize == 2:
        tensors = (each.contiguous() for each in (queries, keys, values))
        options = {"dropout_p": 0.0, "is_causal": True, "return_debug_mask": False}
        return torch.ops.aten._flash_attention_forward(*tensors, *bounds, *longest, **options)[0]
    # FlashAttention needs a GPU and 16 bits. One mask over all the texts gives the same result, with more work.
    query_text, query_distance = _places(len(queries), bounds[0])
    key_text, key_distance = _places(len(keys), bounds[1])
    visible = (query_text[:, None] == key_text) & (query_distance[:, None] <= key_distance)
    by_heads = (each.transpose(0, 1)[None] for each in (queries, keys, values))
    return functional.scaled_dot_product_attention(*by_heads, visible, enable_gqa=True)[0].transpose(0, 1)


def _places(count: int, bounds: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, the number of its text, and its distance from that text's end."""
    rows = torch.arange(count, device=bounds.device)
    text = torch.bucketize(rows, bounds, right=True)
    ends = functional.pad(bounds, (0, 1), value=count)
    return text, ends[text] - rows
