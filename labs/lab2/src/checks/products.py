"""The checks of the FP8 products, and of what to expect from them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import isclose
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional

from ..fp8 import E4M3, E5M2, error_percent
from . import exercise


@contextmanager
def _watching() -> Iterator[list[tuple[Tensor, Tensor, bool]]]:
    """Note each product's operands. A CPU accepts any layout, so hold it to a GPU's rules."""
    seen, real = [], torch._scaled_mm

    def scaled_mm(input: Tensor, mat2: Tensor, *others: object, **options: object) -> Tensor:
        assert input is not None and mat2 is not None, "This product needs the other layout of one of its matrices."
        assert input.stride(1) == 1, "The first matrix must be stored by rows."
        assert mat2.stride(0) == 1, "The second matrix must be stored by columns."
        assert input.shape[1] == mat2.shape[0], (
            f"Shapes {tuple(input.shape)} and {tuple(mat2.shape)} cannot be multiplied. Is the right one transposed?"
        )
        seen.append((input, mat2, bool(options.get("use_fast_accum"))))
        return real(input, mat2, *others, **options)

    with patch("torch._scaled_mm", scaled_mm):
        yield seen


def _random(rows: int, columns: int, device: str) -> Tensor:
    return torch.randn(rows, columns, device=device, dtype=torch.bfloat16)


@exercise
def matmul(fp8_matmul: Callable, device: str) -> None:
    a, b = 1000 * _random(64, 32, device).t(), _random(64, 48, device) * 1e5
    for first, second in ((a, b), (a.contiguous(), b.t().contiguous().t())):
        with _watching() as seen:
            found = fp8_matmul(first, second)
        assert seen, "Use torch._scaled_mm."
        assert found.dtype == torch.bfloat16, "Ask for the result in BF16."
        assert error_percent(found, a.float() @ b.float()) < 7, (
            "The product is wrong. Are both scales applied? And unless `out_dtype` says otherwise, it comes in FP8."
        )


@exercise
def gain(best_gain: Callable) -> None:
    assert isclose(best_gain(8, 16, 32, 0, 1e3, 1e2), 2), "With free casts, FP8 is twice as fast. Return BF16 / FP8."
    found, flops = best_gain(8, 16, 32, 5, 1e3, 1e2), 2 * 8 * 16 * 32

    def with_cast(values: int, flops: int = flops) -> bool:
        return isclose(found, (flops / 1e3) / (flops / 2e3 + 5 * values / 1e2))

    assert not with_cast(8 * 16 + 16 * 32 + 8 * 32), "The result comes out in BF16, and is not cast."
    assert not with_cast(8 * 16 + 16 * 32, flops // 2), "Each term takes a multiplication and an addition."
    assert with_cast(8 * 16 + 16 * 32), "Add the time to cast both inputs, of m by k and k by n values, to FP8's."


@exercise
def linear(fp8_linear: Callable, device: str) -> None:
    # Neither matrix fits E4M3 without a scale of its own.
    inputs = [(size * _random(rows, 64, device)).requires_grad_() for rows, size in ((32, 1e3), (48, 1e-3))]
    upstream = 1e-6 * _random(32, 48, device)
    saved = []
    with _watching() as seen, patch("torch._scaled_mm", wraps=torch._scaled_mm) as calls:
        with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
            y = fp8_linear(*inputs)
        found = _gradients(y, inputs, upstream)
    assert len(seen) == 3, "All three products should be in FP8."
    assert seen[0][0].dtype == seen[0][1].dtype == E4M3, "Going forward, cast both matrices to E4M3."
    assert all(E5M2 in (first.dtype, second.dtype) for first, second, _ in seen[1:]), "Cast the gradient to E5M2."
    first, second = ({each.data_ptr() for each in _scales(call)} for call in calls.call_args_list[1:])
    assert first & second, "Quantise the gradient once, and use it in both products. An Fp8 has a method t()."
    assert not any(is_fast for *_, is_fast in seen[1:]), "Leave fast accumulation off in the backward pass."
    exact = functional.linear(*inputs)
    assert error_percent(y, exact) < 7, "The output is wrong. It is X times the transpose of W. Are both scaled?"
    expected = torch.autograd.grad(exact, inputs, upstream)
    for name, ours, right in zip(("x", "the weight"), found, expected, strict=True):
        assert error_percent(ours, right) < 8, f"The gradient of {name} is wrong. Is G scaled before it is cast?"

    assert saved, "Keep the tensors with context.save_for_backward, so that autograd can free them."
    bytes_each = sum(each.nbytes for each in saved) / sum(each.numel() for each in inputs)
    assert 1 <= bytes_each < 1.1, (
        f"save_for_backward got {bytes_each:.1f} bytes for each value. One FP8 layout of each matrix is one byte."
    )
    for frozen, name in enumerate(("x", "the weight")):
        arguments = [each.detach().requires_grad_(index != frozen) for index, each in enumerate(inputs)]
        with _watching() as seen:
            fp8_linear(*arguments).backward(upstream)
        other = arguments[1 - frozen].grad
        assert other is not None, f"When {name} is frozen, the other argument still needs its gradient."
        assert len(seen) == 2, f"When {name} needs no gradient, skip its product."


def _scales(call: Any) -> list[Tensor]:
    return [each for each in (*call.args, *call.kwargs.values()) if torch.is_tensor(each) and each.numel() == 1]


def _gradients(y: Tensor, inputs: list[Tensor], upstream: Tensor) -> tuple[Tensor, ...]:
    try:
        return torch.autograd.grad(y, inputs, upstream)
    except RuntimeError as error:
        if "gradient" not in str(error) or isinstance(error, NotImplementedError):
            raise
        raise AssertionError(
            f"Return the gradient of x, and then that of the weight, each of its own shape. {error}"
        ) from error


@exercise
def noise(gap_over_noise: Callable) -> None:
    def run(final: float, last: float = 0) -> list[float]:
        return [5.0] * 30 + [final - last] * 10 + [final + last] * 10

    references = [run(2.0), run(2.3), run(1.9)]
    found = gap_over_noise(run(2.2), references)
    assert not isclose(found, 1 / 3, rel_tol=0.01), "Compare with the first reference, which has the same seed."
    assert isclose(found, 0.5, rel_tol=0.01), (
        "A final loss of 2.2, beside references of 2.0, 2.3 and 1.9, is 0.2 away in a range of 0.4, "
        f"but you found {found:.3g}."
    )
    assert isclose(gap_over_noise(run(1.8), references), 0.5, rel_tol=0.01), "A gap is never negative."
    uneven = [9.0] * 30 + run(2.2, 0.1)[-20:]
    assert isclose(gap_over_noise(uneven, references), 0.5, rel_tol=0.01), "Average the last 20 steps, and no others."
    found = gap_over_noise(run(2.2), [run(2.0, 0.1), run(2.3), run(1.9)])
    assert isclose(found, 0.5, rel_tol=0.01), "A reference's final loss is also the mean of its last 20 steps."
    assert gap_over_noise(run(float("nan")), references) == float("inf"), "A run that ends in NaN is infinitely far."
