"""Find out which parts from the earlier lessons work."""

import contextlib
import io
from collections.abc import Callable

from .checks import batching, paging, phases
from .engine import ON_CPU, Settings


def passes(check: Callable, *arguments: object) -> bool:
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            check(*arguments)
    except Exception:
        return False
    return True


def settings_for(device: str) -> Settings:
    """On a GPU, the engine uses your kernel and your graphs if they pass their checks."""
    passes(paging.allocator)
    if device == "cpu":
        return ON_CPU
    settings = Settings(kernel=passes(paging.kernel, device), graphs=passes(phases.buckets, device))
    print(f"With your attention kernel: {settings.kernel}. With your graphs: {settings.graphs}.")
    return settings


def has_scheduler() -> bool:
    return passes(batching.admit) and passes(batching.go_on)
