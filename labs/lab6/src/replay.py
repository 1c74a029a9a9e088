"""Stand in for torch.cuda's graphs on a CPU: record the operators with their very tensors, and run them again.

It has a real graph's traps, but none of its speed.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class CUDAGraph:
    def __init__(self) -> None:
        self.calls: list[tuple[Callable, tuple, dict, object]] = []

    @torch.no_grad()
    def replay(self) -> None:
        for operator, args, kwargs, first in self.calls:
            for old, new in zip(tree_leaves(first), tree_leaves(operator(*args, **kwargs)), strict=True):
                if isinstance(old, Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class graph(TorchDispatchMode):
    def __init__(self, into: CUDAGraph) -> None:
        super().__init__()
        self.into = into

    def __torch_dispatch__(
        self, operator: Callable, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        if operator in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default):
            raise RuntimeError("A tensor's value cannot be read while a graph is being captured.")
        result = operator(*args, **(kwargs or {}))
        self.into.calls.append((operator, args, kwargs or {}, result))
        return result


def synchronize() -> None:
    """A CPU has no queue to wait for."""
