"""The parts of a pipeline: a stage of the GPT, and its links to its neighbours."""

import torch
import torch.distributed as dist
from torch import Tensor, nn

from . import gpt

# Such as [("F", 0), ("F", 1), ("B", 0), ("B", 1)]: forward and backward passes, with their micro-batches.
Order = list[tuple[str, int]]


class Stage(nn.Module):
    """This rank's blocks. The first stage takes tokens, and the last returns logits."""

    def __init__(self, model: gpt.GPT) -> None:
        super().__init__()
        rank, ranks, layers = dist.get_rank(), dist.get_world_size(), len(model.blocks)
        self.is_first, self.is_last = rank == 0, rank == ranks - 1
        self.model, self.layers = model, range(rank * layers // ranks, (rank + 1) * layers // ranks)

    def forward(self, x: Tensor) -> Tensor:
        x = self.model.embed(x) if self.is_first else x
        for layer in self.layers:
            x = self.model.blocks[layer](x)
        return self.model.head(x) if self.is_last else x


class Link:
    """Carries tensors of one shape in one `direction`, 1 or -1. A send does not wait, and a receive does."""

    def __init__(self, direction: int, shape: tuple[int, ...], device: torch.device) -> None:
        # A group of its own, since NCCL would queue a gradient behind an activation that nobody has asked for yet.
        self.group, self.shape, self.device, self.sends = dist.new_group(), shape, device, []
        self.source, self.destination = dist.get_rank() - direction, dist.get_rank() + direction
        # NCCL connects two ranks at their first message, and both wait for that.
        if self.source in range(dist.get_world_size()):
            self.receive()
        if self.destination in range(dist.get_world_size()):
            self.send(torch.zeros(shape, device=device))
        self.flush()

    def send(self, x: Tensor) -> None:
        assert self.destination in range(dist.get_world_size()), "This stage has no neighbour to send that to."
        self.sends.append(dist.isend(x.detach().contiguous(), self.destination, self.group))

    def receive(self) -> Tensor:
        assert self.source in range(dist.get_world_size()), "This stage has no neighbour to receive that from."
        x = torch.empty(self.shape, device=self.device)
        dist.recv(x, self.source, self.group)
        return x

    def flush(self) -> None:
        while self.sends:
            self.sends.pop().wait()


def all_forward_first(micro_batches: int) -> Order:
    return [(kind, micro_batch) for kind in "FB" for micro_batch in range(micro_batches)]
