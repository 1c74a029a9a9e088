"""Find a lasting step or a slow slide in a series of numbers. docs/history.md gives the method and its error rates."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import fmean, linear_regression, median
from typing import Literal, NamedTuple

LEAST_RUNS = 5
# One odd night is no change.
LEAST_AFTER = 2
_LEAST_BEFORE = 2
_LEAST_CHANGE = 0.05
_NOISE_RUNS = 60
_MOST_RUNS = 400
# In standard errors. It is high because a course has hundreds of figures, and each is tested every night.
_THRESHOLD = 4.5
# The second term of the threshold, which is larger while few runs have shown the noise.
_DOUBT = 30.0
# Of normal noise, four in five differences between two runs are within this many standard deviations.
_EIGHTH_DECILE = 1.282 * math.sqrt(2)


class Shift(NamedTuple):
    """`began` is the index of the first value that shows it."""

    kind: Literal["step", "slide"]
    began: int
    before: float
    after: float


def find_shift(values: Sequence[float], start: int = 0) -> Shift | None:
    """Look for one change in the values from `start` on. Those before it only help to show the noise."""
    start = max(start, len(values) - _MOST_RUNS)
    searched = values[start:]
    if len(searched) < LEAST_RUNS:
        return None
    smooth = _without_spikes(searched)
    # The runs that showed the last change were chosen for being extreme, so they alone are no level.
    split = _best_split(smooth, least_before=_LEAST_BEFORE + bool(start))
    before = median(searched[:split])
    difference = median(searched[split:]) - before
    if abs(difference) <= _LEAST_CHANGE * abs(before):
        return None
    has_moved = [(value - before) / difference > 0.5 for value in searched]
    # Two odd nights in a row are seldom alike, so two that differ wait for a third.
    are_alike = math.isclose(*searched[-2:], rel_tol=_LEAST_CHANGE)
    confirming = LEAST_AFTER if are_alike else LEAST_AFTER + 1
    is_lasting = all(has_moved[-confirming:]) and has_moved[:split].count(False) >= _LEAST_BEFORE
    differences = _differences(values, leaving_out=start + split)
    error = _noise(differences) * math.sqrt(1 / split + 1 / (len(searched) - split))
    if not is_lasting or abs(difference) <= (_THRESHOLD + _DOUBT / len(differences)) * error:
        return None
    shift = _step_or_slide(smooth, split)
    return shift._replace(began=start + shift.began)


def _without_spikes(values: Sequence[float]) -> list[float]:
    """Take the median of each three in a row. Or one very odd night would draw the split to itself, and hide a step."""
    inner = list(map(median, zip(values, values[1:], values[2:], strict=False)))
    # Tukey's rule for an end keeps a value that continues a slope.
    first = median([values[0], inner[0], 3 * inner[0] - 2 * inner[1]])
    return [first, *inner, values[-1]]


def _best_split(values: Sequence[float], least_before: int) -> int:
    """Return where two levels fit the values best."""
    sums = list(accumulate(values, initial=0.0))
    count = len(values)

    def gain(split: int) -> float:
        before = sums[split] / split
        after = (sums[count] - sums[split]) / (count - split)
        return abs(after - before) * math.sqrt(split * (count - split))

    return max(range(least_before, count - LEAST_AFTER + 1), key=gain)


def _differences(values: Sequence[float], leaving_out: int) -> list[float]:
    numbered = enumerate(pairwise(values), 1)
    return [later - earlier for index, (earlier, later) in numbered if index != leaving_out][-_NOISE_RUNS:]


def _noise(differences: Sequence[float]) -> float:
    """Estimate the standard deviation in a way that a trend, an old step or a rare odd night does not inflate."""
    trend = median(differences)
    sizes = sorted(abs(each - trend) for each in differences)
    return sizes[int(0.8 * len(sizes))] / _EIGHTH_DECILE


def _step_or_slide(values: Sequence[float], split: int) -> Shift:
    """Fit two levels, and a level that bends into a slope. Return the one that fits better."""
    levels = [fmean(values[:split])] * split + [fmean(values[split:])] * (len(values) - split)
    slopes = {began: _bent_line(values, began) for began in range(1, len(values) - LEAST_AFTER)}
    began = min(slopes, key=lambda each: math.dist(values, slopes[each]))
    if math.dist(values, slopes[began]) < math.dist(values, levels):
        return Shift("slide", began, slopes[began][0], slopes[began][-1])
    return Shift("step", split, median(values[:split]), median(values[split:]))


def _bent_line(values: Sequence[float], began: int) -> list[float]:
    ramp = [max(0, index - began + 1) for index in range(len(values))]
    slope, level = linear_regression(ramp, values)
    return [level + slope * each for each in ramp]
