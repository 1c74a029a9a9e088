"""What the checks share: comparing tensors."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

# Sums in another order differ by rounding, and by no more.
ROUNDING = 1e-4


def flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([each.detach().flatten() for each in tensors])


def grad_or_zeros(parameter: Tensor) -> Tensor:
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad


def gradient(model: nn.Module) -> Tensor:
    return flat(map(grad_or_zeros, model.parameters()))


def error(found: Tensor, expected: Tensor) -> float:
    """Return the size of the difference, as a share of the size of `expected`."""
    return ((found - expected).norm() / expected.norm()).nan_to_num(torch.inf).item()


def scale(found: Tensor, expected: Tensor) -> float:
    """Return the factor by which `found` is too large, or 1 if it points another way."""
    factor = (found.norm() / expected.norm()).item()
    return round(factor, 1) if error(found, factor * expected) < 0.1 else 1


def is_right(seen: list[dict], key: str) -> bool:
    return all(each[key] < ROUNDING for each in seen)
