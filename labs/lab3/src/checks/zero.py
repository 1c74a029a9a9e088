"""Train with the sharded optimiser and in one process, on a model that does not divide evenly."""

from types import ModuleType

import torch
import torch.distributed as dist

from .. import gpt
from ..job import random_batch
from ..traffic import Traffic
from .common import error, flat, is_right, scale

ODD, STEPS = gpt.Config(vocabulary=251, context=15, layers=2, heads=3, width=33), 3


def observe(answer: ModuleType, device: torch.device) -> dict:
    rank, ranks, made = dist.get_rank(), dist.get_world_size(), []

    def make_optimizer(parameters: list[torch.Tensor]) -> torch.optim.Optimizer:
        # Adam would hide a gradient that is too large by a factor.
        made.append(torch.optim.SGD(parameters, 0.05, momentum=0.9))
        return made[-1]

    model, alone = gpt.build(ODD, device), gpt.build(ODD, device)
    start, plain = flat(model.parameters()), make_optimizer(list(alone.parameters()))
    sharded, updates = answer.ShardedOptimizer(model, make_optimizer), []
    for step in range(STEPS):
        inputs, targets = random_batch(ODD, 2 * ranks, device, step)
        for each in (sharded, plain):
            each.zero_grad()
        model(inputs.chunk(ranks)[rank], targets.chunk(ranks)[rank]).backward()
        alone(inputs, targets).backward()
        with Traffic() as traffic:
            sharded.step()
        plain.step()
        updates.append([flat(each.parameters()) - start for each in (model, alone)])
    return {
        "optimisers": len(made) - 1,
        "share": sum(each.numel() for each in made[-1].param_groups[0]["params"]) / len(start),
        "moved": (updates[0][0] != 0).float().mean().item(),
        "scale": scale(*updates[0]),
        "difference": error(*updates[-1]),
        "kinds": [call.kind for call in traffic.calls],
    }


def judge(seen: list[dict]) -> None:
    first, moved = seen[0], min(each["moved"] for each in seen)
    assert first["optimisers"] == 1, "Call make_optimizer once, in __init__, or its state is lost."
    assert all(each["share"] < 1.01 / len(seen) for each in seen), "Give the optimiser only this rank's slice."
    assert moved, "No weight changed. Set the slice's .grad before the step, and write the result into self.flat."
    assert moved > 0.5, "Only one slice of the weights changed. Gather the other ranks' slices into self.flat."
    assert first["scale"] == 1, "The update has the wrong size. reduce_scatter gives a sum, and we want a mean."
    assert is_right(seen, "difference"), "The weights differ from one process's. Is your slice's gradient every rank's?"
    assert "all-reduce" not in first["kinds"], "An all-reduce sends twice what you need. Use reduce_scatter."
