"""Timing, by the rules of lab 1."""

import statistics
import time
from collections.abc import Callable

import torch


def time_ms(work: Callable[[], object], device: str) -> float:
    """Return the median time of one call. A GPU gets ten calls at once, so that it need not wait for each launch."""
    calls, wait = (10, torch.cuda.synchronize) if device == "cuda" else (1, lambda: None)
    samples = []
    for _ in range(6):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        wait()
        samples.append((time.perf_counter() - start) * 1e3 / calls)
    return statistics.median(samples[1:])  # the first is the warm-up


def copy_ms(tensor: torch.Tensor) -> float:
    """Time a plain copy, which is the ceiling of any kernel that reads and writes as much."""
    target = torch.empty_like(tensor)
    return time_ms(lambda: target.copy_(tensor), tensor.device.type)
