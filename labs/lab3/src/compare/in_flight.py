"""Read from the allocator what a stage holds after each forward pass, under several schedules.

The arguments are the model's size, the number of micro-batches, and a file with the schedules for your `run`.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe

from .. import gpt
from ..allocator import bytes_in_use
from ..job import SIZES, joined, random_batch, report
from ..stages import Link, Order, Stage

MICRO_BATCHES = int(sys.argv[2])
SEQUENCES = 2


def pytorchs(schedule_class: type) -> Callable[[], None]:
    wrapped = PipelineStage(stage, rank, ranks, device)
    schedule = schedule_class(wrapped, MICRO_BATCHES, loss_fn=gpt.cross_entropy)
    given = [inputs] if stage.is_first else []
    return lambda: schedule.step(*given, target=targets, return_outputs=False)


def yours(order: Order) -> Callable[[], None]:
    from ..pipeline import run

    def step() -> None:
        run(stage, order, inputs.split(SEQUENCES), targets.split(SEQUENCES), *links)
        for link in links:
            link.flush()

    return step


def most_megabytes(step: Callable[[], None]) -> float:
    step()  # makes the gradients, and whatever else stays from step to step
    readings = [bytes_in_use(device)]
    with stage.register_forward_hook(lambda *_: readings.append(bytes_in_use(device))):
        step()
    return (max(readings) - readings[0]) / 2**20


with joined() as device:
    rank, ranks, config = dist.get_rank(), dist.get_world_size(), SIZES[sys.argv[1]]
    stage = Stage(gpt.build(config, device))
    inputs, targets = random_batch(config, MICRO_BATCHES * SEQUENCES, device)
    steps = {"PyTorch's GPipe": pytorchs(ScheduleGPipe), "PyTorch's 1F1B": pytorchs(Schedule1F1B)}
    schedules = json.loads(Path(sys.argv[3]).read_text())
    if schedules:
        links = [Link(direction, (SEQUENCES, config.context, config.width), device) for direction in (1, -1)]
        for name, orders in schedules.items():
            steps[name] = yours([(kind, m) for kind, m in orders[rank]])
    report("in_flight", {name: most_megabytes(step) for name, step in steps.items()})
