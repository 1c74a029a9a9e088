"""Exercise: the loop of suspect.py, fixed."""

import numpy as np
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from . import gpt, text


def train(model: gpt.GPT, optimizer: Optimizer, tokens: np.ndarray, steps: int) -> None:
    ### BEGIN SOLUTION: copy the suspect's loop here, and fix it
    device, length = model.norm.weight.device, model.config.context
    parallel = DistributedDataParallel(model)
    for step in range(steps):
        seed = step * dist.get_world_size() + dist.get_rank()
        inputs, targets = text.batch(tokens, 4, length, device, seed)
        optimizer.zero_grad()
        parallel(inputs, targets).backward()
        optimizer.step()
    ### END SOLUTION
