"""Train with the answer and in one process, and compare the updates."""

from types import ModuleType

import torch
import torch.distributed as dist

from .. import gpt
from ..job import TINY, random_batch
from ..traffic import Traffic
from .common import error, flat, is_right, scale

STEPS, MICRO_BATCHES, SEQUENCES = 2, 3, 2


def observe(answer: ModuleType, device: torch.device) -> dict:
    size = dist.get_world_size() * MICRO_BATCHES * SEQUENCES
    batches = [random_batch(TINY, size, device, seed) for seed in range(STEPS)]
    model, alone = gpt.build(TINY, device), gpt.build(TINY, device)
    start, passes = flat(model.parameters()), []
    model.register_forward_pre_hook(lambda _, given: passes.append(given[0].sum(1).tolist()))
    with Traffic() as traffic:
        answer.train(model, torch.optim.SGD(model.parameters(), 0.01), batches, MICRO_BATCHES)
    answer.train_alone(alone, torch.optim.SGD(alone.parameters(), 0.01), batches)
    found, expected = (flat(each.parameters()) - start for each in (model, alone))
    return {
        "passes": passes,
        "exchanges": sum(call.size for call in traffic.calls if call.kind == "all-reduce") / len(start) / STEPS,
        "scale": scale(found, expected),
        "difference": error(found, expected),
    }


def judge(seen: list[dict]) -> None:
    passes, exchanges = seen[0]["passes"], round(seen[0]["exchanges"])
    assert passes != seen[1]["passes"], "All ranks work on the same sequences. Give each its own slice."
    sizes = [len(each) for each in passes]
    assert sizes == [SEQUENCES] * MICRO_BATCHES * STEPS, "Pass each micro-batch of this rank's slice by itself."
    assert exchanges, "Nothing was exchanged. Call the wrapped model, and keep the last pass outside no_sync()."
    assert seen[0]["scale"] < MICRO_BATCHES - 0.5, "The update is too large. Each micro-batch's loss is a mean."
    assert seen[0]["scale"] > 0.5, "The update is too small. DDP has already divided by the number of ranks."
    assert is_right(seen, "difference"), "The weights differ. Is there one zero_grad() and one step() for each batch?"
    assert exchanges == 1, f"The gradients were sent {exchanges} times a step. Put both passes inside no_sync()."
