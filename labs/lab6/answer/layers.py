"""The layers of our answer, each with its backward pass written out. They are in the solutions edition only."""

### BEGIN SOLUTION NO PROMPT
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton import cdiv, next_power_of_2

from . import kernels
from .operands import E4M3, E5M2, DelayedScales, Format, Operand, cast, in_both_layouts, product

# Rows and warps; the backward kernel's programs also take this many turns.
NORM_TILE = (8, 8)
NORM_BACKWARD_TILE = (1, 2, 32)
LOSS_TILE = (8192, 8)
# The logits of this many tokens exist at a time.
HEAD_ROWS = 16384


@dataclass(frozen=True)
class Precision:
    """`dtype` is that of activations. With `scales`, the operands of products are FP8."""

    dtype: torch.dtype
    scales: DelayedScales | None

    def format(self, fp8: torch.dtype, first_guess: float) -> Format:
        return self.scales.new(fp8, first_guess) if self.scales else Format(self.dtype)


class Linear:
    def __init__(self, module: nn.Linear, precision: Precision) -> None:
        self.module, self.dtype = module, precision.dtype
        self.input_format, self.weight_format = precision.format(E4M3, 8), precision.format(E4M3, 0.2)
        self.gradient_format = precision.format(E5M2, 1e-3)

    def forward(self, x: Operand) -> Tensor:
        weight = cast([self.module.weight], self.weight_format)
        self.saved = x._replace(by_rows=None), weight
        return product(x, weight.t(), self.dtype, self.module.bias)

    def backward(self, *parts: Tensor, hidden: Tensor | None = None) -> Tensor:
        (x, weight), self.saved = self.saved, None
        gradient = cast(list(parts), self.gradient_format, hidden=hidden, bias=self.module.bias)
        self.module.weight.grad = product(gradient.t(), x, torch.float32)
        return product(gradient, weight, self.dtype)


class Norm:
    def __init__(self, module: nn.LayerNorm, output_format: Format) -> None:
        self.module, self.format = module, output_format

    def forward(self, stream: Tensor, branch: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the stream with the branch added, and that normalised."""
        (rows, columns), (height, warps) = stream.shape, NORM_TILE
        self.total = stream if branch is None else torch.empty_like(stream)
        normed = torch.empty_like(stream, dtype=self.format.dtype)
        tensors = (stream, branch, self.module.weight, self.module.bias, self.total, normed, self.format.scale)
        sizes = (rows, columns, height, next_power_of_2(columns))
        kernels.add_and_norm[(cdiv(rows, height),)](*tensors, *sizes, num_warps=warps)
        return self.total, normed

    def backward(self, upstream: Tensor, stream_gradient: Tensor | None) -> Tensor:
        (rows, columns), (height, warps, turns) = upstream.shape, NORM_BACKWARD_TILE
        programs, result = cdiv(rows, height * turns), torch.empty_like(upstream)
        sums = self.module.weight.new_zeros(2, columns)
        tensors = (upstream, stream_gradient, self.total, self.module.weight, result, sums)
        sizes = (rows, columns, turns, height, next_power_of_2(columns))
        kernels.norm_backward[(programs,)](*tensors, *sizes, num_warps=warps)
        self.module.weight.grad, self.module.bias.grad = sums
        self.total = None
        return result


class Attention:
    """PyTorch's fused attention, on matrices that have a row for each token."""

    def __init__(self, heads: int, length: int) -> None:
        self.heads, self.length = heads, length

    def forward(self, qkv: Tensor) -> Tensor:
        inputs = [self._by_heads(each).requires_grad_() for each in qkv.chunk(3, dim=1)]
        backends = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION]
        with torch.enable_grad(), sdpa_kernel(backends, set_priority=True):
            self.saved = nn.functional.scaled_dot_product_attention(*inputs, is_causal=True), inputs
        return self._by_tokens(self.saved[0].detach())

    def backward(self, upstream: Tensor) -> list[Tensor]:
        saved, self.saved = self.saved, None
        return [self._by_tokens(each) for each in torch.autograd.grad(*saved, self._by_heads(upstream))]

    def _by_heads(self, matrix: Tensor) -> Tensor:
        return matrix.unflatten(0, (-1, self.length)).unflatten(2, (self.heads, -1)).transpose(1, 2).detach()

    def _by_tokens(self, heads: Tensor) -> Tensor:
        return heads.transpose(1, 2).flatten(2).flatten(0, 1)


class Block:
    """Its last branch is not yet added to the stream. The next norm does that, which saves a pass over memory."""

    def __init__(self, module: nn.Module, length: int, precision: Precision) -> None:
        linears = (module.qkv, module.out, module.up, module.down)
        self.qkv, self.out, self.up, self.down = (Linear(each, precision) for each in linears)
        self.attention_norm = Norm(module.attention_norm, self.qkv.input_format)
        self.mlp_norm = Norm(module.mlp_norm, self.up.input_format)
        self.attention = Attention(module.heads, length)

    def forward(self, stream: Tensor, branch: Tensor | None) -> tuple[Tensor, Tensor]:
        stream, normed = self.attention_norm.forward(stream, branch)
        attended = self.attention.forward(self.qkv.forward(in_both_layouts(normed, self.qkv.input_format.scale)))
        stream, normed = self.mlp_norm.forward(stream, self.out.forward(cast([attended], self.out.input_format)))
        self.hidden = self.up.forward(in_both_layouts(normed, self.up.input_format.scale))
        return stream, self.down.forward(cast([self.hidden], self.down.input_format, gelu=True))

    def backward(self, gradient: Tensor) -> Tensor:
        hidden, self.hidden = self.hidden, None
        gradient = self.mlp_norm.backward(self.up.backward(self.down.backward(gradient), hidden=hidden), gradient)
        parts = self.attention.backward(self.out.backward(gradient))
        return self.attention_norm.backward(self.qkv.backward(*parts), gradient)


class Head:
    """The last norm, the logits and the loss. It goes forward and straight back, some rows at a time."""

    def __init__(self, model: nn.Module, precision: Precision) -> None:
        self.weight, self.dtype = model.tokens.weight, precision.dtype
        self.norm, self.weight_format = Norm(model.norm, precision.format(E4M3, 8)), precision.format(E4M3, 0.2)

    def backward(self, stream: Tensor, branch: Tensor, targets: Tensor) -> Tensor:
        _, normed = self.norm.forward(stream, branch)
        weight, gradients = cast([self.weight], self.weight_format), []
        for rows, wanted in zip(normed.split(HEAD_ROWS), targets.split(HEAD_ROWS), strict=True):
            x = in_both_layouts(rows, self.norm.format.scale)
            slopes = self._loss_gradient(product(x, weight.t(), self.dtype), wanted, len(targets))
            gradients.append(product(slopes, weight, self.dtype))
            share = product(slopes.t(), x, torch.float32)
            self.weight.grad = share if self.weight.grad is None else self.weight.grad.add_(share)
        return self.norm.backward(torch.cat(gradients), None)

    def _loss_gradient(self, logits: Tensor, targets: Tensor, count: int) -> Operand:
        slopes, factor, scale = logits, 1 / count, None
        if self.weight_format.scale is not None:
            # Softmax less one-hot lies between -1 and 1, so this scale is known beforehand.
            slopes, factor = torch.empty_like(logits, dtype=E5M2), 2.0**15
            scale = self.weight.new_full((1,), 1 / (factor * count))
        width, warps = LOSS_TILE
        kernels.loss_gradient[(len(logits),)](logits, targets, slopes, factor, logits.shape[1], width, num_warps=warps)
        return in_both_layouts(slopes, scale)


### END SOLUTION
