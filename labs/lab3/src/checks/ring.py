"""Try each half of the ring by itself, and count what it sends."""

from types import ModuleType
from unittest.mock import patch

import torch
import torch.distributed as dist

from .common import error, is_right


def observe(answer: ModuleType, device: torch.device) -> dict:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    # The same on every rank, so that each can work out the right answer alone.
    everyones = torch.randn(ranks, ranks, 250, generator=torch.Generator().manual_seed(0)).to(device)
    summed, gathered, both = (everyones[rank].clone() for _ in range(3))
    answer.reduce_scatter(summed.unbind(), rank)
    answer.all_gather(gathered.unbind(), rank)
    with patch.object(answer, "pass_on", wraps=answer.pass_on) as spy:
        answer.all_reduce(both.view(-1))
    total = everyones.sum(0)
    return {
        "scattered": error(summed[rank], total[rank]),
        "any_chunk": min(map(error, summed, total)),
        "is_unchanged": summed.equal(everyones[rank]),
        "gathered": error(gathered, everyones.diagonal().T),
        "difference": error(both, total),
        "sent": sum(call.args[0].numel() for call in spy.call_args_list) / both.numel(),
    }


def judge(seen: list[dict]) -> None:
    assert not seen[0]["is_unchanged"], "reduce_scatter changed no chunk. Change them in place, as add_ does."
    assert is_right(seen, "any_chunk"), "No chunk holds a whole sum. Add what arrives, and pass that same chunk on."
    assert is_right(seen, "scattered"), "A sum is finished, but not in chunks[rank]. Which chunk should you send first?"
    assert is_right(seen, "gathered"), "all_gather is wrong. Keep what arrives, one place before the chunk you sent."
    sent, least = max(each["sent"] for each in seen), 2 * (len(seen) - 1) / len(seen)
    assert abs(sent - least) < 1e-6, (
        f"A rank sent {sent:g} times the message. Use pass_on, once in each of n - 1 steps."
    )
