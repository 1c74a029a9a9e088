"""Resume from the file that crash.py left, beside a job that was never interrupted."""

from types import ModuleType

import torch

from .. import disk
from ..training import SAVE_AFTER, STEPS, Training
from .common import error, flat, is_right


def observe(answer: ModuleType, device: torch.device) -> dict:
    steady, resumed = Training(device), Training(device)
    while steady.steps_done < SAVE_AFTER:
        steady.step()
    answer.restore(resumed, disk.read())
    seen = {
        "steps_done": resumed.steps_done,
        "model": error(flat(resumed.model.parameters()), flat(steady.model.parameters())),
        "has_averages": bool(resumed.optimizer.state),
        "has_schedule": resumed.schedule.last_epoch == SAVE_AFTER,
        "has_sampler": resumed.sampler.get_state().equal(steady.sampler.get_state()),
    }
    for _ in range(STEPS - SAVE_AFTER):
        steady.step()
        resumed.step()
    return seen | {"difference": error(flat(resumed.model.parameters()), flat(steady.model.parameters()))}


def judge(seen: list[dict]) -> None:
    assert all(each["steps_done"] == SAVE_AFTER for each in seen), "The job does not know how many steps it has done."
    assert is_right(seen, "model"), "The weights are not restored on every rank."
    assert all(each["has_averages"] for each in seen), "AdamW's running averages are lost. They are state too."
    assert all(each["has_schedule"] for each in seen), "The learning rate's schedule starts again from the beginning."
    assert seen[0]["has_sampler"], "The job would read its first batches again. Keep the sampler's state."
    assert all(each["has_sampler"] for each in seen), "Only rank 0 has the right sampler. Each rank has its own."
    assert is_right(seen, "difference"), "The weights end up elsewhere. Do you restore exactly what you saved?"
