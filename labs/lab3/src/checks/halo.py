"""Look at the halos after one exchange, and at the plate after many sweeps."""

from types import ModuleType
from unittest.mock import Mock, patch

import torch
import torch.distributed as dist

from .. import heat
from .common import error, is_right


def _waits(answer: ModuleType, strip: torch.Tensor, rank: int, ranks: int) -> bool:
    """Exchange once. Finish any request that the answer drops, since its neighbour would otherwise hang."""
    post, requests = dist.batch_isend_irecv, []

    def watched(operations: list[dist.P2POp]) -> list[Mock]:
        requests.extend(posted := [Mock(wraps=each) for each in post(operations)])
        return posted

    with patch.object(dist, "batch_isend_irecv", watched):
        answer.exchange(strip, rank, ranks)
    dropped = [each for each in requests if not each.wait.called]
    for each in dropped:
        each.wait()
    dist.all_reduce(count := torch.tensor(len(dropped), device=strip.device))
    return not count


def observe(answer: ModuleType, device: torch.device) -> dict:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    # Each row holds its own number in the whole plate, but a halo that a neighbour should fill holds -1.
    numbered = heat.strip_of(torch.arange(ranks * heat.ROWS + 2.0, device=device), rank)[:, None].repeat(1, 4)
    rows = numbered.clone()
    rows[[0] * (rank > 0) + [-1] * (rank < ranks - 1)] = -1
    if not _waits(answer, rows, rank, ranks):
        return {"waits": False}

    strip = heat.strip_of(torch.from_numpy(heat.plate(ranks)).to(device), rank)
    for _ in range(heat.SWEEPS):
        heat.sweep(strip)
        answer.exchange(strip, rank, ranks)
    return {
        "waits": True,
        "rows": rows[:, 0].tolist(),
        "wanted": numbered[:, 0].tolist(),
        "difference": error(strip.cpu(), torch.from_numpy(heat.strip_of(heat.in_one_process(ranks), rank))),
    }


def judge(seen: list[dict]) -> None:
    assert seen[0]["waits"], "Call wait() on every request. Until then, a row has been neither sent nor received."
    ends = [(each["rows"][at], each["wanted"][at]) for each, at in ((seen[0], 0), (seen[-1], -1))]
    assert all(found == wanted for found, wanted in ends), "The plate's border changed. Its ends are not joined."
    for rank, each in enumerate(seen):
        assert each["rows"][1:-1] == each["wanted"][1:-1], "A rank's own rows changed. Receive into the halos."
        assert -1 not in each["rows"], "A halo was not filled. Send your own outermost rows, and not your halos."
        assert each["rows"] == each["wanted"], f"Rank {rank} has rows {each['rows']}. Is each row sent the right way?"
    assert is_right(seen, "difference"), "The plate differs from one process's. Do you send whole rows?"
