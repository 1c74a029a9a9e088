"""Test one GPU with PyTorch alone: a matrix product, memory copies and training. Prints JSON, and fails if wrong."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch


class GpuTest:
    """`size` is a matrix's side. Each rate is taken over about `seconds`, and `phases` says when."""

    def __init__(self, device: str, size: int, seconds: float) -> None:
        self.device = torch.device(device)
        self.size = size
        self.seconds = seconds
        self.is_gpu = self.device.type == "cuda"
        is_old = self.is_gpu and torch.cuda.get_device_capability()[0] < 8
        self.dtype = torch.float16 if is_old else torch.bfloat16
        self.wrong: list[str] = []
        self.rates: dict[str, float] = {}
        self.phases: dict[str, tuple[float, float]] = {}

    def run(self) -> dict[str, Any]:
        torch.manual_seed(0)
        self.product()
        self.copy()
        self.training()
        return {"wrong": self.wrong, "rates": self.rates, "phases": self.phases}

    def product(self) -> None:
        # Sums of so few small integers are exact even in 16 bits, so one wrong element shows in its row's checksum.
        side = self.size // 2
        a, b = (torch.randint(-1, 2, (side, side)).double() for _ in range(2))
        b *= torch.rand(side, side) < 0.25
        weights = torch.randint(1, 8, (side,)).double()
        c = torch.matmul(a.to(self.device, self.dtype), b.to(self.device, self.dtype))
        if not torch.equal(c.cpu().double() @ weights, a @ (b @ weights)):
            self.wrong.append("a matrix product differs from the CPU's")

        a, b = (torch.randn(self.size, self.size, device=self.device, dtype=self.dtype) for _ in range(2))
        cold = torch.matmul(a, b)
        self.rates["tflops"] = 2 * self.size**3 / 1e12 * self._calls_a_second("product", lambda: torch.matmul(a, b))
        if not torch.equal(cold, torch.matmul(a, b)):
            self.wrong.append("a matrix product changed under load")

    def copy(self) -> None:
        # At full size 512 MB, which is far more than any GPU's cache.
        host = torch.randint(2**62, (self.size**2,), pin_memory=self.is_gpu)
        source, target = (torch.zeros_like(host, device=self.device) for _ in range(2))
        gigabytes = host.nbytes / 1e9
        uploads = self._calls_a_second("copy from the host", lambda: source.copy_(host, non_blocking=True))
        self.rates["from_host"] = gigabytes * uploads
        self.rates["copy"] = 2 * gigabytes * self._calls_a_second("copy in memory", lambda: target.copy_(source))
        if not torch.equal(target.cpu(), host):
            self.wrong.append("data changed on its way through memory")

    def training(self) -> None:
        width = self.size // 4
        linear = torch.nn.Linear
        model = torch.nn.Sequential(linear(width, width), torch.nn.GELU(), linear(width, width)).to(self.device)
        batch = torch.randn(self.size, width, device=self.device)
        optimiser = torch.optim.Adam(model.parameters(), lr=1 / width)

        def step() -> Any:
            loss = (model(batch) - batch).square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            return loss.detach()

        losses = [step() for _ in range(30)]
        if not losses[-1] < 0.8 * losses[0]:
            self.wrong.append(f"the loss of a small model went from {losses[0]:.3g} to {losses[-1]:.3g}")
        self.rates["steps"] = self._calls_a_second("training", step)

    def _calls_a_second(self, phase: str, work: Callable[[], object]) -> float:
        def finish(count: int) -> int:
            for _ in range(count):
                work()
            if self.is_gpu:
                torch.cuda.synchronize()
            return count

        finish(3)
        started = time.perf_counter()
        calls = finish(10)
        while time.perf_counter() - started < self.seconds:
            calls += finish(10)
        took = time.perf_counter() - started
        now = time.time()
        self.phases[phase] = (now - took, now)
        return calls / took


if __name__ == "__main__":
    outcome = GpuTest("cuda", size=8192, seconds=1.5).run()
    print(json.dumps(outcome))
    sys.exit(bool(outcome["wrong"]))
