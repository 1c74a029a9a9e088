"""A loss whose value is right and whose gradient can be NaN, for 05_debugging."""

import torch


def pair_loss(a: torch.Tensor, b: torch.Tensor, same: torch.Tensor) -> torch.Tensor:
    distance = (a - b).square().sum(1).sqrt()
    score = 10 * (distance - 1)
    pull = torch.log(1 + torch.exp(score))
    push = torch.log(1 + torch.exp(-score))
    return torch.where(same, pull, push).mean()
