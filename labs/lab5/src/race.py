"""Time kernels that run at the GPU's power limit."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch

_ROUNDS = 5
_TURN_SECONDS = 0.2


def milliseconds(contenders: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Return each one's median time. They take turns, and the first round only warms the GPU up."""
    times = {name: [] for name in contenders}
    for _ in range(_ROUNDS):
        for name, work in contenders.items():
            times[name].append(1e3 / _calls_a_second(work))
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def teraflops(contenders: Mapping[str, Callable[[], object]], flops: float) -> dict[str, float]:
    return {name: flops / ms / 1e9 for name, ms in milliseconds(contenders).items()}


def _calls_a_second(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    calls = 0
    while time.perf_counter() - start < _TURN_SECONDS:
        # Enough at once that the GPU hardly waits for the CPU.
        for _ in range(20):
            work()
        torch.cuda.synchronize()
        calls += 20
    return calls / (time.perf_counter() - start)
