"""Watch a training loop from outside: what each rank reads, what gradient it applies, and what weights it has."""

import zlib
from types import ModuleType

import torch
import torch.distributed as dist

from .. import gpt
from ..job import TINY, real_text
from ..traffic import Traffic
from .common import flat, gradient

STEPS = 4


def fingerprint(tensor: torch.Tensor) -> str:
    return f"{zlib.crc32(tensor.cpu().numpy().tobytes()):08x}"[:6]


def observe(answer: ModuleType, device: torch.device) -> dict:
    model, seen = gpt.build(TINY, device), {"batch": [], "gradient": [], "weights": [], "all-reduces": []}
    optimizer, traffic = torch.optim.AdamW(model.parameters(), 0.01), Traffic()

    def after_step(*_: object) -> None:
        seen["gradient"].append(fingerprint(gradient(model)))
        seen["weights"].append(fingerprint(flat(model.parameters())))
        seen["all-reduces"].append(sum(call.kind == "all-reduce" for call in traffic.calls))
        traffic.calls.clear()

    model.tokens.register_forward_pre_hook(lambda _, given: seen["batch"].append(fingerprint(given[0])))
    optimizer.register_step_post_hook(after_step)
    with traffic:
        answer.train(model, optimizer, real_text(TINY), STEPS)
    dist.barrier()
    return seen


def show(seen: list[dict]) -> None:
    print(f"{'':19}", *(f"rank {rank}" for rank in range(len(seen))), sep="  ")
    for step in range(min(2, len(seen[0]["weights"]))):
        for key in seen[0]:
            print(f"step {step}: {key:11}", *(f"{each[key][step]:>6}" for each in seen), sep="  ")


def judge(seen: list[dict]) -> None:
    show(seen)
    assert all(len(each["weights"]) == STEPS for each in seen), "Make as many updates as `steps` says."
    assert len(set(seen[0]["gradient"])) == STEPS, "The gradient never changes. Is there still a backward pass?"
    batches = [each["batch"] for each in seen]
    assert all(len(set(step)) == len(seen) for step in zip(*batches, strict=True)), "Ranks still read the same batch."
    assert len({each for own in batches for each in own}) == sum(map(len, batches)), (
        "A batch comes again in a later step. No two pairs of a step and a rank may share a seed."
    )
    assert len({each["weights"][-1] for each in seen}) == 1, "The ranks' weights drift apart. What should prevent that?"
