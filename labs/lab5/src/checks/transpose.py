"""Checks for 02_transpose."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import counters
from ..programs import Program
from . import exercise
from .cuda import require_right

Model = Callable[[Sequence[int]], int]
_SHAPES = ((64, 64), (45, 70), (97, 33), (1, 5))
_SIDE = 128


class Transpose(NamedTuple):
    program: Program
    counters: counters.Counters


@exercise
def models(sectors: Model, passes: Model) -> tuple[Model, Model]:
    for indices, expected, advice in (
        (range(32), 4, "The indices count floats, and a sector holds 8 of them."),
        (range(3, 35), 5, "Sectors start at multiples of 8, wherever the warp starts."),
        (range(0, 3200, 100), 32, "Count only the sectors that are touched."),
        ([9, 500] * 16, 2, "A sector counts once, however many threads use it."),
    ):
        assert (found := sectors(list(indices))) == expected, f"sectors({indices}) is {found}, not {expected}. {advice}"
    for indices, expected, advice in (
        (range(32), 1, "Different banks work at the same time, so the busiest one decides."),
        (range(0, 1024, 32), 32, "An index's bank is its remainder after division by 32."),
        (range(0, 192, 6), 2, "The busiest bank decides."),
        ([0, 32, 64, *range(1, 30)], 3, "The busiest bank decides."),
        ([7] * 32, 1, "Threads that want the same index share one pass."),
    ):
        assert (found := passes(list(indices))) == expected, f"passes({indices}) is {found}, not {expected}. {advice}"
    return sectors, passes


def _coalesced(source: str | Path, device: str) -> Transpose:
    advice = "Is the tile __shared__? In `out`, swap both the tile's place and the places within it."
    program = require_right(source, device, np.transpose, _SHAPES, advice)
    print(found := counters.measure(source, device, _SIDE))
    for name, sectors in (("loads", found.load_sectors), ("stores", found.store_sectors)):
        assert (waste := sectors / (_SIDE**2 / 8)) <= 1.25, (
            f"The result is right, but the {name} are not coalesced: they touch {waste:.1f} times the sectors that "
            "they need. In global memory, threadIdx.x should always run along a row."
        )
    return Transpose(program, found)


@exercise
def tiled(source: str | Path, device: str) -> Transpose:
    return _coalesced(source, device)


@exercise
def conflict_free(source: str | Path, device: str) -> Transpose:
    answer = _coalesced(source, device)
    assert answer.counters.per_shared <= 1.1, (
        "The result is right, but there are still bank conflicts. Try your layout with passes(), both for a row of "
        "the tile and for a column."
    )
    return answer
