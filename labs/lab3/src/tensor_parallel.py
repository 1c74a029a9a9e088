"""Exercise: linear layers whose weights are split among the ranks."""

import torch.distributed as dist
from torch import Tensor, nn
from torch.autograd import Function
from torch.autograd.function import FunctionCtx
from torch.nn import functional


# BEGIN SNIPPET exchanges
def summed(x: Tensor) -> Tensor:
    total = x.contiguous().clone()  # all_reduce works in place, and x is not ours
    dist.all_reduce(total)
    return total


class Fork(Function):
    """All ranks hold the same x, and each goes on to use it in its own way."""

    ### BEGIN SOLUTION: write forward(context, x) and backward(context, gradient), as static methods
    @staticmethod
    def forward(context: FunctionCtx, x: Tensor) -> Tensor:
        return x

    @staticmethod
    def backward(context: FunctionCtx, gradient: Tensor) -> Tensor:
        return summed(gradient)

    ### END SOLUTION


class Join(Function):
    """Each rank holds one term of a sum, and all go on with the whole sum."""

    ### BEGIN SOLUTION: write forward and backward
    @staticmethod
    def forward(context: FunctionCtx, term: Tensor) -> Tensor:
        return summed(term)

    @staticmethod
    def backward(context: FunctionCtx, gradient: Tensor) -> Tensor:
        return gradient

    ### END SOLUTION
    # END SNIPPET


# BEGIN SNIPPET layers
def my_part(whole: Tensor, dim: int) -> nn.Parameter:
    """Cut a tensor along `dim` into a part for each rank, and return a copy of mine."""
    parts = whole.detach().chunk(dist.get_world_size(), dim)
    return nn.Parameter(parts[dist.get_rank()].clone())


class ColumnParallel(nn.Module):
    """Takes the whole input, and returns this rank's part of the outputs."""

    def __init__(self, whole: nn.Linear) -> None:
        super().__init__()
        ### BEGIN SOLUTION: set self.weight and self.bias
        self.weight = my_part(whole.weight, 0)
        self.bias = my_part(whole.bias, 0)
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION: return this rank's outputs
        return functional.linear(Fork.apply(x), self.weight, self.bias)
        ### END SOLUTION


class RowParallel(nn.Module):
    """Takes this rank's part of the inputs, and returns the whole output."""

    def __init__(self, whole: nn.Linear) -> None:
        super().__init__()
        ### BEGIN SOLUTION: set self.weight and self.bias
        self.weight = my_part(whole.weight, 1)
        self.bias = whole.bias
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION: return the whole output
        return Join.apply(functional.linear(x, self.weight)) + self.bias
        ### END SOLUTION
        # END SNIPPET
