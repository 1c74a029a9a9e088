"""Run a step through the pipeline in two orders, and compare its gradient with one process's."""

import weakref
from types import ModuleType

import torch
import torch.distributed as dist

from .. import gpt
from ..job import TINY, random_batch
from ..stages import Link, Stage, all_forward_first
from .common import error, gradient, is_right, scale

MICRO_BATCHES, SEQUENCES = 6, 2
# These mix the two kinds of pass, but with more than two stages they are too slow to be an answer to exercise 1.
_MIXED = "F0 F1 B0 F2 B1 F3 B2 F4 B3 F5 B4 B5"
# If all stages had one order, they could all go back through the same wrong micro-batch, and the sum would be right.
_MIXED_ON_THE_LAST = "F0 B0 F1 B1 F2 B2 F3 B3 F4 B4 F5 B5"


def observe(answer: ModuleType, device: torch.device) -> dict:
    inputs, targets = random_batch(TINY, MICRO_BATCHES * SEQUENCES, device)
    alone, stage, passes, seen = gpt.build(TINY, device), Stage(gpt.build(TINY, device)), [], {}
    alone(inputs, targets).backward()
    links = [Link(direction, (SEQUENCES, TINY.context, TINY.width), device) for direction in (1, -1)]
    outputs, alive = [], []

    def after_forward(_module: Stage, _inputs: tuple, output: torch.Tensor) -> None:
        passes.append("F")
        outputs.append(weakref.ref(output))
        alive.append(sum(each() is not None for each in outputs))

    stage.register_forward_hook(after_forward)
    stage.model.blocks[stage.layers[0]].up.weight.register_hook(lambda _: passes.append("B"))
    mixed = _MIXED_ON_THE_LAST if stage.is_last else _MIXED
    orders = {
        "gpipe": all_forward_first(MICRO_BATCHES),
        "mixed": [(kind, int(m)) for kind, m in mixed.split()],
    }
    for name, order in orders.items():
        stage.zero_grad()
        for each in (passes, outputs, alive):
            each.clear()
        answer.run(stage, order, inputs.split(SEQUENCES), targets.split(SEQUENCES), *links)
        for link in links:
            link.flush()
        # This also adds the first stage's gradient of the embedding to the last's, which uses it in the head.
        dist.all_reduce(found := gradient(stage))
        seen |= {name: error(found, gradient(alone)), "scale": scale(found, gradient(alone))}
    return seen | {"is_in_order": passes == [kind for kind, _ in order], "alive": max(alive, default=0)}


def judge(seen: list[dict]) -> None:
    assert seen[0]["scale"] == 1, (
        "The gradient has the wrong size. Each micro-batch's loss is only a share of the mean."
    )
    is_sound = is_right(seen, "gpipe") and is_right(seen, "mixed")
    assert is_sound, "The gradient is wrong. Go back through the same micro-batch, and send on the .grad of its input."
    assert all(each["is_in_order"] for each in seen), "Make the passes in the order that you are given."
    # The mixed order needs two, and a loop's variables may hold the last one or two.
    assert seen[-2]["alive"] <= 4, "A stage keeps every micro-batch. Let each go after its backward pass."
