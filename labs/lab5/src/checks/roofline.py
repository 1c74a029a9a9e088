"""Checks for 01_roofline."""

import math
from collections.abc import Callable

from . import exercise

Cost = Callable[..., tuple[float, float]]


def _compare(cost: Cost, arguments: tuple[int, ...], flops: int, elements: int, advice: tuple[str, str]) -> None:
    for itemsize in (1, 2, 4):
        call, found = f"{cost.__name__}{(*arguments, itemsize)}", cost(*arguments, itemsize)
        assert isinstance(found, tuple | list) and len(found) == 2, f"{call} should return (flops, bytes)."
        assert found[0] == flops, f"{call} counts {found[0]} FLOPs, not {flops}. {advice[0]}"
        why = advice[1] if itemsize == 1 else "Each element takes `itemsize` bytes."
        assert found[1] == elements * itemsize, f"{call} counts {found[1]} bytes, not {elements * itemsize}. {why}"


@exercise
def costs(add_cost: Cost, linear_cost: Cost, mlp_cost: Cost) -> tuple[Cost, Cost, Cost]:
    advice = ("There is one addition for each element.", "Two tensors are read, and the result is written.")
    for count, flops, elements in ((7, 7, 21), (1000, 1000, 3000)):
        _compare(add_cost, (count,), flops, elements, advice)
    advice = ("Each term is a multiplication and an addition.", "Count the input, the weights and the result once.")
    for shape, flops, elements in (((3, 5, 7), 210, 71), ((1, 64, 10), 1280, 714)):
        _compare(linear_cost, shape, flops, elements, advice)
    advice = ("Add up two products and the ReLU.", "The ReLU is a kernel too: it reads and writes the hidden tensor.")
    for shape, flops, elements in (((3, 5, 7), 441, 184), ((2, 8, 32), 2112, 800)):
        _compare(mlp_cost, shape, flops, elements, advice)
    return add_cost, linear_cost, mlp_cost


@exercise
def prediction(predict: Callable[..., tuple[float, str]], first_compute_bound: Callable[..., int | None]) -> object:
    for flops, moved, ms, limit in ((6e9, 1e8, 3, "compute"), (2e9, 2e9, 4, "memory"), (0, 5e8, 1, "memory")):
        call, found = f"predict({flops:g}, {moved:g}, 2e12, 5e11)", predict(flops, moved, 2e12, 5e11)
        assert isinstance(found, tuple | list) and len(found) == 2, f"{call} should return (ms, limit)."
        assert not math.isclose(found[0] * 1e3, ms, rel_tol=0.1), "Give milliseconds, not seconds."
        assert math.isclose(found[0], ms), f"{call} gives {found[0]:g} ms, not {ms}. The slower of the two decides."
        assert found[1] == limit, f"{call} should name {limit!r} as the limit."

    def cost(tokens: int) -> tuple[float, float]:
        return 100 * tokens, 990 + tokens

    for peak, most, expected in ((7e9, 500, 75), (7e9, 75, 75), (7e9, 74, None), (1e7, 9, 1), (2e11, 500, None)):
        found = first_compute_bound(cost, most, peak, 1e9)
        assert found == expected, (
            f"For a cost of (100 * tokens, 990 + tokens), most={most}, peak={peak:g} and bandwidth=1e9, expected "
            f"{expected} but got {found}. Try from 1 up to and including `most`, and give None if none will do."
        )
    return predict, first_compute_bound
