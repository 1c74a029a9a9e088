"""The check of the comparison in pairs."""

from collections.abc import Callable
from math import isclose

from . import exercise


def _runs(*finals: float) -> list[list[float]]:
    return [[5.0 + 3 * final] * 30 + [final - final / 10] * 10 + [final + final / 10] * 10 for final in finals]


@exercise
def paired(paired_gap: Callable) -> None:
    references = _runs(2.0, 3.0, 1.0, 2.5)
    found = paired_gap(_runs(2.1, 3.1, 1.1, 3.0), references)
    assert isinstance(found, tuple | list) and len(found) == 2, "Return two numbers: the mean, and its standard error."
    gap, error = found
    assert not isclose(gap, -0.2, rel_tol=0.01), "A gap is positive if the candidate's loss is the higher one."
    assert isclose(gap, 0.2, rel_tol=0.01), (
        f"Gaps of 0.1, 0.1, 0.1 and 0.5 have a mean of 0.2, but you found {gap:.3g}. "
        "A final loss is the mean of the last 20."
    )
    assert not isclose(error, 0.2, rel_tol=0.01), "Divide the gaps' stdev by the square root of their number."
    assert isclose(error, 0.1, rel_tol=0.01), (
        f"Those gaps have a standard error of 0.1, but you found {error:.3g}. "
        "Take stdev of the gaps, and not of the losses."
    )
    gap, error = paired_gap(_runs(2.2, 2.8), references[:2])
    assert isclose(gap, 0, abs_tol=1e-6), "Keep each gap's sign, so that gaps in opposite directions cancel."
    assert isclose(error, 0.2, rel_tol=0.01), "The number of pairs is not always four."
    gap, _ = paired_gap(_runs(1.9, 2.7), references[:2])
    assert isclose(gap, -0.2, rel_tol=0.01), "The mean is negative if the candidate is the better one."
