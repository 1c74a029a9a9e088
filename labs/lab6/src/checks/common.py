"""What the checks share: a tiny model, and a way to see what an answer runs."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from .. import gpt

TINY = gpt.Config(vocabulary=200, context=24, layers=2, heads=2, width=32)


class Operators(TorchDispatchMode):
    """Note the name and the result of each operator that runs inside `with`."""

    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []
        self.results: list[Tensor] = []

    def __torch_dispatch__(
        self, operator: object, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        result = operator(*args, **(kwargs or {}))
        self.names.append(operator.overloadpacket.__name__)
        if isinstance(result, Tensor):
            self.results.append(result)
        return result


def random_batch(config: gpt.Config, size: int, device: str, seed: int = 0) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(config.vocabulary, (2, size, config.context), generator=generator).to(device).unbind()


def error(found: Tensor, expected: Tensor) -> float:
    """Return the size of the difference, as a share of the size of `expected`."""
    return float((found.detach().float() - expected.detach().float()).norm() / expected.detach().float().norm())


def flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([each.detach().flatten() for each in tensors])


def passed(answer: object) -> object:
    print("Correct.")
    return answer
