"""Try the plan on made-up sizes, and the averager on two steps of the GPT."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import ModuleType

import torch
import torch.distributed as dist

from .. import gpt
from ..job import TINY, random_batch
from ..traffic import Traffic
from .common import error, gradient, is_right, scale

BYTES, CAP = [400, 40, 40, 20, 120, 60, 20, 24], 100
PLANNED = [[7, 6], [5], [4], [3, 2, 1], [0]]
PATIENCE_SECONDS = 10


@contextmanager
def _with_rank_0_late(seen: dict, group: dist.ProcessGroup, device: torch.device) -> Iterator[None]:
    """Hold rank 0 back until the others are through the block. seen["waits"] says that they could not get through."""
    if dist.get_rank() == 0:
        others_are_done, deadline = dist.barrier(group, async_op=True), time.monotonic() + PATIENCE_SECONDS
        while not others_are_done.is_completed() and time.monotonic() < deadline:
            time.sleep(0.01)
        seen["waits"] = not others_are_done.is_completed()
        time.sleep(0.2)
        yield
    else:
        yield
        if device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        dist.barrier(group)


def observe(answer: ModuleType, device: torch.device) -> dict:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    made_up = {torch.zeros(size // 4): index for index, size in enumerate(BYTES)}
    seen = {"plan": [[made_up[each] for each in bucket] for bucket in answer.plan(list(made_up), CAP)]}
    if seen["plan"] != PLANNED:
        return seen

    model, alone, on_the_side = gpt.build(TINY, device), gpt.build(TINY, device), dist.new_group(backend="gloo")
    averager = answer.Averager(model, cap=30_000)
    for seed, step in enumerate(("first", "second"), 5):
        inputs, targets = random_batch(TINY, 2 * ranks, device, seed)
        for each in (model, alone):
            each.zero_grad(set_to_none=False)  # a bucket that is sent too early then has something to send
        alone(inputs, targets).backward()
        loss = model(inputs.chunk(ranks)[rank], targets.chunk(ranks)[rank])
        with _with_rank_0_late(seen, on_the_side, device) if step == "second" else nullcontext(), Traffic() as traffic:
            loss.backward()
        averager.finish()
        found, expected = gradient(model), gradient(alone)
        seen |= {step: error(found, expected), f"{step}_scale": scale(found, expected)}
        seen[f"{step}_started"] = len(traffic.calls)
    return seen | {"buckets": len(averager.buckets), "left_over": len(averager.in_flight)}


def judge(seen: list[dict]) -> None:
    first, planned = seen[0], seen[0]["plan"]
    order = [index for bucket in planned for index in bucket]
    assert sorted(order) == list(range(len(BYTES))), "plan must use each parameter once. Is the last bucket lost?"
    assert order == sorted(order, reverse=True), "plan must start from the last parameter, whose gradient comes first."
    assert all(planned), "plan makes an empty bucket."
    sizes = [[BYTES[index] for index in bucket] for bucket in planned]
    assert planned == PLANNED, f"With a cap of {CAP} bytes, plan made {sizes}. Fill each as far as the cap allows."

    started, buckets = first["first_started"], first["buckets"]
    assert started, "No all-reduce began during the backward pass. Start them in on_gradient."
    assert started == buckets, (
        f"{buckets} buckets took {started} all-reduces. Join a bucket's gradients into one tensor."
    )
    assert first["first_scale"] == 1, "The gradients have the wrong size. all_reduce gives a sum, and we want a mean."
    assert first["second_started"] == buckets, "The second step sends at the wrong times. Does finish clear self.ready?"
    is_right_once = is_right(seen, "first")
    assert is_right_once, "The gradients are wrong. Wait for each all-reduce, and copy its result back into each .grad."
    assert is_right(seen, "second"), "The second step is wrong. Does finish wait, and then clear self.in_flight?"
    assert not first["left_over"], "finish must empty self.in_flight, or it keeps the gradients of every step."
    assert not first["waits"], (
        "The backward pass waits for the other ranks. Use async_op=True, and wait only in finish."
    )
