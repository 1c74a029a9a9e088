"""Split the GPT's MLPs, and count and time what a step then exchanges."""

import sys
from collections.abc import Callable

import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from .. import gpt
from ..job import BATCH, SIZES, joined, median_ms, mixed_precision, random_batch, report
from ..traffic import Traffic


def pytorchs(block: gpt.Block) -> None:
    parallelize_module(block, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})


def yours(block: gpt.Block) -> None:
    from ..tensor_parallel import ColumnParallel, RowParallel

    block.up, block.down = ColumnParallel(block.up), RowParallel(block.down)


def measure(split: Callable[[gpt.Block], None]) -> dict:
    model, batch = gpt.build(config, device), random_batch(config, BATCH, device)
    for block in model.blocks:
        split(block)

    def step() -> float:
        model.zero_grad()
        with mixed_precision(device):
            loss = model(*batch)
        loss.backward()
        return loss.item()

    with Traffic() as traffic:
        loss = step()
    sizes = [call.size / batch[0].numel() / config.width for call in traffic.calls]
    return {"loss": loss, "ms": median_ms(step, device), "exchanges": len(sizes) / config.layers, "sizes": sizes}


with joined() as device:
    config = SIZES[sys.argv[1]]
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    ways = {"not split": lambda block: None, "PyTorch's": pytorchs} | ({"yours": yours} if "yours" in sys.argv else {})
    report("split_layers", {name: measure(split) for name, split in ways.items()})
