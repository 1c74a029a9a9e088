"""Time a piece of work, and find the machine's two ceilings."""

import statistics
import time
from collections.abc import Callable

import torch


def median_ms(work: Callable[[], object], device: str, runs: int = 9) -> float:
    """Wait for each call, as a server must before it can send a token."""
    times = []
    for _ in range(3 + runs):
        start = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times[3:])


def back_to_back_ms(work: Callable[[], object], device: str, calls: int = 20) -> float:
    """Wait only after many calls, so that the time to start a graph is hidden behind the one before."""
    return median_ms(lambda: [work() for _ in range(calls)], device, runs=5) / calls


def ceilings(device: str) -> tuple[float, float]:
    """Return the FLOPs of a large product, and the bytes of a large copy, in one millisecond."""
    side, count, dtype = (8192, 2**30, torch.bfloat16) if device == "cuda" else (512, 2**23, torch.float32)
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    source, target = torch.ones(2, count, device=device, dtype=dtype)
    flops = 2 * side**3 / median_ms(lambda: matrix @ matrix, device)
    return flops, 2 * source.nbytes / median_ms(lambda: target.copy_(source), device)
