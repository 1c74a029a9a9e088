"""Exercise: an all-reduce in which as little as possible leaves each node."""

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import ProcessGroup


# BEGIN SNIPPET both
def group_lists(nodes: int, per_node: int) -> tuple[list[list[int]], list[list[int]]]:
    """Return the global ranks of each node, and the global ranks of each rail."""
    ### BEGIN SOLUTION: return both lists of lists
    world = nodes * per_node
    by_node = [list(range(first, first + per_node)) for first in range(0, world, per_node)]
    by_rail = [list(range(local, world, per_node)) for local in range(per_node)]
    return by_node, by_rail
    ### END SOLUTION


def all_reduce(message: Tensor, my_node: ProcessGroup, my_rail: ProcessGroup) -> None:
    """Sum in place. The message's length is a multiple of my_node.size()."""
    ### BEGIN SOLUTION: sum inside the node, then along the rail, and share the result
    pieces = list(message.chunk(my_node.size()))
    mine = torch.empty_like(pieces[0])
    dist.reduce_scatter(mine, pieces, group=my_node)
    dist.all_reduce(mine, group=my_rail)
    dist.all_gather(pieces, mine, group=my_node)
    ### END SOLUTION
    # END SNIPPET
