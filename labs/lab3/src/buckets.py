"""Exercise: what DistributedDataParallel does inside."""

import torch
import torch.distributed as dist
from torch import Tensor, nn


def plan(parameters: list[Tensor], cap: int) -> list[list[Tensor]]:
    """Group the parameters, last first, into buckets of at most `cap` bytes."""
    ### BEGIN SOLUTION: return a list of buckets, each a list of parameters
    buckets, room = [], 0
    for parameter in reversed(parameters):
        if parameter.nbytes > room:
            buckets.append([])
            room = cap
        buckets[-1].append(parameter)
        room -= parameter.nbytes
    return buckets
    ### END SOLUTION


class Averager:
    """Averages the gradients over the ranks. Call finish() after each backward()."""

    def __init__(self, model: nn.Module, cap: int) -> None:
        self.buckets = plan(list(model.parameters()), cap)
        self.bucket_of = {each: bucket for bucket in self.buckets for each in bucket}
        self.ready = set()  # the parameters whose gradients are ready
        self.in_flight = []  # whatever finish() needs to know of each all-reduce
        for parameter in model.parameters():
            dist.broadcast(parameter.detach(), 0)  # all start from rank 0's weights
            parameter.register_post_accumulate_grad_hook(self.on_gradient)

    def on_gradient(self, parameter: Tensor) -> None:
        """Autograd calls this as soon as parameter.grad is ready."""
        ### BEGIN SOLUTION: if that completes a bucket, start its all-reduce
        self.ready.add(parameter)
        bucket = self.bucket_of[parameter]
        if self.ready.issuperset(bucket):
            flat = torch.cat([each.grad.flatten() for each in bucket])
            work = dist.all_reduce(flat, async_op=True)
            self.in_flight.append((bucket, flat, work))
        ### END SOLUTION

    def finish(self) -> None:
        ### BEGIN SOLUTION: wait, put the means in each .grad, and get ready for the next step
        for bucket, flat, work in self.in_flight:
            work.wait()
            flat /= dist.get_world_size()
            pieces = flat.split([each.numel() for each in bucket])
            for parameter, piece in zip(bucket, pieces, strict=True):
                parameter.grad.copy_(piece.view_as(parameter))
        self.ready.clear()
        self.in_flight.clear()
        ### END SOLUTION
