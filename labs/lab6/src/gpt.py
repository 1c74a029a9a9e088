"""A GPT, by default of GPT-2's smallest shape. It needs only PyTorch, so any lab can link to this file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

# From queries, keys and values, each of shape (batch, heads, length, head width), to a result of the queries' shape.
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]
CAUSAL_ATTENTION: Attention = partial(functional.scaled_dot_product_attention, is_causal=True)


@dataclass(frozen=True)
class Config:
    vocabulary: int = 50304
    context: int = 1024
    layers: int = 12
    heads: int = 12
    width: int = 768


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads, width = config.heads, config.width
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor, attention: Attention = CAUSAL_ATTENTION) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).chunk(3, dim=-1)
        heads = [each.unflatten(-1, (self.heads, -1)).transpose(1, 2) for each in qkv]
        x = x + self.out(attention(*heads).transpose(1, 2).flatten(2))
        hidden = self.up(self.mlp_norm(x))
        return x + self.down(functional.gelu(hidden, approximate="tanh"))


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, -2).float(), targets.flatten())


class GPT(nn.Module):
    """Call it with inputs and targets, each of shape (batch, length), for the loss.

    Assign to `attention` or `loss` to replace that part.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.attention, self.loss = config, CAUSAL_ATTENTION, cross_entropy
        self.tokens = nn.Embedding(config.vocabulary, config.width)
        self.positions = nn.Embedding(config.context, config.width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)
        for name, module in self.named_modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                # Layers that add to the residual stream start smaller, so that depth does not make it grow.
                shrink = (2 * config.layers) ** -0.5 if name.endswith(("out", "down")) else 1
                nn.init.normal_(module.weight, std=0.02 * shrink)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    def embed(self, inputs: Tensor) -> Tensor:
        return self.tokens(inputs) + self.positions.weight[: inputs.shape[1]]

    def hidden(self, inputs: Tensor) -> Tensor:
        x = self.embed(inputs)
        for block in self.blocks:
            x = block(x, self.attention)
        return x

    def head(self, x: Tensor) -> Tensor:
        """Score every token of the vocabulary, with the same matrix that embeds them."""
        return functional.linear(self.norm(x), self.tokens.weight)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return self.loss(self.head(self.hidden(inputs)), targets)


def build(config: Config, device: str, seed: int = 0) -> GPT:
    """Make a model whose weights depend only on the seed and the kind of device."""
    torch.manual_seed(seed)
    with torch.device(device):
        return GPT(config)
