"""A training loop that runs, and whose loss falls. It is wrong."""

import numpy as np
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from . import gpt, text


def train(model: gpt.GPT, optimizer: Optimizer, tokens: np.ndarray, steps: int) -> None:
    device, length = model.norm.weight.device, model.config.context
    parallel = DistributedDataParallel(model)
    for step in range(steps):
        inputs, targets = text.batch(tokens, 4, length, device, seed=step)
        optimizer.zero_grad()
        logits = parallel.module.head(parallel.module.hidden(inputs))
        loss = gpt.cross_entropy(logits, targets)
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0:
            print(f"step {step}: loss {loss.item():.3f}")
