"""Checks for 05_debugging. Each shows that its tool reports the starter's fault, and then that the answer is clean."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch

from ..anomaly import find_anomaly
from ..faulty.loss import pair_loss
from ..programs import Fault, Program, build
from . import exercise
from .cuda import compare

FAULTY = Path(__file__).parents[1] / "faulty"
Loss = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def _under(tool: str, device: str) -> tuple[str, ...]:
    """The simulator is always watching, so it needs no tool."""
    options = (f"--tool={tool}", "--error-exitcode=1", "--show-backtrace=no", "--print-limit=2")
    return ("compute-sanitizer", *options) if device == "cuda" else ()


@cache
def report_on_starter(name: str, tool: str, device: str, rows: int, cols: int) -> str:
    try:
        return build(FAULTY / name, device).run("once", rows, cols, under=_under(tool, device))
    except Fault as fault:
        return str(fault)


@exercise
def bounds(source: str | Path, device: str) -> Program:
    report = report_on_starter("upper.cu", "memcheck", device, 37, 45)
    assert "Invalid __global__ write" in report, (
        f"The tool does not work here: it missed the starter's fault.\n{report}"
    )
    advice = "Are there enough threads for the last few elements, when their number is not a multiple of 4?"
    program, shapes = build(source, device), ((32, 32), (37, 45), (25, 41), (7, 2), (5, 3))
    compare(program, lambda matrix: np.triu(matrix, 1), shapes, advice, _under("memcheck", device))
    return program


@exercise
def race(source: str | Path, device: str) -> Program:
    report = report_on_starter("running_sum.cu", "racecheck", device, 2, 300)
    assert "Race reported" in report, f"The tool does not work here: it missed the starter's fault.\n{report}"
    advice = "Each result is the sum of its row up to and including that column, across all the pieces of the row."
    program, shapes = build(source, device), ((2, 128), (3, 77), (2, 300))
    compare(program, lambda matrix: matrix.cumsum(1), shapes, advice, _under("racecheck", device))
    return program


def _pairs(distances: list[float]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return a pair that is the same and one that is not, at each distance."""
    generator = torch.Generator().manual_seed(0)
    b, directions = torch.randn(2, 2 * len(distances), 6, generator=generator)
    steps = torch.tensor(distances).repeat_interleave(2)[:, None] * torch.nn.functional.normalize(directions)
    return (b + steps).requires_grad_(), b, torch.arange(len(b)) % 2 == 0


def _require_sound(loss: Loss, distances: list[float], advice: str) -> None:
    a, b, same = _pairs(distances)
    report = find_anomaly(lambda: loss(a, b, same))
    assert report is None, f"{advice}\n{report}"
    # In float64 the starter does not overflow. Where two points coincide, any finite gradient will do.
    exact = a.detach().double().requires_grad_()
    (expected := pair_loss(exact, b.double(), same)).backward()
    found, defined = loss(a, b, same).item(), exact.grad.isfinite()
    changed = (
        f"At distances {distances}, the loss must keep its value and its gradient. Is something clamped or shifted?"
    )
    assert abs(found - expected.item()) < 1e-2, f"{changed} It is {found:.5g} and should be {expected.item():.5g}."
    assert a.grad.isfinite().all(), advice
    assert torch.allclose(a.grad.double()[defined], exact.grad[defined], rtol=1e-2, atol=1e-3), changed


@exercise
def nan(loss: Loss) -> Loss:
    assert find_anomaly(lambda: pair_loss(*_pairs([0.0]))), "Anomaly detection missed the starter's fault."
    _require_sound(loss, [0.05, 0.7, 1.2, 3.0], "Ordinary pairs give NaN.")
    _require_sound(loss, [0.0, 0.7], "Two equal points still give NaN. The slope of a square root at zero is infinite.")
    _require_sound(
        loss, [0.7, 30.0], "Distant points still give NaN. exp overflows, even where its result is not used."
    )
    return loss
