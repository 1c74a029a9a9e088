"""Train, save a checkpoint on the way, and then lose the last rank."""

import os
import signal
from collections.abc import Callable

import torch
import torch.distributed as dist

from . import disk
from .job import joined
from .training import LOSE_AFTER, SAVE_AFTER, Training


def train_and_save(snapshot: Callable[[Training], dict], device: torch.device) -> None:
    training = Training(device)
    while training.steps_done < LOSE_AFTER:
        training.step()
        if training.steps_done == SAVE_AFTER:
            disk.write(snapshot(training))
        if dist.get_rank() == 0:
            print(f"step {training.steps_done} done" + ", and saved" * (training.steps_done == SAVE_AFTER))


if __name__ == "__main__":
    from .checkpoint import snapshot

    with joined() as device:
        train_and_save(snapshot, device)
        dist.barrier()
        if dist.get_rank() == dist.get_world_size() - 1:
            os.kill(os.getpid(), signal.SIGKILL)
