"""Split every MLP of the GPT, and compare its loss and gradients with one process's."""

from types import ModuleType

import torch
import torch.distributed as dist

from .. import gpt
from ..job import TINY, random_batch
from ..traffic import Traffic
from .common import error, grad_or_zeros, is_right, scale


def build(device: torch.device) -> gpt.GPT:
    model = gpt.build(TINY, device)
    for block in model.blocks:
        for bias in (block.up.bias, block.down.bias):
            torch.nn.init.normal_(bias, std=0.02)  # zeros would hide a bias that is added too often
    return model


def observe(answer: ModuleType, device: torch.device) -> dict:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    model, alone, batch = build(device), build(device), random_batch(TINY, 2, device)
    for block in model.blocks:
        block.up, block.down = answer.ColumnParallel(block.up), answer.RowParallel(block.down)
    ours, whole = model.blocks[-1], alone.blocks[-1]
    part, width = 4 * TINY.width // ranks, TINY.width
    seen = {
        "up_fits": (ours.up.weight.shape, ours.up.bias.shape) == ((part, width), (part,)),
        "down_fits": (ours.down.weight.shape, ours.down.bias.shape) == ((width, part), (width,)),
    }
    if not all(seen.values()):
        return seen

    with torch.no_grad():
        x = torch.randn(3, width, generator=torch.Generator().manual_seed(0)).to(device)
        found, expected = ours.down(ours.up(x)), whole.down(whole.up(x))
        seen["forward"] = error(found, expected)
        seen["with_every_bias"] = error(found, expected + (ranks - 1) * whole.down.bias)
    with Traffic() as traffic:
        model(*batch).backward()
    alone(*batch).backward()
    down = grad_or_zeros(ours.down.weight), whole.down.weight.grad.chunk(ranks, 1)[rank]
    up_weight = grad_or_zeros(ours.up.weight), whole.up.weight.grad.chunk(ranks)[rank]
    up_bias = grad_or_zeros(ours.up.bias), whole.up.bias.grad.chunk(ranks)[rank]
    return seen | {
        "up": max(error(*up_weight), error(*up_bias)),
        "scale": scale(*down),
        "down": error(*down),
        "bias": error(grad_or_zeros(ours.down.bias), whole.down.bias.grad),
        "difference": error(model.positions.weight.grad, alone.positions.weight.grad),
        "exchanges": len(traffic.calls) / TINY.layers,
    }


def judge(seen: list[dict]) -> None:
    first = seen[0]
    assert first["up_fits"], "ColumnParallel keeps the wrong part. A weight's shape is (outputs, inputs)."
    assert first["down_fits"], "RowParallel keeps the wrong part. It has some of the inputs, but all of the outputs."
    assert not is_right(seen, "with_every_bias"), "Every rank's term holds the bias. Add it once, after the sum."
    assert is_right(seen, "forward"), "The output is wrong. RowParallel must add up the terms of all ranks."
    assert first["scale"] == 1, "The gradients are too large. Every rank already has the gradient of Join's output."
    assert is_right(seen, "down"), "RowParallel's gradient is wrong. It must pass back through Join unchanged."
    assert is_right(seen, "bias"), "RowParallel's bias gets a wrong gradient. Add all of it on each rank, after Join."
    assert is_right(seen, "difference"), (
        "Earlier layers get wrong gradients. Each rank knows one term of x's: use Fork."
    )
    assert is_right(seen, "up"), "ColumnParallel would not learn. Make its weight and its bias with my_part."
    assert first["exchanges"] == 2, "Each MLP needs two all-reduces: one forward, and one backward."
