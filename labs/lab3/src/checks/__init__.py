"""The exercises' checks. On each rank, a module's `observe` tries the answer; in the notebook, its `judge` decides."""

import importlib

from ..job import reports


def judge(name: str, ranks: int) -> list[dict]:
    """Name the likely mistake in what `torchrun -m src.checks NAME` saw, or return the ranks' reports."""
    seen = reports(name, ranks)
    importlib.import_module(f"{__name__}.{name}").judge(seen)
    print("Correct.")
    return seen
