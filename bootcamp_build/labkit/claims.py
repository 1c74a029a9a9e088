"""Figures that a lesson's text relies on."""

import json
import math
import os
from collections.abc import Callable, Sequence
from typing import SupportsFloat

from ._system.words import say

TIER_VARIABLE = "LABKIT_TIER"
CLAIMS_VARIABLE = "LABKIT_CLAIMS"
HEADLESS_VARIABLE = "LABKIT_HEADLESS"

# Each is told a claim's name, value and unit, and whether it is met.
listeners: list[Callable[[str, float, str, bool], None]] = []

_MAX_LINE_LENGTH = 72


def claim(
    name: str,
    value: SupportsFloat,
    at_least: float | None = None,
    at_most: float | None = None,
    unit: str = "",
    tiers: Sequence[str] | None = None,
) -> None:
    """Print a figure. Under `bootcamp run`, record it too, and fail the lesson if it is out of bounds on `tiers`."""
    try:
        figure = float(value)
    except (TypeError, ValueError, RuntimeError):
        figure = math.nan
    tiers = [tiers] if isinstance(tiers, str) else tiers
    applies = tiers is None or os.environ.get(TIER_VARIABLE) in tiers
    within = (
        math.isfinite(figure) and (at_least is None or figure >= at_least) and (at_most is None or figure <= at_most)
    )

    bounds = format_bounds(at_least, at_most, unit)
    if not bounds:
        remark = ""
    elif not applies:
        remark = say("claim.other_tier", bounds=bounds, tiers=f" {say('or')} ".join(tiers or ()))
    else:
        remark = say("claim.met" if within else "claim.missed", bounds=bounds)
    shown = f"{name}: {format_figure(figure, unit)}"
    if math.isnan(figure) and HEADLESS_VARIABLE not in os.environ:
        shown = say("claim.no_figure", name=name)
        remark = say("claim.unsolved")
    remark = f"  ({remark})" if remark else ""
    print(shown + ("\n" if remark and len(shown + remark) > _MAX_LINE_LENGTH else "") + remark)

    for listener in listeners:
        listener(str(name), figure, str(unit or ""), bool(within or not applies))

    # The runner judges the claim. Raising here could be caught, or lost in a child process.
    path = os.environ.get(CLAIMS_VARIABLE)
    if path:
        record = {
            "name": str(name),
            "value": _finite(figure),
            "unit": str(unit or ""),
            "at_least": _finite(at_least),
            "at_most": _finite(at_most),
            "tiers": None if tiers is None else list(tiers),
            "applies": applies,
            "ok": bool(within or not applies),
        }
        with open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")


def format_figure(value: float | None, unit: str = "") -> str:
    if value is None or not math.isfinite(value):
        return "not a finite number"
    digits = f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
    return with_unit(digits, unit)


def with_unit(digits: str, unit: str) -> str:
    return f"{digits}{unit}" if unit in ("x", "%") else f"{digits} {unit or ''}".rstrip()


def format_bounds(at_least: float | None, at_most: float | None, unit: str = "") -> str:
    bounds = {"claim.at_least": at_least, "claim.at_most": at_most}
    given = [say(key, figure=format_figure(bound, unit)) for key, bound in bounds.items() if bound is not None]
    return f" {say('and')} ".join(given)


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
