"""Exercises: weights in 8 bits, and a kernel that multiplies one token with them."""
# ruff: noqa: ANN001, ANN201 (Triton reads the annotations of its functions)

import copy

import torch
import triton
import triton.language as tl
from torch import Tensor, nn


def quantize(weight: Tensor) -> tuple[Tensor, Tensor]:
    ### BEGIN SOLUTION: return the weights as int8, and each row's scale as float32
    wide = weight.float()
    steps = wide.abs().amax(dim=1).clamp(min=1e-12) / 127
    return (wide / steps[:, None]).round().to(torch.int8), steps
    ### END SOLUTION


@triton.jit
def matvec(w_ptr, scale_ptr, x_ptr, y_ptr, rows, cols, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    ### BEGIN SOLUTION: store this program's HEIGHT numbers of y
    row = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT)
    sums = tl.zeros([HEIGHT, WIDTH], tl.float32)
    for first in range(0, cols, WIDTH):
        col = first + tl.arange(0, WIDTH)[None, :]
        inside = (row[:, None] < rows) & (col < cols)
        w = tl.load(w_ptr + row[:, None] * cols + col, mask=inside, other=0)
        vector = tl.load(x_ptr + col, mask=col < cols, other=0.0)
        sums += w.to(tl.float32) * vector.to(tl.float32)
    scale = tl.load(scale_ptr + row, mask=row < rows, other=0.0)
    tl.store(y_ptr + row, tl.sum(sums, axis=1) * scale, mask=row < rows)
    ### END SOLUTION


class Int8Linear(nn.Module):
    """One token on a GPU goes to the kernel. Anything else uses the same rounded weights, slowly."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.values, self.scales = quantize(linear.weight)

    def forward(self, x: Tensor) -> Tensor:
        if len(x) > 1 or not x.is_cuda:
            return nn.functional.linear(x, (self.values * self.scales[:, None]).to(x.dtype))
        rows, cols = self.values.shape
        y = x.new_empty(1, rows)
        # The best tile of a sweep on an H100.
        matvec[(rows,)](self.values, self.scales, x.contiguous(), y, rows, cols, HEIGHT=1, WIDTH=1024, num_warps=2)
        return y


def quantized(model: nn.Module) -> nn.Module:
    model = copy.deepcopy(model)
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child))
    return model
