"""Note the collectives that a piece of code calls."""

from typing import NamedTuple

from torch import ScriptObject, Tensor
from torch.distributed import ProcessGroup
from torch.distributed.tensor import DTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_KINDS = {"allreduce": "all-reduce", "reducescatter": "reduce-scatter", "allgather": "all-gather"}


class Collective(NamedTuple):
    """`size` counts the numbers in the whole message, and `group` is the name of the process group."""

    kind: str
    size: int
    group: str


class Traffic(TorchDispatchMode):
    """Inside `with`, each collective is added to `calls`."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Collective] = []

    def __torch_dispatch__(
        self, operator: object, types: tuple, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        if DTensor in types:
            return NotImplemented  # DTensor then calls the plain operators, which come here
        name = operator.overloadpacket.__name__.replace("_", "")
        if kind := next((kind for part, kind in _KINDS.items() if part in name), None):
            sizes = [sum(each.numel() for each in tree_leaves(arg) if isinstance(each, Tensor)) for arg in args[:2]]
            group = next((ProcessGroup.unbox(arg).group_name for arg in args if isinstance(arg, ScriptObject)), "")
            self.calls.append(Collective(kind, max(sizes), group))
        return operator(*args, **(kwargs or {}))
