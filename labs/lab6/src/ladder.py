"""Measure a training step again after each change to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from labkit import plots

from . import gpt, measure, text


def plain_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    length, width = queries.shape[-2:]
    future = torch.ones(length, length, dtype=torch.bool, device=keys.device).triu(1)
    scores = (queries * width**-0.5) @ keys.mT
    return scores.masked_fill(future, -math.inf).softmax(-1) @ values


def plain_step(model: gpt.GPT, optimizer: torch.optim.Optimizer, inputs: Tensor, targets: Tensor) -> float:
    error = model(inputs, targets)
    error.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
    optimizer.step()
    model.zero_grad()
    return error.item()


def counted_flops(config: gpt.Config) -> float:
    """Have PyTorch count a training step's FLOPs for each token, on tensors that hold no data."""
    model = gpt.build(config, "meta")
    model.attention = plain_attention
    tokens = torch.zeros(1, config.context, dtype=torch.int64, device="meta")
    with FlopCounterMode(display=False) as counter:
        model(tokens, tokens).backward()
    return counter.get_total_flops() / config.context


@dataclass
class Recipe:
    """The parts of a training loop that the lesson replaces."""

    step: Callable = plain_step
    attention: gpt.Attention = plain_attention
    resize: Callable[[gpt.GPT], object] = lambda model: None
    optimizer: Callable = lambda model: torch.optim.AdamW(model.parameters(), lr=3e-4)
    loss: Callable = gpt.cross_entropy
    wrap: Callable = lambda model: model


class Ladder:
    """Keeps each version's figures, in the order of measurement. One that could not be measured has NaN."""

    def __init__(self, config: gpt.Config, tokens: np.ndarray, device: str) -> None:
        self.config, self.tokens, self.device = config, tokens, device
        self.flops, self.peak = counted_flops(config), measure.peak_rate(device)
        self.rates: dict[str, float] = {}
        self.kinds: dict[str, dict[str, float]] = {}

    def mfu(self, name: str) -> float:
        return 100 * self.rates[name] * self.flops / self.peak

    def measure(self, name: str, recipe: Recipe, batch: int, changed: str = "") -> None:
        """`changed` names the part of the recipe that an exercise replaces. Until it has, nothing is measured."""
        self.rates[name] = math.nan
        if changed and getattr(recipe, changed) == getattr(Recipe(), changed):
            print("Not measured: the check above has not passed yet. You can go on without it.")
            return
        model = gpt.build(self.config, self.device)
        model.attention, model.loss = recipe.attention, recipe.loss
        recipe.resize(model)
        optimizer, wrapped = recipe.optimizer(model), recipe.wrap(model)
        inputs, targets = text.batch(self.tokens, batch, self.config.context, self.device)

        def step() -> None:
            recipe.step(wrapped, optimizer, inputs, targets)

        try:
            ms = measure.median_ms(step, self.device)
        except torch.OutOfMemoryError:
            print(f"A batch of {batch} does not fit in memory. Solve the exercises above, or use a smaller one.")
            return
        self.rates[name] = inputs.numel() / ms * 1e3
        print(f"{name}: {ms:.1f} ms a step, {self.rates[name]:,.0f} tokens/s, MFU {self.mfu(name):.1f}%")
        trace = measure.profile(step, self.device)
        self.kinds[name] = {kind: 1e3 * ms / inputs.numel() for kind, ms in measure.ms_by_kind(trace).items()}
        measure.show_costliest(trace, name)

    def show(self) -> None:
        plots.stacked_bars(self.kinds, "Where the time of one token goes", "µs")
