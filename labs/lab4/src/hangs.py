"""A training job that hangs. When no step has ended for a while, each rank saves its flight recorder and exits."""

import threading

import torch
import torch.distributed as dist

import labkit

from . import flight, gpt
from .job import TINY, joined, now_ms, random_batch

PATIENCE_SECONDS = 5


def is_damaged(step: int) -> bool:
    """Stand in for a data set with one bad record."""
    return (step, rank) == (3, 1 + labkit.current_seed() % (world - 1))


def train_step(step: int) -> None:
    optimizer.zero_grad()
    model(*random_batch(TINY, 2, device, seed=step * world + rank)).backward()
    if is_damaged(step):
        dist.barrier()  # skip this batch, and wait for the others
        return
    for part in (model.tokens, model.positions, model.blocks, model.norm):
        average([each.grad for each in part.parameters()])
    optimizer.step()


def average(gradients: list[torch.Tensor]) -> None:
    flat = torch.cat([each.flatten() for each in gradients]) / world
    dist.all_reduce(flat)
    for each, mean in zip(gradients, flat.split([each.numel() for each in gradients]), strict=True):
        each.copy_(mean.view_as(each))


with joined() as device:
    rank, world, model = dist.get_rank(), dist.get_world_size(), gpt.build(TINY, device)
    optimizer = torch.optim.AdamW(model.parameters())
    train_step(0)  # the first step is slow, so it is not watched
    for step in range(1, 8):
        watchdog = threading.Timer(PATIENCE_SECONDS, flight.save_and_exit, [device])
        watchdog.start()
        train_step(step)
        now_ms(device)
        watchdog.cancel()
        if rank == 0:
            print(f"step {step} done")
