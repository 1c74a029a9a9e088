"""Try a search for the rank behind a hang, on made-up flight records."""

from collections.abc import Callable

from ..flight import Call


def _records(ranks: int, last: int) -> list[list[Call]]:
    return [[Call(n, "nccl:all_reduce", [[100 + n % 3]]) for n in range(1, last + 1)] for _ in range(ranks)]


def judge(culprit: Callable) -> None:
    def answer(records: list[list[Call]]) -> tuple:
        return tuple(culprit(records) or ())

    for rank in (2, 0):
        records = _records(4, 9)
        records[rank][-1] = Call(9, "nccl:all_gather", [[100]])
        found = answer(records)
        assert found, "One rank called another collective, and you found nothing. Compare the names."
        assert rank or found[0] == 0, "Rank 0 can be the odd one too. Go by what most ranks did."
        assert found == (rank, 9), f"Rank {rank} made another call at number 9, but you return {found}."

    records = _records(5, 9)
    records[3][-1] = Call(9, "nccl:all_reduce", [[7]])
    assert answer(records) == (3, 9), "One rank made the same call with another shape. Compare those too."
    records = _records(4, 9)
    del records[1][-2:]
    assert answer(records) == (1, 8), "One rank stopped early. Return the first number that it lacks."
    records = _records(4, 9)
    records[3][5], records[1][8] = Call(6, "nccl:broadcast", [[1]]), Call(9, "nccl:barrier", [[1]])
    assert answer(records) == (3, 6), "Return the first disagreement. What comes after it may only follow."
    records = [each[rank:] for rank, each in enumerate(_records(4, 9))]
    records[2][-1] = Call(9, "nccl:broadcast", [[1]])
    assert answer(records) == (2, 9), "The lists may begin at different numbers. Start where all have begun."
    print("Correct.")
