"""Checks for 04_stencil."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import counters
from ..plate import reference_step
from ..programs import Program
from . import exercise
from .cuda import require_right
from .tiles import Fenced, require_close

_SHAPES = ((32, 32), (19, 70), (67, 35), (3, 3))
_SIDE = 128
_EDGES = "Points on the four edges are copied from `old`."
_INSIDE = "A point inside is the mean of its four neighbours in `old`."


class _Counted(np.ndarray):
    """An array that counts how often it, or a view or a copy of it, is indexed."""

    reads = 0

    def __getitem__(self, index: Any) -> Any:
        _Counted.reads += 1
        return super().__getitem__(index)


def _compare(new: torch.Tensor, old: np.ndarray, advice: str = "") -> None:
    expected = torch.from_numpy(reference_step(old))
    edges = new.clone()
    edges[1:-1, 1:-1] = expected[1:-1, 1:-1]
    require_close("new", edges, expected, _EDGES + advice)
    require_close("new", new, expected, _INSIDE + advice)


@exercise
def arrays(step: Callable[[Any, Any], object], device: str) -> object:
    for shape in _SHAPES:
        start = np.random.default_rng(0).random(shape, np.float32)
        step(old := start.copy(), new := np.full_like(start, np.nan))
        assert (old == start).all(), "Leave `old` as it is."
        assert not np.isnan(new).all(), "Write into `new`, as in new[...] = ...; assigning to the name changes nothing."
        _compare(torch.from_numpy(new), start)
    plate = np.zeros((_SIDE, _SIDE), np.float32)
    _Counted.reads = 0
    step(plate.view(_Counted), plate.copy())
    assert _Counted.reads < plate.size / 2, (
        "The result is right, but a loop over the points is far too slow for a large plate. Use slices."
    )
    if device == "cuda":
        import cupy

        try:
            step(cupy.asarray(start), on_gpu := cupy.full(start.shape, np.nan, np.float32))
        except (TypeError, ValueError) as error:
            raise AssertionError("It works in NumPy but not in CuPy. Use only slices and operators.") from error
        _compare(torch.from_numpy(on_gpu.get()), start)
    return step


@exercise
def cuda(source: str | Path, device: str) -> Program:
    advice = f"{_EDGES} {_INSIDE} Does the grid cover them all?"
    program = require_right(source, device, reference_step, _SHAPES, advice)
    assert counters.measure(source, device, _SIDE).store_sectors <= 2 * _SIDE**2 / 8, (
        "The result is right, but the accesses are not coalesced. threadIdx.x should run along a row."
    )
    return program


@exercise
def triton(kernel: Any, device: str) -> Any:
    for rows, cols in _SHAPES[:3]:
        fenced = Fenced(device)
        old, new = fenced.random(rows, cols), fenced.blank(rows, cols)
        start = old.cpu().numpy().copy()
        with fenced.watching():
            kernel[(-(-cols // 32), -(-rows // 8))](old, new, rows, cols, HEIGHT=8, WIDTH=32)
        _compare(new.cpu(), start, " Are the masks joined with & and |, and is each comparison in brackets?")
    return kernel
