"""Time and profile a piece of work, on a GPU or a CPU."""

import re
import statistics
import tempfile
import time
from collections.abc import Callable

import torch

from labkit import plots, traces

# By the kernel's name on a GPU, and by the operator's on a CPU. The first match counts.
_KINDS = {
    "attention": r"^(?!triton).*(sdpa|flash|fmha|scaled_dot|cudnn)",
    "matrix products": r"^(?!triton).*(gemm|nvjet|cutlass|Kernel2|splitK|mm$|matmul|linear)",
    "optimiser": r"multi_tensor|_foreach|adam",
    "everything else": r"",
}


def clock(device: str) -> float:
    """Wait for the device, and then read the time in seconds."""
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def median_ms(work: Callable[[], object], device: str, calls: int = 3) -> float:
    """Return the time of a call: the median of three runs of `calls` calls, after two calls of warm-up."""
    work()
    work()
    runs = []
    for _ in range(3):
        start = clock(device)
        for _ in range(calls):
            work()
        runs.append((clock(device) - start) * 1e3 / calls)
    return statistics.median(runs)


def matmul_rate(device: str) -> float:
    """Measure a large BF16 matrix product, in FLOP/s."""
    size = 8192 if device == "cuda" else 256
    a, b = torch.randn(2, size, size, device=device, dtype=torch.bfloat16)
    return 2 * size**3 / median_ms(lambda: a @ b, device, calls=10) * 1e3


def peak_rate(device: str) -> float:
    """Return the data sheet's dense BF16 rate in FLOP/s, or the measured rate of hardware that is not listed."""
    name = torch.cuda.get_device_name() if device == "cuda" else ""
    if name in ("NVIDIA H100 80GB HBM3", "NVIDIA H200"):
        return 989e12
    return 312e12 if "A100" in name and "MIG" not in name else matmul_rate(device)


def bandwidth(device: str) -> float:
    """Measure a large copy, in bytes read and written each second."""
    source = torch.rand(2**28 if device == "cuda" else 2**24, device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / median_ms(lambda: target.copy_(source), device) * 1e3


def profile(work: Callable[[], object], device: str) -> traces.Trace:
    """Profile one call, inside a range named "work"."""
    clock(device)
    with torch.profiler.profile(acc_events=True) as profiler, torch.profiler.record_function("work"):
        work()
        clock(device)
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        trace = traces.from_pytorch(f"{folder}/trace.json")
    span = trace.named("work")[0]
    return trace.between(span.start, span.end)


def ms_by_kind(trace: traces.Trace) -> dict[str, float]:
    totals = dict.fromkeys(_KINDS, 0.0)
    for name, ms in traces.total_ms(trace.work).items():
        totals[next(kind for kind, pattern in _KINDS.items() if re.search(pattern, name))] += ms
    return totals


def show_costliest(trace: traces.Trace, title: str) -> None:
    totals = traces.total_ms(trace.work)
    plots.bars(totals, f"{title}: the costliest of {len(trace.work):,} launches", "ms", most=8)
