"""Time versions of a training loop in the same way, and keep what is needed to compare them."""

import gc
import tempfile
import time
from collections.abc import Iterator
from itertools import islice

import torch

from labkit import plots, traces

PHASES = ("load", "copy", "forward", "backward", "log", "update")


class Comparison:
    PROFILED_STEPS = 5

    def __init__(self, device: str, warmup: int, steps: int) -> None:
        """The warm-up must outlast the batches that loader workers prepare ahead, or they would come for free."""
        self.device, self.warmup, self.steps = device, warmup, steps
        self.step_ms: dict[str, float] = {}
        self.losses: dict[str, list[float]] = {}
        self.traces: dict[str, traces.Trace] = {}

    def measure(self, name: str, training: Iterator[tuple], draw: bool = True) -> None:
        """`training` yields a tuple after each step, with the loss first."""
        gc.collect()  # or the last profile's events are collected during this timing
        logged = list(islice(training, self.warmup))
        self._synchronize()
        start = time.perf_counter()
        logged += islice(training, self.steps)
        self._synchronize()
        self.step_ms[name] = (time.perf_counter() - start) * 1e3 / self.steps
        self.losses[name] = [float(loss) for loss, *_ in logged]

        self.traces[name] = trace = self._profile(training)
        if draw:
            phases = [phase for phase in PHASES if trace.named(phase)]
            plots.timeline(trace, f"{name}: {self.step_ms[name]:.1f} ms for a step", phases)

    def loss_difference(self, reference: str, other: str) -> float:
        """The largest difference at any step, as a percentage of the reference's loss. NaN if either loss is."""
        expected, found = torch.tensor(self.losses[reference]), torch.tensor(self.losses[other])
        return 100 * ((found - expected).abs() / expected).max().item()

    def _profile(self, training: Iterator[tuple]) -> traces.Trace:
        with torch.profiler.profile(acc_events=True) as profiler:
            for _ in range(self.PROFILED_STEPS):
                with torch.profiler.record_function("step"):
                    next(training)
            self._synchronize()
        with tempfile.TemporaryDirectory() as folder:
            profiler.export_chrome_trace(f"{folder}/trace.json")
            trace = traces.from_pytorch(f"{folder}/trace.json")
        # The first steps also pay for starting the profiler.
        return trace.between(trace.named("step")[2].start, float("inf"))

    def _synchronize(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()
