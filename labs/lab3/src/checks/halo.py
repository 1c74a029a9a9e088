"""Look at the halos after one exchange, and at the plate after many sweeps."""

from types import ModuleType

import torch
import torch.distributed as dist

from .. import heat
from .common import error, is_right


def observe(answer: ModuleType, device: torch.device) -> dict:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    # Each row holds its own number in the whole plate, but a halo that a neighbour should fill holds -1.
    numbered = heat.strip_of(torch.arange(ranks * heat.ROWS + 2.0, device=device), rank)[:, None].repeat(1, 4)
    rows = numbered.clone()
    rows[[0] * (rank > 0) + [-1] * (rank < ranks - 1)] = -1
    answer.exchange(rows, rank, ranks)

    strip = heat.strip_of(torch.from_numpy(heat.plate(ranks)).to(device), rank)
    for _ in range(heat.SWEEPS):
        heat.sweep(strip)
        answer.exchange(strip, rank, ranks)
    return {
        "rows": rows[:, 0].tolist(),
        "wanted": numbered[:, 0].tolist(),
        "difference": error(strip.cpu(), torch.from_numpy(heat.strip_of(heat.in_one_process(ranks), rank))),
    }


def judge(seen: list[dict]) -> None:
    ends = [(each["rows"][at], each["wanted"][at]) for each, at in ((seen[0], 0), (seen[-1], -1))]
    assert all(found == wanted for found, wanted in ends), "The plate's border changed. Its ends are not joined."
    for rank, each in enumerate(seen):
        assert each["rows"][1:-1] == each["wanted"][1:-1], "A rank's own rows changed. Receive into the halos."
        assert -1 not in each["rows"], "A halo was not filled. Send your own outermost rows, and wait for what you get."
        assert each["rows"] == each["wanted"], f"Rank {rank} has rows {each['rows']}. Is each row sent the right way?"
    assert is_right(seen, "difference"), "The plate differs from one process's. Do you wait for every request?"
