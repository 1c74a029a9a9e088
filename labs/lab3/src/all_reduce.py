"""Time an all-reduce at each message size, from 1 KB up to the number of bytes given."""

import sys

import torch
import torch.distributed as dist

from .job import joined, median_ms, report


def all_reduce_ms(size: int, device: torch.device) -> float:
    ranks = dist.get_world_size()
    message = torch.full((size // 4,), dist.get_rank() + 1.0, device=device)
    dist.all_reduce(message)  # sums in place
    assert (message == ranks * (ranks + 1) / 2).all()
    return median_ms(lambda: dist.all_reduce(message), device)


with joined() as device:
    sizes = [4**power for power in range(5, 16) if 4**power <= int(sys.argv[1])]
    report("all_reduce", {"bytes": sizes, "ms": [all_reduce_ms(size, device) for size in sizes]})
