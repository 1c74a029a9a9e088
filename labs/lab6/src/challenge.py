"""Score a trainer: its speed counts only if it fits in memory and learns what the baseline learns."""

import gc
import importlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from labkit import plots, traces

from . import baseline, gpt, measure, probes, text

_SEEDS = 4
_WARM_UP_STEPS = 5
_HELD_OUT_WINDOWS = 64
# At twice this rate, two runs of one FP8 trainer end almost as far apart as two seeds.
_PEAK_LEARNING_RATE = 3e-4
# FP8 takes the weights about half this far from the baseline's. Skipping half of each batch takes them further.
_MOST_APART = 0.15


@dataclass(frozen=True)
class Run:
    """`loss` is on the held-out text. `changes` holds what training added to each parameter."""

    tokens_per_second: float
    peak_gib: float
    loss: float
    changes: dict[str, torch.Tensor]


def load(module: str) -> Callable:
    """Return a module's Trainer, as the file now stands."""
    importlib.invalidate_caches()
    return importlib.reload(importlib.import_module(module)).Trainer


def _compare_changes(run: Run, reference: Run) -> None:
    """So short a run's loss can hide a fault that the weights show."""
    apart = whole = 0.0
    for name, change in run.changes.items():
        found, expected = change.float(), reference.changes[name].float()
        assert found.norm() >= 0.5 * expected.norm(), (
            f"No score: {name} has moved less than half as far as the baseline's. Does it get its gradient?"
        )
        apart, whole = apart + (found - expected).square().sum(), whole + expected.square().sum()
    assert (share := (apart / whole).sqrt()) <= _MOST_APART, (
        f"No score: the weights changed in another way than the baseline's, by {share:.0%}. Does each step learn "
        "from all of its batch and from nothing else, at its own learning rate?"
    )


class Judge:
    """Making one trains the baseline with several seeds. An entry gets the first seed's weights and batches."""

    def __init__(self, config: gpt.Config, data: text.Text, device: str, batch: int, steps: int, cap_gib: int) -> None:
        self.config, self.data, self.device = config, data, device
        self.batch, self.steps, self.cap_gib = batch, steps, cap_gib
        self.baselines = [self.train(baseline.Trainer, seed) for seed in range(_SEEDS)]
        self.baseline_rate = max(run.tokens_per_second for run in self.baselines)
        self.noise = max(run.loss for run in self.baselines) - min(run.loss for run in self.baselines)
        self.baseline_operators = len(self.profile(baseline.Trainer)[1].work) if device == "cpu" else 0
        self.accepted = Run(math.nan, math.nan, math.nan, {})

    def train(self, make_trainer: Callable, seed: int = 0) -> Run:
        gc.collect()
        in_use = torch.cuda.memory_allocated()
        if self.device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        model = gpt.build(self.config, self.device, seed)
        trainer = make_trainer(model, self.data.train)
        for index, arguments in enumerate(self._schedule(seed)):
            if index == _WARM_UP_STEPS:
                start = measure.clock(self.device)
            trainer.step(*arguments)
        peak = (torch.cuda.max_memory_allocated() - in_use) / 2**30
        # Copied before the clock stops, so that no work can be put off until afterwards.
        weights = {name: each.clone() for name, each in model.state_dict().items()}
        seconds = measure.clock(self.device) - start
        rate = (self.steps - _WARM_UP_STEPS) * self.batch * self.config.context / seconds

        # The weights are judged in a fresh model, since the trainer may have changed the code of its own.
        fresh = gpt.build(self.config, self.device, seed)
        changes = {name: (weights[name] - first).bfloat16().cpu() for name, first in fresh.state_dict().items()}
        fresh.load_state_dict(weights)
        return Run(rate, peak, self._held_out_loss(fresh), changes)

    def profile(self, make_trainer: Callable) -> tuple[float, traces.Trace]:
        """Take a few steps. Return the tokens per second, and the profile of one step."""
        trainer = make_trainer(gpt.build(self.config, self.device), self.data.train)
        arguments = next(self._schedule(0))
        ms = measure.median_ms(lambda: trainer.step(*arguments), self.device, calls=2)
        trace = measure.profile(lambda: trainer.step(*arguments), self.device)
        return self.batch * self.config.context / ms * 1e3, trace

    def examine(self, make_trainer: Callable) -> float:
        """Show a trainer's profile, and return its tokens per second over a few steps."""
        rate, trace = self.profile(make_trainer)
        if self.device == "cuda":
            print(f"{rate:,.0f} tokens/s, which is {rate / self.baseline_rate:.2f}x the baseline")
        else:
            print(f"{len(trace.work):,} operators, where the baseline has {self.baseline_operators:,}")
        print(*(f"{kind} {ms:.1f} ms" for kind, ms in measure.ms_by_kind(trace).items()), sep="; ")
        plots.timeline(trace, "One step", ["work"])
        measure.show_costliest(trace, "One step")
        return rate

    def check(self, make_trainer: Callable) -> None:
        """Train an entry in full. Keep the run as `accepted` if it is within the rules and as fast as the baseline."""
        origins = {each.__module__ for each in getattr(make_trainer, "__mro__", ())}
        assert baseline.__name__ not in origins, "No score: this is the baseline's own class. Fix your trainer."
        self._check_pace(make_trainer)
        run, reference = self.train(make_trainer), self.baselines[0]
        memory = f" in {run.peak_gib:.1f} GiB" if self.device == "cuda" else ""
        print(f"{run.tokens_per_second:,.0f} tokens/s{memory}, with a held-out loss of {run.loss:.3f}")
        assert run.peak_gib <= self.cap_gib, f"No score: the peak memory is over the cap of {self.cap_gib} GiB."
        assert abs(run.loss - reference.loss) <= self.noise, (
            f"No score: the baseline's loss is {reference.loss:.3f}, and seeds differ by {self.noise:.3f}. "
            "Undo your changes one by one, to find the one that alters what is learned."
        )
        _compare_changes(run, reference)
        for probe in (probes.require_whole_batches, probes.require_same_decay, probes.require_clipping):
            probe(make_trainer, baseline.Trainer, self.config, self.device, self.batch)
        self.accepted = run
        print("Accepted.")

    def _check_pace(self, make_trainer: Callable) -> None:
        rate, trace = self.profile(make_trainer)
        if self.device == "cuda":
            share = rate / self.baseline_rate
            assert share >= 0.9, f"This runs at {share:.2f}x the baseline. Reach 0.9x for a full run and a score."
        else:
            # A small model's time on a CPU is mostly noise, but the number of operators is exact.
            share = len(trace.work) / self.baseline_operators
            assert share <= 1.1, f"This runs {share:.1f} times as many operators as the baseline. Find more faults."

    def _schedule(self, seed: int) -> Iterator[tuple[np.ndarray, float]]:
        """Yield each step's windows and learning rate, which rises for a third of the run and then falls."""
        generator = np.random.default_rng(seed)
        for step in range(self.steps):
            starts = generator.integers(len(self.data.train) - self.config.context, size=self.batch)
            done = (step + 0.5) / self.steps
            yield starts, _PEAK_LEARNING_RATE * min(3 * done, 1.5 * (1 - done))

    def _held_out_loss(self, model: gpt.GPT) -> float:
        inputs, targets = text.batch(self.data.held_out, _HELD_OUT_WINDOWS, self.config.context, self.device)
        with torch.no_grad(), torch.autocast(self.device, torch.bfloat16):
            losses = [model(*part) for part in zip(inputs.split(8), targets.split(8), strict=True)]
        return float(torch.stack(losses).mean())
