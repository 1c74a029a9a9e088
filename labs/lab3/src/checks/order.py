"""Play a schedule on paper, for pipelines of several shapes."""

from collections.abc import Callable

from .. import schedules
from ..stages import all_forward_first


def judge(one_f_one_b: Callable) -> None:
    for stages, count in ((4, 8), (3, 5), (1, 2), (4, 4), (5, 2)):
        case = f"With {stages} stages and {count} micro-batches"
        orders = [list(map(tuple, one_f_one_b(stage, stages, count))) for stage in range(stages)]
        for stage, order in enumerate(orders):
            is_whole = sorted(order, key=lambda each: each[0] == "B") == all_forward_first(count)
            assert is_whole, f"{case}, stage {stage} must make each pass once, oldest first. Your order is {order}"
        ended = schedules.ends(orders)
        assert len(ended) == 2 * stages * count, f"{case}, it hangs: a stage waits for something that cannot come."
        for stage, held in enumerate(map(schedules.in_flight, orders)):
            assert held <= stages - stage, f"{case}, stage {stage} holds {held} at once. Start going backward sooner."
        took, least = max(ended.values()), 3 * (count + stages - 1)
        assert took == least, (
            f"{case}, it takes {took} units, and GPipe {least}. Fill the pipeline before you alternate."
        )
    print("Correct.")
