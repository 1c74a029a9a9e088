"""Replay a step that has chunks of prompts from a CUDA graph. A busy server has a chunk in most of its steps."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from . import graphs

# A step with more chunks than this is rare, and runs with no graph.
_MOST_CHUNKS = 32


class MixedGraph:
    """The pass has `texts` rows for single tokens, and then `room` rows for the chunks. Unused rows are blank.

    `step` gets the tensors of `shapes` by name. Blank rows write to `spare_slot`.
    """

    def __init__(
        self, step: Callable[..., Tensor], texts: int, room: int, longest: int, table_width: int, spare_slot: int,
        device: torch.device,
    ) -> None:  # fmt: skip
        self._texts = texts
        self._room = room
        shapes = {
            "tokens": (texts + room,),
            "positions": (texts + room,),
            "slots": (texts + room,),
            "tables": (texts, table_width),
            "counts": (_MOST_CHUNKS,),
            "lengths": (_MOST_CHUNKS,),
            # Most chunks start a prompt. One may go on with a prompt that is partly in the cache.
            "read_slots": (room + longest,),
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

    def fits(self, inputs: dict[str, np.ndarray]) -> bool:
        has_room = inputs["counts"].sum() <= self._room
        return has_room and all(len(numbers) <= len(self._parts[name]) for name, numbers in inputs.items())

    def __call__(self, inputs: dict[str, np.ndarray]) -> Tensor:
        singles = len(inputs["tables"])
        # Blank rows come after the single tokens, so the chunks' rows move down.
        moved = np.arange(len(inputs["tokens"]))
        moved[singles:] += self._texts - singles
        self._array[:] = self._blank
        for name in ("tokens", "positions", "slots"):
            self._parts[name][moved] = inputs[name]
        for name in ("tables", "counts", "lengths", "read_slots"):
            self._parts[name][: len(inputs[name])] = inputs[name]
        answers = len(inputs["rows"])
        self._parts["rows"][:answers] = moved[inputs["rows"]]
        self._buffer.copy_(torch.from_numpy(self._array))
        return self._replay()[:answers]
