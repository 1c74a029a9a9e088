"""What the checks of CUDA C++ answers have in common."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..programs import CompileError, Fault, Program, build

Reference = Callable[[np.ndarray], np.ndarray]
Shapes = Sequence[tuple[int, int]]
_ADVICE = {
    "Invalid __global__": "An index is out of bounds. Is every access guarded, and does it use its own matrix's width?",
    "different barriers": "Every thread of a block must reach the same __syncthreads(). Is one inside an `if`?",
    "Race reported": "Two threads use one place in shared memory with no __syncthreads() between them.",
}


def compare(program: Program, reference: Reference, shapes: Shapes, advice: str, under: Sequence[str] = ()) -> None:
    # Small whole numbers, so that a sum is exact in any order.
    matrices = [np.random.default_rng(cols).integers(1, 999, (rows, cols)).astype(np.float32) for rows, cols in shapes]
    try:
        results = program.apply(matrices, under=under)
    except Fault as fault:
        cause = next((text for sign, text in _ADVICE.items() if sign in str(fault)), "The program failed.")
        raise Fault(f"{cause}\n{fault}") from None
    for matrix, result in zip(matrices, results, strict=True):
        assert not np.isnan(result).all(), "No result was written. Is the kernel complete, and is it launched?"
        expected = reference(matrix)
        found = result.reshape(expected.shape)
        if (wrong := ~np.isclose(found, expected, rtol=1e-5)).any():
            row, col = np.argwhere(wrong)[0]
            if np.isnan(found[row, col]):
                advice = f"NaN means that nothing wrote it, or that it came from an unwritten place. {advice}"
            raise Fault(
                f"For an input of shape {matrix.shape}, {wrong.sum()} results are wrong. The first, in row {row} and "
                f"column {col}, is {found[row, col]:g} and should be {expected[row, col]:g}. {advice}"
            )


def require_right(source: str | Path, device: str, reference: Reference, shapes: Shapes, advice: str) -> Program:
    if device == "cuda":
        # A GPU may forgive a race or a stray index, so the simulator goes first, if it can read the code.
        with suppress(CompileError):
            compare(build(source, "cpu"), reference, shapes, advice)
        shapes = [*shapes, (1031, 2053)]
    compare(program := build(source, device), reference, shapes, advice)
    return program
