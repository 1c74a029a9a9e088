"""A model in the style of Llama. It takes one flat list of tokens, and leaves attention's memory to its caller."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

# cuDNN makes a plan for each new shape, and a server meets new shapes all the time.
torch.backends.cuda.enable_cudnn_sdp(False)

# From a layer's number and its new queries, keys and values, to a result of the queries' shape.
# Queries are (tokens, heads, head width). Keys and values are (tokens, kv heads, head width).
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Config:
    """By default, the shape of Llama 3.2 1B."""

    vocabulary: int = 128256
    width: int = 2048
    hidden: int = 8192
    layers: int = 16
    heads: int = 32
    kv_heads: int = 8
    theta: float = 500000.0

    @property
    def head_width(self) -> int:
        return self.width // self.heads


TINY = Config(vocabulary=512, width=64, hidden=128, layers=2, heads=4, kv_heads=2)


def causal(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Attend within one text. The queries are those of its last tokens, and the keys and values those of all."""
    new, every = len(queries), len(keys)
    visible = None
    if 1 < new < every:
        visible = torch.ones(new, every, dtype=torch.bool, device=keys.device).tril(every - new)
        # With a mask, PyTorch's fast kernel needs a kv head for each head.
        group = queries.shape[1] // keys.shape[1]
        keys = keys.repeat_interleave(group, dim=1)
        values = values.repeat_interleave(group, dim=1)
    by_heads = (each.transpose(0, 1)[None] for each in (queries, keys, values))
    result = functional.scaled_dot_product_attention(*by_heads, visible, is_causal=new == every, enable_gqa=True)
    return result[0].transpose(0, 1)


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Mix each number of a head with the one half a head away. `sin` has a sign for each half."""
    halves = x.unflatten(-1, (2, -1))
    return torch.addcmul(halves * cos, halves.flip(-2), sin).flatten(-2)


class Layer(nn.Module):
    def __init__(self, config: Config, number: int) -> None:
        super().__init__()
        self.config = config
        self.number = number
        self.attention_norm = nn.RMSNorm(config.width, eps=1e-5)
        self.qkv = nn.Linear(config.width, (config.heads + 2 * config.kv_heads) * config.head_width, bias=False)
        self.out = nn.Linear(config.width, config.width, bias=False)
        self.mlp_norm = nn.RMSNorm(config.width, eps=1e-5)
        self.gate_up = nn.Linear(config.width, 2 * config.hidden, bias=False)
        self.down = nn.Linear(config.hidden, config.width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, attend: Attend) -> Tensor:
        heads = self.qkv(self.attention_norm(x)).unflatten(1, (-1, self.config.head_width))
        to_rotate, values = heads.split([self.config.heads + self.config.kv_heads, self.config.kv_heads], dim=1)
        queries, keys = _rotated(to_rotate, cos, sin).split([self.config.heads, self.config.kv_heads], dim=1)
        mixed = attend(self.number, queries, keys, values)
        x = x + self.out(mixed.flatten(1))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, dim=1)
        return x + self.down(functional.silu(gate) * up)


class Llama(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocabulary, config.width)
        self.layers = nn.ModuleList(Layer(config, number) for number in range(config.layers))
        self.norm = nn.RMSNorm(config.width, eps=1e-5)
        self.head = nn.Linear(config.width, config.vocabulary, bias=False)
        self.head.weight = self.embedding.weight

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    @property
    def dtype(self) -> torch.dtype:
        return self.embedding.weight.dtype

    def angles(self, positions: Tensor) -> Tensor:
        """How far each pair of numbers in a query or a key is rotated, at these positions."""
        steps = torch.arange(0, self.config.head_width, 2, device=positions.device) / self.config.head_width
        return positions[:, None, None] * torch.exp(-steps * math.log(self.config.theta))

    def forward(self, tokens: Tensor, positions: Tensor, attend: Attend, rows: Tensor | slice = slice(None)) -> Tensor:
        """Return the logits of what follows each token, or only those of these `rows`."""
        x = self.embedding(tokens)
        angles = self.angles(positions)
        signed_angles = torch.stack([-angles, angles], dim=-2)
        cos = signed_angles.cos().to(x.dtype)
        sin = signed_angles.sin().to(x.dtype)
        for layer in self.layers:
            x = layer(x, cos, sin, attend)
        return self.head(self.norm(x[rows]))

    def logits_of(self, text: list[int], rows: slice = slice(None)) -> Tensor:
        """Read a whole text with no cache. This is what every faster way must agree with."""
        tokens = torch.tensor(text, device=self.device)
        return self(tokens, torch.arange(len(text), device=self.device), lambda _, *qkv: causal(*qkv), rows)
