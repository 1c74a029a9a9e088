"""Exercise: replay a step from CUDA graphs, whatever the size of its batch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


class Graphs:
    """`step` takes tensors with a row for each text. `blanks` holds one harmless row for each of those tensors."""

    def __init__(self, step: Callable[..., Tensor], blanks: Sequence[Tensor], sizes: Sequence[int]) -> None:
        # A graph holds only addresses, so the tensors that the step uses must be kept alive.
        self.step = step
        self.blanks = blanks
        self.buffers = [torch.stack([blank] * max(sizes)) for blank in blanks]
        self.replays = {size: record(step, [each[:size] for each in self.buffers]) for size in sizes}

    def __call__(self, *inputs: Tensor) -> Tensor:
        ### BEGIN SOLUTION: run the smallest graph that fits, and return the inputs' rows of its result
        count = len(inputs[0])
        size = min(each for each in self.replays if each >= count)
        for buffer, given, blank in zip(self.buffers, inputs, self.blanks, strict=True):
            buffer[:count] = given
            buffer[count:size] = blank
        return self.replays[size]()[:count].clone()
        ### END SOLUTION


def record(step: Callable[..., Tensor], arguments: list[Tensor]) -> Callable[[], Tensor]:
    """Return a function that repeats the step on these very tensors, and always writes the same result tensor."""
    # The first calls compile and allocate, which must not be recorded.
    for _ in range(3):
        result = step(*arguments)
    if not result.is_cuda:
        return lambda: result.copy_(step(*arguments))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step(*arguments)

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay
