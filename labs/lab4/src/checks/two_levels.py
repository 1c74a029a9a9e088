"""Sum the GPT's gradient in two levels, and see how much of it goes along the rail."""

import os
from types import ModuleType

import torch
import torch.distributed as dist

from .. import gpt
from ..job import TINY, random_batch
from ..traffic import Traffic
from .common import error, gradient, is_right

EXAMPLE = [[0, 1, 2], [3, 4, 5]], [[0, 3], [1, 4], [2, 5]]


def observe(answer: ModuleType, device: torch.device) -> dict:
    per_node, world = int(os.environ["LOCAL_WORLD_SIZE"]), dist.get_world_size()
    seen = {"example": [sorted(map(sorted, lists)) for lists in answer.group_lists(2, 3)], "per_node": per_node}
    if seen["example"] != list(EXAMPLE):
        return seen
    # Every rank must help to make every group, even those that it is not in.
    both = [list(map(list, lists)) for lists in answer.group_lists(world // per_node, per_node)]
    my_node, my_rail = (dist.new_subgroups_by_enumeration(lists)[0] for lists in both)

    model = gpt.build(TINY, device)
    model(*random_batch(TINY, 2, device, seed=dist.get_rank())).backward()
    message, expected = gradient(model), gradient(model)
    dist.all_reduce(expected)
    with Traffic() as traffic:
        answer.all_reduce(message, my_node, my_rail)
    outside = [call.size for call in traffic.calls if call.group != my_node.group_name]
    seen["uses_everyone"] = any(call.group == dist.group.WORLD.group_name for call in traffic.calls)
    return seen | {"difference": error(message, expected), "share": sum(outside) / len(message)}


def judge(seen: list[dict]) -> None:
    found, (nodes, rails), most = seen[0]["example"], EXAMPLE, 1.001 / seen[0]["per_node"]
    assert found != [rails, nodes], "Return the nodes first, and then the rails."
    assert found == [nodes, rails], (
        f"For 2 nodes of 3 ranks, group_lists gives {found}. Use global ranks, node by node."
    )
    assert seen[0]["share"], "Nothing crossed the network, so each node has only its own sum."
    assert not seen[0]["uses_everyone"], "A collective went to all the ranks. Give each one its group."
    assert is_right(seen, "difference"), "The sum is wrong. Does every rank end with all the pieces, in `message`?"
    assert all(each["share"] < most for each in seen), "The sum is right, but a rank sends more than its own piece."
