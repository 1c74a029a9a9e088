"""Ways to find a batch's gradients, which differ in the memory that they need."""

from collections.abc import Callable

import torch
from torch import Tensor

from . import gpt


def plain(model: gpt.GPT, inputs: Tensor, targets: Tensor) -> None:
    with torch.autocast(inputs.device.type, torch.bfloat16):
        loss = model(inputs, targets)
    loss.backward()


def lean(
    model: gpt.GPT,
    inputs: Tensor,
    targets: Tensor,
    recompute: Callable | None = None,
    chunked_loss: Callable | None = None,
) -> None:
    with torch.autocast(inputs.device.type, torch.bfloat16):
        x = model.embed(inputs)
        for block in model.blocks:
            x = recompute(block, x) if recompute else block(x)
        loss = None if chunked_loss else gpt.cross_entropy(model.head(x), targets)
    if chunked_loss:
        x, rows = x.flatten(0, 1), model.config.context
        _, gradient = chunked_loss(model, x.detach(), targets.flatten(), rows)
        x.backward(gradient)
    else:
        loss.backward()
