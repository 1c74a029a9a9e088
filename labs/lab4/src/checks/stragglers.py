"""The checks of the lesson on stragglers, on made-up jobs."""

import random
from collections.abc import Callable

from ..storage import file_sizes


def _job(ranks: int, slow: int, phase: str, hiccup: int | None) -> list[dict[str, list[float]]]:
    """Computing takes longest everywhere. One rank is always late, and another may be very late in step `hiccup`."""
    chance, usual = random.Random(slow), {"load": 10, "compute": 100}
    ms = [{name: [each + chance.random() for _ in range(7)] for name, each in usual.items()} for _ in range(ranks)]
    ms[slow][phase] = [each + 40 for each in ms[slow][phase]]
    if hiccup is not None:
        ms[slow - 1]["load"][hiccup] += 5000
    arrivals = [[load + compute for load, compute in zip(*each.values(), strict=True)] for each in ms]
    for each, own in zip(ms, arrivals, strict=True):
        each["exchange"] = [max(step) - mine + 5 for mine, step in zip(own, zip(*arrivals, strict=True), strict=True)]
    return ms


def straggler(answer: Callable) -> None:
    for hiccup in (None, *range(7)):
        for ranks, slow, phase in ((4, 2, "compute"), (8, 5, "load"), (16, 0, "load")):
            rank, blamed = answer(_job(ranks, slow, phase, hiccup))
            assert hiccup is not None or rank == slow, f"Rank {rank} only waits. Who spends least time in the exchange?"
            assert rank == slow, f"Rank {rank} was late just once. Judge by a typical step."
            assert blamed != "exchange", "The exchange is where the others notice. The cause comes before it."
            assert blamed == phase, f"The rank is right, but its {blamed} is like the others'. Compare it with theirs."
    print("Correct.")


def dealing(answer: Callable) -> None:
    chance = random.Random(0)
    cases = [(file_sizes(4), 4), ([round(chance.lognormvariate(3, 0.9)) + 1 for _ in range(96)], 8)]
    for sizes, ranks in (*cases, ([9, 1, 1, 1] * 8, 4), ([*range(1, 20), 65], 4)):
        hands = [list(hand) for hand in answer(list(sizes), ranks)]
        assert len(hands) == ranks, "Return a list of files for each rank."
        files = sorted(file for hand in hands for file in hand)
        assert files == list(range(len(sizes))), "Give out each file once, by its index and not by its size."
        most, least = max(sum(sizes[file] for file in hand) for hand in hands), max(sum(sizes) / ranks, *sizes)
        assert most <= 1.1 * least, (
            f"One rank gets {most} MB, where about {least:.0f} can be reached. Large files first?"
        )
    print("Correct.")
