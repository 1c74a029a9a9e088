"""Exercise: an all-reduce made only of sends and receives."""

import torch
import torch.distributed as dist
from torch import Tensor


def pass_on(chunk: Tensor) -> Tensor:
    """Send a chunk to the next rank, and return the one that the previous rank sent."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    received = torch.empty_like(chunk)
    send = dist.P2POp(dist.isend, chunk, (rank + 1) % ranks)
    receive = dist.P2POp(dist.irecv, received, (rank - 1) % ranks)
    # Posted together: if every rank had to finish its send first, all would wait.
    for request in dist.batch_isend_irecv([send, receive]):
        request.wait()
    return received


# BEGIN SNIPPET halves
def reduce_scatter(chunks: tuple[Tensor, ...], rank: int) -> None:
    """Leave in chunks[rank] the sum of that chunk over all ranks."""
    ### BEGIN SOLUTION: pass partial sums round the ring
    ranks = len(chunks)
    for step in range(1, ranks):
        partial_sum = pass_on(chunks[(rank - step) % ranks])
        chunks[(rank - step - 1) % ranks].add_(partial_sum)
    ### END SOLUTION


def all_gather(chunks: tuple[Tensor, ...], rank: int) -> None:
    """Each rank brings chunks[rank]. Leave all those chunks on every rank."""
    ### BEGIN SOLUTION: pass the finished chunks round the ring
    finished = chunks[rank]
    for step in range(1, len(chunks)):
        finished = pass_on(finished)
        chunks[(rank - step) % len(chunks)].copy_(finished)
    ### END SOLUTION


def all_reduce(message: Tensor) -> None:
    chunks = message.chunk(dist.get_world_size())  # views of the message
    reduce_scatter(chunks, dist.get_rank())
    all_gather(chunks, dist.get_rank())
    # END SNIPPET
