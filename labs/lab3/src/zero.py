"""Exercise: an optimiser whose state is shared out among the ranks (ZeRO-1)."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim import Optimizer

MakeOptimizer = Callable[[list[Tensor]], Optimizer]


def move_into_one_tensor(parameters: list[Tensor], length: int) -> Tensor:
    """Return the weights end to end, padded with zeros to `length`. The parameters become views of the result."""
    flat, start = parameters[0].new_zeros(length), 0
    for parameter in parameters:
        parameter.data = flat[start : start + parameter.numel()].view_as(parameter).copy_(parameter.detach())
        start += parameter.numel()
    return flat


class ShardedOptimizer:
    """Use it in place of an optimiser, on a model that is not wrapped in DDP."""

    def __init__(self, model: nn.Module, make_optimizer: MakeOptimizer) -> None:
        self.parameters = list(model.parameters())
        self.rank, self.ranks = dist.get_rank(), dist.get_world_size()
        count = sum(each.numel() for each in self.parameters)
        self.padding = -count % self.ranks  # so that the slices are equal
        # Changing self.flat changes the model's weights.
        self.flat = move_into_one_tensor(self.parameters, count + self.padding)
        ### BEGIN SOLUTION: make an optimiser for this rank's slice of self.flat
        self.mine = self.flat.chunk(self.ranks)[self.rank]
        self.optimizer = make_optimizer([self.mine])
        ### END SOLUTION

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def step(self) -> None:
        ### BEGIN SOLUTION: average my slice of the gradient, update it, and share the new weights
        gradients = [each.grad.flatten() for each in self.parameters]
        whole = torch.cat([*gradients, self.flat.new_zeros(self.padding)])
        self.mine.grad = torch.empty_like(self.mine)
        dist.reduce_scatter(self.mine.grad, list(whole.chunk(self.ranks)))
        self.mine.grad /= self.ranks
        self.optimizer.step()
        self.mine.grad = None
        dist.all_gather(list(self.flat.chunk(self.ranks)), self.mine)
        ### END SOLUTION
