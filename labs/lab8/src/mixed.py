"""Replay a step that has chunks of prompts from a CUDA graph. A busy server has a chunk in most of its steps."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from . import graphs


class MixedGraph:
    """The pass has `texts` rows for single tokens, and then `room` rows for the chunks. Unused rows are blank.

    `step` gets the tensors of `shapes` by name. The chunks' blocks are listed one text after another in `seen`.
    """

    def __init__(
        self, step: Callable[..., Tensor], texts: int, room: int, table_width: int, block_size: int, spare: int,
        device: torch.device,
    ) -> None:  # fmt: skip
        self.room = room
        self.most_seen = table_width + -(-room // block_size)
        shapes = {
            "tables": texts * table_width,
            "tokens": texts + room,
            "positions": texts + room,
            "slots": texts + room,
            "seen": self.most_seen,
            "starts": room,
            "rows": texts,
        }
        # All the inputs are parts of one array, so that one copy takes them to the GPU.
        self._array = np.zeros(sum(shapes.values()), np.int64)
        self._parts = dict(zip(shapes, np.split(self._array, np.cumsum([*shapes.values()])[:-1]), strict=True))
        self._parts["slots"][:] = spare * block_size
        self._blank = self._array.copy()
        self._buffer = torch.tensor(self._blank, device=device)
        tensors = dict(zip(shapes, self._buffer.split([*shapes.values()]), strict=True))
        tensors["tables"] = tensors["tables"].view(texts, table_width)
        self._texts = texts
        self._replay = graphs.record(lambda: step(**tensors), [])

    def __call__(self, singles: int, by_token: dict[str, list[int]], others: dict[str, list[int]]) -> Tensor:
        """Each list in `by_token` has a number for each of the single tokens, and then for the chunks' tokens."""
        self._array[:] = self._blank
        for name, numbers in by_token.items():
            self._parts[name][:singles] = numbers[:singles]
            self._parts[name][self._texts :][: len(numbers) - singles] = numbers[singles:]
        for name, numbers in others.items():
            self._parts[name][: len(numbers)] = numbers
        self._buffer.copy_(torch.from_numpy(self._array))
        return self._replay()


def chunk_mask(starts: Tensor, positions: Tensor, places: int, dtype: torch.dtype) -> Tensor:
    """A token sees the places from its text's start up to its own. The mask is added to the scores."""
    place = torch.arange(places, device=starts.device) - starts[:, None]
    is_hidden = (place < 0) | (place > positions[:, None])
    return torch.zeros_like(is_hidden, dtype=dtype).masked_fill_(is_hidden, -torch.inf)


def attend_chunks(queries: Tensor, pools: tuple[Tensor, Tensor], seen: Tensor, mask: Tensor) -> Tensor:
    # With a mask, PyTorch's fast kernel needs a kv head for each head.
    group = queries.shape[1] // pools[0].shape[2]
    stored = (pool[seen].flatten(0, 1).repeat_interleave(group, dim=1) for pool in pools)
    by_heads = (each.transpose(0, 1)[None] for each in (queries, *stored))
    return functional.scaled_dot_product_attention(*by_heads, mask)[0].transpose(0, 1)
