"""A small training job of the GPT on real text, with all the state that such a job has."""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from . import gpt, text
from .job import TINY, real_text

STEPS, SAVE_AFTER, LOSE_AFTER = 8, 4, 6


class Training:
    def __init__(self, device: torch.device) -> None:
        self.model = gpt.build(TINY, device)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 0.01)
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, STEPS)
        self.sampler = torch.Generator().manual_seed(dist.get_rank())  # picks the batches
        self.steps_done = 0
        self._parallel = DistributedDataParallel(self.model)
        self._tokens, self._device = real_text(TINY), device

    def step(self) -> None:
        seed = torch.randint(2**31, (), generator=self.sampler).item()
        batch = text.batch(self._tokens, 4, TINY.context, self._device, seed)
        self.optimizer.zero_grad()
        self._parallel(*batch).backward()
        self.optimizer.step()
        self.schedule.step()
        self.steps_done += 1
