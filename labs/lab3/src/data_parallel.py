"""Exercise: a training loop for several ranks, with PyTorch's DistributedDataParallel."""

from contextlib import nullcontext

import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

Batch = tuple[Tensor, Tensor]


def train_alone(model: nn.Module, optimizer: Optimizer, batches: list[Batch]) -> None:
    for inputs, targets in batches:
        optimizer.zero_grad()
        model(inputs, targets).backward()  # the model returns the mean loss
        optimizer.step()


def train(model: nn.Module, optimizer: Optimizer, batches: list[Batch], micro_batches: int) -> None:
    """Make the same updates as train_alone. Every rank is given the whole batches."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    ### BEGIN SOLUTION: wrap the model, and train on this rank's slice of each batch
    parallel = DistributedDataParallel(model)
    for batch in batches:
        xs, ys = (each.chunk(ranks)[rank].chunk(micro_batches) for each in batch)
        optimizer.zero_grad()
        for index in range(micro_batches):
            with parallel.no_sync() if index < micro_batches - 1 else nullcontext():
                (parallel(xs[index], ys[index]) / micro_batches).backward()
        optimizer.step()
    ### END SOLUTION
