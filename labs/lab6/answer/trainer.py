"""Our answer to the challenge. It is in the solutions edition only."""

### BEGIN SOLUTION NO PROMPT
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn

from .layers import Block, Head, Precision
from .operands import DelayedScales


class Trainer:
    """`fp8` names the parts whose products are in FP8. By default that is both, if the GPU has FP8."""

    def __init__(self, model: nn.Module, tokens: np.ndarray, fp8: Collection[str] | None = None) -> None:
        self.model, self.tokens, self.device = model, tokens, model.tokens.weight.device
        on_gpu = self.device.type == "cuda"
        if fp8 is None:
            fp8 = ("blocks", "head") if on_gpu and torch.cuda.get_device_capability() >= (8, 9) else ()
        # Triton's interpreter, which runs the kernels on a CPU, has no BF16 arithmetic.
        self.dtype = torch.bfloat16 if on_gpu else torch.float32
        self.scales = DelayedScales(12 * len(model.blocks) + 2, self.device)
        blocks, head = (Precision(self.dtype, self.scales if part in fp8 else None) for part in ("blocks", "head"))
        self.blocks = [Block(block, model.config.context, blocks) for block in model.blocks]
        self.head = Head(model, head)
        # A graph repeats its launches with the same arguments, so what changes between steps must be in tensors.
        self.learning_rate = torch.zeros((), device=self.device)
        self.batch = None
        self.graph = None
        options = {"betas": (0.9, 0.95), "weight_decay": 0.1, "fused": True, "capturable": on_gpu}
        self.optimizer = torch.optim.AdamW(model.parameters(), self.learning_rate, **options)

    @torch.no_grad()
    def find_gradients(self, inputs: Tensor, targets: Tensor) -> None:
        stream, branch = self.model.embed(inputs).to(self.dtype).flatten(0, 1), None
        for block in self.blocks:
            stream, branch = block.forward(stream, branch)
        gradient = self.head.backward(stream, branch, targets.flatten().contiguous())
        for block in reversed(self.blocks):
            gradient = block.backward(gradient)
        gradient = gradient.float()
        self.model.tokens.weight.grad.index_add_(0, inputs.flatten(), gradient)
        self.model.positions.weight.grad = gradient.unflatten(0, inputs.shape).sum(0)
        self.scales.update()

    def learn(self) -> None:
        self.find_gradients(self.batch[:, :-1], self.batch[:, 1:])
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def step(self, starts: np.ndarray, learning_rate: float) -> None:
        windows = self.tokens[starts[:, None] + np.arange(self.model.config.context + 1)]
        batch = torch.from_numpy(windows.astype(np.int64))
        self.learning_rate.fill_(learning_rate)
        if self.graph:
            self.batch.copy_(batch.pin_memory(), non_blocking=True)
            self.graph.replay()
            return
        # The first step compiles the kernels and makes the optimizer's state, which must not be recorded.
        self.batch = batch.to(self.device)
        self.learn()
        if self.batch.is_cuda:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.learn()


### END SOLUTION
