"""A transformer layer whose attention and linear products can be swapped, and a small language model made of it."""

from collections.abc import Callable, Iterator
from functools import cache
from pydoc_data.topics import topics

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import labkit


@cache
def _future(length: int, device: torch.device) -> Tensor:
    return torch.ones(length, length, dtype=torch.bool, device=device).triu(1)


def plain_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
    future = _future(scores.shape[-1], scores.device)
    return scores.masked_fill(future, float("-inf")).softmax(-1) @ values


def fused_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if queries.is_cuda else SDPBackend.FLASH_ATTENTION):
        return default_attention(queries, keys, values)


def default_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)


class Layer(nn.Module):
    def __init__(self, hidden: int, heads: int, attention: Callable, linear: Callable) -> None:
        super().__init__()
        self.heads, self.attention, self.linear = heads, attention, linear
        self.first_norm, self.second_norm = nn.LayerNorm(hidden), nn.LayerNorm(hidden)
        self.qkv, self.out, self.up, self.down = (
            nn.Parameter(torch.randn(outputs * hidden, inputs * hidden) * (3 * inputs * hidden) ** -0.5)
            for outputs, inputs in ((3, 1), (1, 1), (4, 1), (1, 4))
        )
        self.gelu = nn.GELU(approximate="tanh")

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.linear(self.first_norm(x), self.qkv).unflatten(-1, (3, self.heads, -1))
        mixed = self.attention(*(part.transpose(1, 2) for part in qkv.unbind(2)))
        x = x + self.linear(mixed.transpose(1, 2).flatten(2), self.out)
        return x + self.feed_forward(self.second_norm(x), self.up, self.down)

    def feed_forward(self, x: Tensor, up: Tensor, down: Tensor) -> Tensor:
        return self.linear(self.gelu(self.linear(x, up)), down)


class LanguageModel(nn.Module):
    """Predicts the next byte. Only its layers use FP8, and not its embedding or its output layer."""

    def __init__(self, hidden: int, length: int, seed: int = 0) -> None:
        super().__init__()
        torch.manual_seed(labkit.current_seed() + seed)
        self.embedding, self.positions = nn.Embedding(256, hidden), nn.Parameter(torch.randn(length, hidden))
        self.layers = nn.Sequential(
            *(Layer(hidden, hidden // 32, default_attention, functional.linear) for _ in range(2))
        )
        self.head = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, 256))

    def forward(self, text: Tensor) -> Tensor:
        return self.head(self.layers(self.embedding(text) + self.positions))


def train(model: LanguageModel, steps: int, batch: int, mixed: bool = False) -> Iterator[float]:
    """Train on the help pages that come with Python, in the same order every time. Yields each step's loss."""
    device, length = model.positions.device, len(model.positions)
    text = torch.frombuffer(bytearray("".join(topics.values()).encode()), dtype=torch.uint8).long()
    order = torch.Generator().manual_seed(labkit.current_seed())
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for starts in torch.randint(len(text) - length, (steps, batch, 1), generator=order):
        passages = text[starts + torch.arange(length + 1)].to(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
            loss = functional.cross_entropy(model(passages[:, :-1]).flatten(0, 1), passages[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()
