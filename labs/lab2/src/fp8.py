"""Per-tensor FP8, and the measures that the lessons share."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def to_fp8(tensor: Tensor, dtype: torch.dtype = E4M3) -> tuple[Tensor, Tensor]:
    """Current scaling: `tensor` is about `values * scale`."""
    limit = torch.finfo(dtype).max
    scale = tensor.abs().amax().float().clamp(min=1e-12) / limit
    return (tensor.float() * (1 / scale)).clamp(-limit, limit).to(dtype), scale


class Fp8(NamedTuple):
    """One matrix in both layouts. The two have the same shape, but other strides."""

    by_rows: Tensor | None
    by_columns: Tensor | None
    scale: Tensor

    def t(self) -> "Fp8":
        layouts = (self.by_columns, self.by_rows)
        return Fp8(*(None if each is None else each.t() for each in layouts), self.scale)

    @staticmethod
    def of(values: Tensor, scale: Tensor) -> "Fp8":
        return Fp8(values.contiguous(), values.t().contiguous().t(), scale)


def product(a: Fp8, b: Fp8, fast: bool = False) -> Tensor:
    operands = a.by_rows, b.by_columns, a.scale, b.scale
    return torch._scaled_mm(*operands, out_dtype=torch.bfloat16, use_fast_accum=fast)


def error_percent(found: Tensor, expected: Tensor) -> float:
    """The norm of the difference, relative to the norm of what was expected."""
    return 100 * ((found.float() - expected.float()).norm() / expected.float().norm()).item()


def median_ms(work: Callable[[], object], device: str, calls: int = 10) -> float:
    """The median of five runs of `calls` calls, after one such run as warm-up."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    runs = []
    for _ in range(6):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        wait()
        runs.append((time.perf_counter() - start) * 1e3 / calls)
    return statistics.median(runs[1:])
