"""Replay a step that has chunks of prompts from a CUDA graph. A busy server has a chunk in most of its steps."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from . import chunks, graphs
from .scheduler import Plan


class MixedGraph:
    """The pass has `texts` rows for single tokens, and then `room` rows for the chunks. Unused rows are blank.

    `step` gets the tensors of `shapes` by name. Blank rows write to `spare_slot`.
    """

    def __init__(
        self, step: Callable[..., Tensor], texts: int, room: int, table_width: int, spare_slot: int,
        device: torch.device,
    ) -> None:  # fmt: skip
        self.room = room
        self._texts = texts
        shapes = {
            "tables": (texts, table_width),
            "tokens": (texts + room,),
            "positions": (texts + room,),
            "slots": (texts + room,),
            "tiles": (texts + room // chunks.TILE, 4),
            "rows": (texts,),
        }
        # All the inputs are parts of one array, so that one copy takes them to the GPU.
        sizes = [math.prod(shape) for shape in shapes.values()]
        self._array = np.zeros(sum(sizes), np.int64)
        self._buffer = torch.zeros(sum(sizes), dtype=torch.int64, device=device)
        self._parts = {}
        tensors = {}
        start = 0
        for (name, shape), size in zip(shapes.items(), sizes, strict=True):
            self._parts[name] = self._array[start : start + size].reshape(shape)
            tensors[name] = self._buffer[start : start + size].view(shape)
            start += size
        self._parts["slots"][:] = spare_slot
        self._blank = self._array.copy()
        self._buffer.copy_(torch.from_numpy(self._array))
        self._replay = graphs.record(lambda: step(**tensors), [])

    def __call__(self, plan: Plan, singles: int, by_token: dict[str, list[int]], tables: np.ndarray) -> Tensor:
        """Each list in `by_token` has a number for each of the single tokens, and then for the chunks' tokens."""
        self._array[:] = self._blank
        for name, numbers in by_token.items():
            self._parts[name][:singles] = numbers[:singles]
            self._parts[name][self._texts :][: len(numbers) - singles] = numbers[singles:]
        last_rows = list(range(singles))
        tiles = []
        done = 0
        for text, (request, count) in enumerate(plan[singles:], singles):
            tiles += chunks.tiles_of(text, done, request.cached, count)
            done += count
            last_rows.append(self._texts + done - 1)
        for name, numbers in {"tables": tables, "tiles": tiles, "rows": last_rows}.items():
            self._parts[name][: len(numbers)] = numbers
        self._buffer.copy_(torch.from_numpy(self._array))
        return self._replay()[: len(plan)]
