"""A few steps of data-parallel training, in named phases, on the files that reports/hands.json deals to each rank."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

import torch
import torch.distributed as dist

from . import gpt, storage
from .job import BATCH, SIZES, joined, mixed_precision, now_ms, random_batch, report

USE_NSYS = "--nsys" in sys.argv
named = torch.cuda.nvtx.range if USE_NSYS else torch.profiler.record_function
STEPS = 6


def step(number: int) -> None:
    with named("load"):
        storage.read(my_files)
        batch = random_batch(config, BATCH, device, seed=number * world + rank)
    with named("compute"):
        optimizer.zero_grad()
        with mixed_precision(device):
            loss = model(*batch)
        loss.backward()
        flat = torch.cat([each.grad.flatten() for each in weights]) / world
        now_ms(device)  # waits for the GPU
    with named("exchange"):
        dist.all_reduce(flat)
        now_ms(device)
    update(flat)


def update(flat: torch.Tensor) -> None:
    for each, gradient in zip(weights, flat.split([each.numel() for each in weights]), strict=True):
        each.grad = gradient.view_as(each)
    optimizer.step()


with joined() as device:
    rank, world, config = dist.get_rank(), dist.get_world_size(), SIZES[sys.argv[1]]
    my_files = json.loads(Path("reports/hands.json").read_text())[rank]
    model = gpt.build(config, device)
    weights = list(model.parameters())
    optimizer, ms = torch.optim.AdamW(weights, fused=True), []

    with nullcontext() if USE_NSYS else torch.profiler.profile(acc_events=True) as profiler:
        for number in range(STEPS):
            start = now_ms(device)
            step(number)
            ms.append(now_ms(device) - start)
    report("train", ms)
    if profiler:
        profiler.export_chrome_trace(f"reports/rank{rank}.json")
