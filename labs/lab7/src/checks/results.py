"""Compare a run with that of the serial program."""

from functools import cache

import numpy as np

from ..programs import Program, Run, build, source_of

# No multiple of a warp's or a block's size.
SIDE = 203
ROUNDS = 3

ALL = ("ink", "changes", "readings", "counts")
_ADVICE = {
    "ink": "Does each sweep write every cell but the border, in double precision?",
    "changes": "Is it the largest of the last sweep's changes, as a double?",
    "readings": "Is it the middle line of `ink`, after the second sweep?",
    "counts": "Is each cell counted once, and a full cell in the last bin?",
}
_GPU_ADVICE = {
    "ink": "Was the border copied to the GPU? Was the result copied back to the CPU's copy?",
    "changes": "Does a reduction combine the values of all threads?",
    "readings": "The CPU reads that line in every round. Is its copy up to date by then?",
    "counts": "Are the counts copied to the GPU, and back?",
}
_NAMES = {"ink": "the ink", "changes": "the largest change", "readings": "the middle line", "counts": "the histogram"}


@cache
def expected(language: str, side: int, rounds: int) -> Run:
    return build(source_of(language, "serial")).run(side, rounds)


def require_same(run: Run, language: str, parts: tuple[str, ...] = ALL, gpu: str = "") -> None:
    """`gpu` names the GPU that ran it, if any."""
    where = f" on the {gpu} GPU" if gpu else ""
    serial = expected(language, len(run.ink), len(run.changes))
    for part in parts:
        found, right = getattr(run, part), getattr(serial, part)
        wrong = np.argwhere(~np.isclose(found, right, rtol=1e-9, atol=1e-12))
        if len(wrong):
            at = tuple(wrong[0])
            advice = f"{_ADVICE[part]} {_GPU_ADVICE[part]}" if gpu else _ADVICE[part]
            raise AssertionError(
                f"Wrong{where}: {_NAMES[part]}. It has {found[at]:.12g} where the serial program has {right[at]:.12g}. "
                + advice
            )


def require_private_bin(program: Program) -> None:
    """Only Fortran declares it outside the loop."""
    assert "shared(bin)" not in program.function("count_bins"), "All threads share one `bin`. Make it private."
