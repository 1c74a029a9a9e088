"""A stand-in for a data set on a network file system: reading waits, in proportion to the files' sizes."""

import json
import random
import time
from pathlib import Path

import labkit

FILES_FOR_EACH_RANK, MEGABYTES_PER_SECOND = 8, 500


def file_sizes(ranks: int) -> list[int]:
    """Return each file's megabytes, in the order of their names. Files from one source are neighbours."""
    chance = random.Random(labkit.current_seed())
    large_source = chance.randrange(1, ranks)
    bounds = [(50, 90) if source == large_source else (1, 6) for source in range(ranks)]
    return [chance.randint(*each) for each in bounds for _ in range(FILES_FOR_EACH_RANK)]


def in_order(sizes: list[int], ranks: int) -> list[list[int]]:
    each = len(sizes) // ranks
    return [list(range(rank * each, (rank + 1) * each)) for rank in range(ranks)]


def give_out(sizes: list[int], hands: list[list[int]]) -> None:
    """Tell the next job which files each rank has."""
    Path("reports").mkdir(exist_ok=True)
    Path("reports/hands.json").write_text(json.dumps([[sizes[file] for file in hand] for hand in hands]))


def read(megabytes: list[int]) -> None:
    time.sleep(sum(megabytes) / MEGABYTES_PER_SECOND)
