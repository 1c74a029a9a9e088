"""The checks of the exercises that plan a large job."""

from collections.abc import Callable
from math import isclose

from ..gpt import Config


def interval(best_interval: Callable) -> None:
    found = best_interval(1024, 50_000, 30) / 60
    assert not isclose(found, 54 / 60, rel_tol=0.1), "The time between failures is in hours, and the rest in seconds."
    assert not isclose(found, 54 * 32, rel_tol=0.1), "The job fails when any one of its GPUs does."
    assert not isclose(found, 54 / 2**0.5, rel_tol=0.1), "On average, a failure loses only half an interval."
    for gpus, hours, seconds, minutes in ((1024, 50_000, 30, 54), (8, 50_000, 30, 612), (4096, 20_000, 120, 34.2)):
        found = best_interval(gpus, hours, seconds) / 60
        assert isclose(found, minutes, rel_tol=0.1), f"For {gpus} GPUs, {found:.3g} minutes is not the best."
    print("Correct.")


def layouts(answer: Callable) -> None:
    def given(heads: int, layers: int, weights: float, gpus: int, per_node: int = 8) -> set[tuple]:
        return set(map(tuple, answer(Config(heads=heads, layers=layers), weights, gpus, per_node, 60e9)))

    small = given(12, 6, 1e6, 16)
    assert all(t * p * d == 16 for t, p, d in small), "Use every GPU: the three sizes must multiply to their number."
    assert all(12 % t == 0 for t, _, _ in small), "A rank needs whole heads."
    assert all(6 % p == 0 for _, p, _ in small), "The stages must have equal numbers of blocks."
    wanted = {(1, 1, 16), (1, 2, 8), (2, 1, 8), (2, 2, 4), (4, 1, 4), (4, 2, 2)}
    assert small == wanted, f"A small model can also be laid out as {sorted(wanted - small)}."
    assert (1, 3, 8) in given(12, 6, 1e6, 24), "The sizes need not be powers of two."
    assert all(4 % t == 0 for t, _, _ in given(48, 4, 1e6, 24, 4)), "A tensor-parallel group must lie inside one node."
    found, wanted = given(8, 2, 13e9, 8), {(2, 2, 2), (4, 1, 2), (4, 2, 1), (8, 1, 1)}
    assert not found - wanted, f"{sorted(found - wanted)} would not fit. ZeRO-1 shards only the optimiser's 8 bytes."
    assert found == wanted and (2, 1, 4) in given(8, 2, 11e9, 8), (
        "More would fit. Shard the optimiser among the copies."
    )
    print("Correct.")
