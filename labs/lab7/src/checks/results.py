"""Compare a run with that of the serial program."""

from functools import cache

import numpy as np

from ..programs import Program, Run, build, source_of

# No multiple of a warp's or a block's size.
SIDE = 203
ROUNDS = 3

_ADVICE = {
    "ink": "Does each sweep write every cell but the border, in double precision? On a GPU, were the border copied "
    "there, and the result back to the CPU's copy?",
    "changes": "Is it the largest of the last sweep's changes, as a double, and does a reduction combine the threads'?",
    "readings": "The CPU reads that line in every round. Is its copy up to date by then?",
    "counts": "Is each cell counted once, and a full cell in the last bin? On a GPU, do the counts travel both ways?",
}
_NAMES = {"ink": "the ink", "changes": "the largest change", "readings": "the middle line", "counts": "the histogram"}


@cache
def expected(language: str, side: int, rounds: int) -> Run:
    return build(source_of(language, "serial")).run(side, rounds)


def require_same(run: Run, language: str, parts: tuple[str, ...] = tuple(_ADVICE), where: str = "") -> None:
    serial = expected(language, len(run.ink), len(run.changes))
    for part in parts:
        found, right = getattr(run, part), getattr(serial, part)
        wrong = np.argwhere(~np.isclose(found, right, rtol=1e-9, atol=1e-12))
        if len(wrong):
            at = tuple(wrong[0])
            raise AssertionError(
                f"Wrong{where}: {_NAMES[part]}. It has {found[at]:.12g} where the serial program has {right[at]:.12g}. "
                + _ADVICE[part]
            )


def require_private_bin(program: Program) -> None:
    """Only Fortran declares it outside the loop."""
    assert "shared(bin)" not in program.function("count_bins"), "All threads share one `bin`. Make it private."
