"""A trainer for the challenge."""

import numpy as np
import torch
from torch import Tensor, nn

# A batch is split into this many parts, whose gradients add up.
PARTS = 1


class Trainer:
    def __init__(self, model: nn.Module, tokens: np.ndarray) -> None:
        self.model, self.tokens = model, tokens
        self.device = model.tokens.weight.device.type
        self.forward = torch.compile(model, disable=self.device == "cpu")
        self.optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=0.1, fused=True)

    def load(self, starts: np.ndarray) -> Tensor:
        window = self.model.config.context + 1
        rows = np.stack([self.tokens[start : start + window] for start in starts])
        batch = torch.from_numpy(rows.astype(np.int64))
        if self.device == "cuda":
            batch = batch.pin_memory()
        return batch.to(self.device, non_blocking=True)

    def step(self, starts: np.ndarray, learning_rate: float) -> None:
        """Learn from the windows of the text that begin at `starts`."""
        batch = self.load(starts)
        for part in batch.chunk(PARTS):
            with torch.autocast(self.device, torch.bfloat16):
                mean = self.forward(part[:, :-1], part[:, 1:])
            (mean * len(part) / len(batch)).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()
