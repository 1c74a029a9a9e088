"""Checks for 06_matmul."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from importlib import reload
from typing import Any

import torch
import triton
import triton.language as tl

from .. import matmul
from ..rungs import Rung, launcher
from . import exercise
from .tiles import Fenced, require_close

_TILE = (32, 64, 16)
_WHOLE = "Each step multiplies a BM by BK tile of A with a BK by BN tile of B, and adds that to the total."
_RAGGED = "The tiles hang over the edges of C here."


@triton.jit
def _list_tiles(places, tiles_down, tiles_across, ORDER: tl.constexpr):  # noqa: ANN001, ANN202
    row, col = ORDER(tl.program_id(0), tiles_down, tiles_across)
    tl.store(places + 2 * tl.program_id(0), row)
    tl.store(places + 2 * tl.program_id(0) + 1, col)


def places_of(order: Any, tiles_down: int, tiles_across: int, device: str) -> list[tuple[int, int]]:
    """Return the row and the column of each tile, in the order of their numbers."""
    places = torch.full((tiles_down * tiles_across, 2), -1, dtype=torch.int32, device=device)
    _list_tiles[(len(places),)](places, tiles_down, tiles_across, order)
    return list(map(tuple, places.tolist()))


def _require_product(kernel: str, shape: tuple[int, int, int], device: str, advice: str, programs: int = 1) -> None:
    M, N, K = shape
    fenced = Fenced(device)
    a = fenced.random(M, K, dtype=torch.float16)
    b = fenced.random(K, N, dtype=torch.float16)
    c = fenced.blank(M, N, dtype=torch.float16)
    launch = launcher(Rung(kernel, _TILE), a, b, c, programs)
    try:
        with fenced.watching() if kernel == "tiled" else nullcontext():
            launch()
    except AssertionError as error:
        stray = str(error).partition(". ")[0]
        raise AssertionError(f"{stray}. Is every load and store masked? Join masks with &, and not `and`.") from None
    require_close("C", c, a.double() @ b.double(), advice)


def _require_wide_sums(kernel: str, device: str) -> None:
    """The sum passes the largest number of 16 bits, and then falls back to zero."""
    a = torch.full((32, 64), 64, dtype=torch.float16, device=device)
    b = torch.full((64, 64), 64, dtype=torch.float16, device=device)
    b[32:] *= -1
    c = torch.full_like(a, math.nan)
    launcher(Rung(kernel, _TILE), a, b, c)()
    assert not c.any(), "A partial sum overflowed. Keep the total in float32 until you store it."


@exercise
def tiled(device: str) -> None:
    reload(matmul)
    for shape, advice in (
        ((32, 64, 16), "A row of A has K numbers, and a row of B or of C has N. Let tl.store convert the total."),
        ((32, 64, 48), _WHOLE),
        ((64, 192, 32), "This C has several tiles. Yours starts at row tile_row * BM and column tile_col * BN."),
        ((32, 64, 37), "K is no multiple of BK here. Mask both loads, with zeros beyond the end."),
        ((45, 70, 21), _RAGGED),
    ):
        _require_product("tiled", shape, device, advice)
    _require_wide_sums("tiled", device)


@exercise
def budget(tile_budget: Callable) -> None:
    for BM, BN, BK, warps, stages in ((64, 64, 32, 4, 1), (128, 256, 64, 8, 3), (32, 128, 16, 2, 5)):
        found = tile_budget(BM, BN, BK, warps, stages)
        assert isinstance(found, tuple | list) and len(found) == 3, "Return three numbers."
        a = torch.empty(BM, BK, dtype=torch.bfloat16)
        b = torch.empty(BK, BN, dtype=torch.bfloat16)
        expected = {
            "FLOPs for each byte. A multiplication and an addition are two FLOPs, and a BF16 number is two bytes": (
                2 * a.numel() * BN / (a.nbytes + b.nbytes)
            ),
            "bytes of shared memory. Each stage holds one tile of A and one of B": stages * (a.nbytes + b.nbytes),
            "registers. The total has BM by BN numbers, and a warp has 32 threads": BM * BN / warps / 32,
        }
        for value, (what, right) in zip(found, expected.items(), strict=True):
            name, advice = what.split(". ")
            assert math.isclose(value, right, rel_tol=0.01), (
                f"For {BM} x {BN} x {BK}, with {warps} warps and {stages} stages, you found {value:g} {name}, "
                f"and it is {right:g}. {advice}."
            )


@exercise
def grouped(device: str) -> None:
    reload(matmul)
    group = matmul.GROUP.value
    for down, across, advice in (
        (2 * group, 5, "A group has GROUP * tiles_across tiles."),
        (group + 3, 3, "The last group has fewer than GROUP rows here."),
        (3, 4, "The only group has fewer than GROUP rows here."),
    ):
        missing = {(row, col) for row in range(down) for col in range(across)}
        missing -= set(places_of(matmul.grouped, down, across, device))
        assert not missing, f"In {down} by {across} tiles, no number gives the (row, column) {min(missing)}. {advice}"
    places = places_of(matmul.grouped, 2 * group, 8, device)
    for first in range(0, len(places), 4 * group):
        rows, cols = map(set, zip(*places[first : first + 4 * group], strict=True))
        assert len(rows) <= group and len(cols) <= 4, (
            f"The {4 * group} tiles from number {first} on lie in {len(rows)} rows and {len(cols)} columns, and not "
            f"in {group} and 4. Go down a column of the group before you go right."
        )


@exercise
def with_tma(device: str) -> None:
    reload(matmul)
    for shape, advice in (
        ((32, 64, 48), f"{_WHOLE} A descriptor takes the row first, and then the column."),
        ((64, 192, 32), "This C has several tiles. A descriptor counts elements, and not tiles."),
        ((45, 72, 40), f"{_RAGGED} K is no multiple of BK either, so the last step is a part of a tile."),
    ):
        _require_product("with_tma", shape, device, advice)
    _require_wide_sums("with_tma", device)


@triton.jit
def _own_or_not(number, tiles_down, tiles_across):  # noqa: ANN001, ANN202
    """Send a program's own numbers to the first tile, and any other to the second."""
    return tl.minimum((number + tl.num_programs(0) - tl.program_id(0)) % tl.num_programs(0), 1), number * 0


def _require_own_tiles(device: str) -> None:
    a = torch.ones(4 * _TILE[0], 16, dtype=torch.float16, device=device)
    b = torch.ones(16, _TILE[1], dtype=torch.float16, device=device)
    c = torch.zeros(len(a), _TILE[1], dtype=torch.float16, device=device)
    launcher(Rung("persistent", _TILE), a, b, c, programs=2, order=_own_or_not)()
    assert not c[_TILE[0] :].any(), "Each program must take only its own numbers, and ask ORDER where their tiles are."


@exercise
def persistent(device: str) -> None:
    reload(matmul)
    for shape, programs, advice in (
        ((32, 64, 48), 1, _WHOLE),
        ((64, 128, 32), 2, "Each program has two tiles here. Does it take both, and start each total from zero?"),
        ((150, 72, 40), 3, f"{_RAGGED} They also do not divide evenly among the programs."),
    ):
        _require_product("persistent", shape, device, advice, programs)
    _require_wide_sums("persistent", device)
    _require_own_tiles(device)
