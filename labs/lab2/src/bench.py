"""Time, profile and check versions of one layer, all with the same weights and inputs."""

import re
import tempfile
from collections.abc import Callable

import torch

import labkit
from labkit import plots, traces

from .fp8 import error_percent, median_ms
from .transformer import Layer

# By the kernel's name on a GPU, and by the operator's on a CPU. The first match counts.
KINDS = {
    "attention kernels": r"^(?!triton).*(sdpa|flash|fmha|scaled_dot|cudnn)",
    "matrix products": r"^(?!triton).*(gemm|nvjet|cutlass|mm$|matmul|linear)",
    "everything else": r"",
}


class Bench:
    def __init__(self, device: str, batch: int, sequence: int, hidden: int, heads: int) -> None:
        self.device = device
        self.hidden = hidden
        self.heads = heads
        torch.manual_seed(labkit.current_seed() + 1)  # with the weights' seed, the input would repeat their values
        self.x = torch.randn(batch, sequence, hidden, device=device, dtype=torch.bfloat16, requires_grad=True)
        self.upstream = torch.randn_like(self.x)
        # Gives the backward pass's thread its CUDA context, without which cuBLAS prints a warning.
        (2 * self.x).sum().backward()
        self.ms: dict[str, float] = {}
        self.errors: dict[str, dict[str, float]] = {}
        self.kinds: dict[str, dict[str, float]] = {}
        self.steps: dict[str, Callable] = {}
        self._layers: dict[str, Layer] = {}
        self._expected: dict[str, torch.Tensor] = {}

    def compiled(self, layer: Layer) -> Callable:
        """On a CPU this only traces, and generates no kernels."""
        torch.compiler.reset()  # or PyTorch refuses the ninth version of the layer
        return torch.compile(layer, fullgraph=True, backend="inductor" if self.device == "cuda" else "aot_eager")

    def compare(self, name: str, attention: Callable, linear: Callable, wrap: Callable | None = None) -> Callable:
        """Check a version against the first one, and return the function that takes a step with it."""
        torch.manual_seed(labkit.current_seed())
        with torch.device(self.device):
            layer = Layer(self.hidden, self.heads, attention, linear).bfloat16()
        wrapped = wrap(layer) if wrap else layer

        def step(upstream: torch.Tensor = self.upstream) -> torch.Tensor:
            layer.zero_grad()
            self.x.grad = None
            y = wrapped(self.x)
            y.backward(upstream)
            return y.detach()

        self._layers[name] = layer
        self.steps[name] = step
        step()  # a delayed scale needs a step before it
        self.errors[name] = self._differences(name)
        return step

    def error_in_a_spike(self, name: str, growth: int) -> float:
        """Return the largest error in a step whose gradient is suddenly this many times as large."""
        return max(self._differences(name, growth).values())

    def _differences(self, name: str, growth: int = 1) -> dict[str, float]:
        output = self.steps[name](growth * self.upstream)
        # The residual path passes its input through unchanged, and would flatter the errors. Take it out.
        found = {
            "output": output.float() - self.x.detach(),
            "input gradient": self.x.grad.float() / growth - self.upstream,
        }
        found |= {f"{key} gradient": each.grad / growth for key, each in self._layers[name].named_parameters()}
        self._expected = self._expected or found
        return {key: error_percent(found[key], self._expected[key]) for key in found}

    def measure(
        self, name: str, attention: Callable, linear: Callable, wrap: Callable | None = None, draw: bool = True
    ) -> None:
        step = self.compare(name, attention, linear, wrap)
        self.ms[name] = median_ms(step, self.device, calls=10 if self.device == "cuda" else 1)

        work = self._profile(step).work
        self.kinds[name] = dict.fromkeys(KINDS, 0.0)
        for event in work:
            kind = next(kind for kind, pattern in KINDS.items() if re.search(pattern, event.name))
            self.kinds[name][kind] += event.ms
        print(f"{name}: {self.ms[name]:.2f} ms; largest error {self.largest_error(name):.2f}%")
        if not draw:
            return
        # cuBLAS picks a kernel for each shape, and those would fill the picture.
        is_product = re.compile(KINDS["matrix products"]).search
        merged = [event._replace(name="all matrix products") if is_product(event.name) else event for event in work]
        plots.bars(traces.total_ms(merged), f"{name}: the costliest of {len(work)} launches", "ms", most=6)

    def largest_error(self, name: str) -> float:
        return torch.tensor(list(self.errors[name].values())).max().item()

    def _profile(self, step: Callable) -> traces.Trace:
        with torch.profiler.profile(acc_events=True) as profiler:
            step()
            if self.device == "cuda":
                torch.cuda.synchronize()
        with tempfile.TemporaryDirectory() as folder:
            profiler.export_chrome_trace(f"{folder}/trace.json")
            return traces.from_pytorch(f"{folder}/trace.json")
