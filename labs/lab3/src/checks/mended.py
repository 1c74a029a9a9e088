"""Watch a training loop from outside: what each rank reads, what gradient it applies, and what weights it has."""

import copy
import zlib
from dataclasses import dataclass, field
from types import ModuleType
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch.nn import functional

from .. import gpt
from ..job import TINY, real_text
from ..traffic import Traffic
from .common import ROUNDING, error, flat, gradient

STEPS = 4
_ROWS = ("batch", "gradient", "weights", "all-reduces")


@dataclass
class Update:
    """The weights that a step started from, what this rank read in it, and the gradient that it applied."""

    weights: dict[str, torch.Tensor]
    inputs: list[torch.Tensor] = field(default_factory=list)
    targets: list[torch.Tensor] = field(default_factory=list)
    gradient: torch.Tensor | None = None


def fingerprint(tensor: torch.Tensor) -> str:
    return f"{zlib.crc32(tensor.cpu().numpy().tobytes()):08x}"[:6]


def observe(answer: ModuleType, device: torch.device) -> dict:
    model = gpt.build(TINY, device)
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    traffic = Traffic()
    seen = {row: [] for row in _ROWS}
    updates = [Update(copy.deepcopy(model.state_dict()))]
    cross_entropy = functional.cross_entropy

    def on_inputs(_: object, given: tuple) -> None:
        seen["batch"].append(fingerprint(given[0]))
        updates[-1].inputs.append(given[0].cpu())

    def on_loss(logits: torch.Tensor, target: torch.Tensor, *others: object, **options: object) -> torch.Tensor:
        updates[-1].targets.append(target.cpu())
        return cross_entropy(logits, target, *others, **options)

    def after_step(*_: object) -> None:
        seen["gradient"].append(fingerprint(gradient(model)))
        seen["weights"].append(fingerprint(flat(model.parameters())))
        seen["all-reduces"].append(sum(call.kind == "all-reduce" for call in traffic.calls))
        traffic.calls.clear()
        updates[-1].gradient = gradient(model)
        updates.append(Update(copy.deepcopy(model.state_dict())))

    model.tokens.register_forward_pre_hook(on_inputs)
    optimizer.register_step_post_hook(after_step)
    with traffic, patch.object(functional, "cross_entropy", on_loss):
        answer.train(model, optimizer, real_text(TINY), STEPS)
    seen["errors"] = _errors_against_one_process(updates[:-1], device)
    return seen


def _errors_against_one_process(updates: list[Update], device: torch.device) -> list[float]:
    """Compare directions only: AdamW makes the same update from the ranks' sum as from their mean."""
    batches = [None] * dist.get_world_size()
    dist.all_gather_object(batches, [(each.inputs, each.targets) for each in updates])
    alone = gpt.build(TINY, device)
    errors = []
    for update, everyones in zip(updates, zip(*batches, strict=False), strict=False):
        alone.load_state_dict(update.weights)
        alone.zero_grad()
        for own in everyones:
            for inputs, targets in zip(*own, strict=False):
                alone(inputs.to(device), targets.to(device)).backward()
        found, expected = (functional.normalize(each, dim=0) for each in (update.gradient, gradient(alone)))
        errors.append(error(found, expected))
    return errors


def show(seen: list[dict]) -> None:
    print(f"{'':19}", *(f"rank {rank}" for rank in range(len(seen))), sep="  ")
    for step in range(min(2, len(seen[0]["weights"]))):
        for key in _ROWS:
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
    wrong = [step for step, found in enumerate(seen[0]["errors"]) if not found < 10 * ROUNDING]
    assert not wrong, (
        f"In step {wrong[0]}, the gradient is not the one that a single process finds from all ranks' batches. "
        + ("Is the last step's gradient cleared?" if wrong[0] else "Does every batch reach the backward pass?")
    )
