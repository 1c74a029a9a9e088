"""Exercise: a halo exchange with torch.distributed, which uses NCCL on GPUs."""

import torch.distributed as dist
from torch import Tensor


def exchange(strip: Tensor, rank: int, ranks: int) -> None:
    """Fill the halos, strip[0] and strip[-1], from the neighbours' nearest own rows."""
    ### BEGIN SOLUTION: post all sends and receives together, and wait for them
    operations = []
    for neighbour, edge, halo in ((rank - 1, 1, 0), (rank + 1, -2, -1)):
        if 0 <= neighbour < ranks:
            operations.append(dist.P2POp(dist.isend, strip[edge], neighbour))
            operations.append(dist.P2POp(dist.irecv, strip[halo], neighbour))
    for request in dist.batch_isend_irecv(operations):
        request.wait()
    ### END SOLUTION
