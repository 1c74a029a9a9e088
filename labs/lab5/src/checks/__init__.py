"""The exercises' checks, with a module for each lesson. An answer that passes is kept in `solved`, for later cells."""

from collections.abc import Callable
from functools import wraps
from typing import Any

solved: dict[str, Any] = {}


def exercise(check: Callable[..., object]) -> Callable[..., None]:
    """Keep what a check returns under the check's name, and forget it when a later attempt fails."""

    @wraps(check)
    def run(*arguments: object) -> None:
        solved.pop(check.__name__, None)
        solved[check.__name__] = check(*arguments)
        print("Correct.")

    return run


def ready(*names: str) -> bool:
    """Return whether these exercises are all solved, and say so if they are not."""
    if missing := [name for name in names if name not in solved]:
        print(f"Left out until its check passes: {', '.join(missing)}.")
    return not missing
