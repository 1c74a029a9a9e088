"""Generate text from the GPT, one token at a time."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import baseline, gpt


class Cache(NamedTuple):
    """One block's keys and values, each of shape (batch, heads, context, head width)."""

    keys: Tensor
    values: Tensor


class Decoder:
    def __init__(self, model: gpt.GPT, batch: int, cached_attention: Callable) -> None:
        self.model, self.attention, config = model, cached_attention, model.config
        shape = (2, batch, config.heads, config.context, config.width // config.heads)
        self.caches = [Cache(*model.tokens.weight.new_zeros(shape)) for _ in model.blocks]

    @torch.no_grad()
    def __call__(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Read some new tokens, and score the token that follows them."""
        x = self.model.tokens(tokens) + self.model.positions(positions)
        for block, cache in zip(self.model.blocks, self.caches, strict=True):
            x = block(x, partial(self.attention, cache=cache, positions=positions))
        return self.model.head(x[:, -1])


@torch.no_grad()
def without_cache(model: gpt.GPT, tokens: Tensor) -> Tensor:
    return model.head(model.hidden(tokens)[:, -1])


def briefly_trained(config: gpt.Config, tokens: np.ndarray, device: str, steps: int) -> gpt.GPT:
    """Return a model for inference, with its weights in BF16."""
    model, generator = gpt.build(config, device), np.random.default_rng(0)
    trainer = baseline.Trainer(model, tokens)
    # Compiling would take longer than so few steps do.
    trainer.forward = model
    for step in range(steps):
        trainer.step(generator.integers(len(tokens) - config.context, size=8), 1e-3 * min(1, (step + 1) / 30))
    return model.bfloat16().requires_grad_(False)
