"""The checks of the quantisers, and of the one that is to be mended."""

from collections.abc import Callable
from math import isclose

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ..fp8 import E4M3, E5M2, error_percent
from . import exercise


class NoOverflow(TorchDispatchMode):
    """Refuse a cast that overflows, which gives NaN in some versions of PyTorch and not in others."""

    def __torch_dispatch__(self, function: Callable, types: tuple, args: tuple = (), kwargs: dict | None = None):  # noqa: ANN204
        if function is torch.ops.aten._to_copy.default and kwargs.get("dtype") == E4M3:
            assert not (args[0].abs() > 450).any(), "A tensor has outgrown its history. Clamp before you cast."
        return function(*args, **kwargs or {})


def _unpacked(result: object, dtype: torch.dtype = E4M3) -> tuple[Tensor, Tensor]:
    assert isinstance(result, tuple | list) and len(result) == 2, "Return the values, and then the scale."
    values, scale = result
    assert values.dtype == dtype, f"The values should be of type {dtype}, but they are {values.dtype}."
    return values.float(), torch.as_tensor(scale)


def _pattern(amax: float, *shape: int) -> Tensor:
    """Make a tensor whose largest magnitude is negative."""
    return torch.linspace(-amax, amax / 2, torch.Size(shape).numel()).view(shape)


@exercise
def decoder(decode: Callable) -> None:
    for dtype, widths in ((E4M3, (4, 3)), (E5M2, (5, 2))):
        values, first_normal = torch.arange(256, dtype=torch.uint8).view(dtype).float(), 2 ** widths[1]
        for patterns, advice in (
            (range(first_normal, 128), "Check the bias, and the 1 that is added to the fraction."),
            (range(first_normal), "This one is subnormal: no 1 is added, and its power is that of e = 1."),
            (range(128, 256), "The highest bit is the sign, and is no part of the exponent."),
        ):
            for byte in (each for each in patterns if values[each].isfinite()):
                found, expected = decode(byte, *widths), values[byte].item()
                assert found == expected, f"{byte:08b} in {dtype} is {expected:g}, but you found {found}. {advice}"
    found = decode(0b0_100_1000, 3, 4)
    assert found == 3, f"01001000 in E3M4 is 3, but you found {found}. Use the formula, since PyTorch has no such type."


@exercise
def quantiser(quantise: Callable) -> None:
    example = torch.tensor([[1e-6, -2e-6], [30.0, -60.0], [0.0, 0.0]])
    values, scale = _unpacked(quantise(example))
    assert scale.numel() == 1, "With dim=None there is one scale."
    assert not isclose(scale.item(), 448 / 60, rel_tol=1e-3), "That is the reciprocal. x is about `values * scale`."
    assert isclose(scale.item(), 60 / 448, rel_tol=1e-3) and values.min() == -448, (
        "The largest magnitude, which may be negative, should land on the format's largest value."
    )
    values, _ = _unpacked(quantise(example, E5M2), E5M2)
    assert values.min() == -57344, "Use the limit of the format that was asked for."
    for dim, shape in ((1, (3, 1)), (0, (1, 2))):
        values, scale = _unpacked(quantise(example, dim=dim))
        assert scale.shape == shape, f"With dim={dim}, the scale's shape should be {shape}, so that it broadcasts."
    values, scale = _unpacked(quantise(example, dim=1))
    assert not (values * scale).isnan().any(), "A row of zeros must not divide by zero."
    assert (values * scale).allclose(example, rtol=0.07, atol=0), (
        "A row of tiny values is lost. Does the guard against zero change its scale?"
    )


@exercise
def blocks(quantise_mx: Callable) -> None:
    # The first amax is just over 448 times a power of two, and the second just under.
    x = torch.cat([_pattern(amax, 32) for amax in (480, 3.4, 1e-6, 0, 20, 9e4)]).view(2, 96)
    values, scale = _unpacked(quantise_mx(x))
    assert (values.shape, scale.shape) == ((2, 3, 32), (2, 3, 1)), (
        "For a shape of (2, 96), the values should have (2, 3, 32) and the scales (2, 3, 1), "
        f"but they have {tuple(values.shape)} and {tuple(scale.shape)}."
    )
    assert not (values * scale).isnan().any() or scale[1, 0].item() > 0, "A block of zeros must not divide by zero."
    used, amax = scale.flatten()[[0, 1, 2, 4, 5]], x.view(6, 32).abs().amax(1)[[0, 1, 2, 4, 5]]
    assert used.log2().allclose(used.log2().round(), atol=1e-4), "Each scale must be a power of two."
    assert (amax / used <= 448).all(), "A block's amax no longer fits. Round the scale up, and never down."
    assert (amax / used > 224).all(), "A scale is larger than it need be. Take the smallest power of two that fits."
    assert (values * scale).flatten(1).allclose(x, rtol=0.07, atol=0), "`values * scale` should be about x."


@exercise
def delayed(scaler_class: type) -> None:
    scaler, other, seen = scaler_class(2), scaler_class(2), []
    for amax in (4.0, 16.0, 1.0, 2.0, 0.5, 0.5):
        with NoOverflow():
            values, scale = _unpacked(scaler.quantise(_pattern(amax, 8)))
        other.quantise(_pattern(1000, 8))
        expected = _pattern(amax, 8).clamp(-448 * scale, 448 * scale)
        assert error_percent(values * scale, expected) < 7, "`values * scale` should be about x, where that fits."
        seen.append(round(448 * scale.item(), 3))
    assert 1000 not in seen, "Two scalers share one history. Make it in __init__."
    assert seen[0] == 4, "With no history yet, use this tensor's own amax. It may be negative."
    assert seen[1] == 4, "The scale should come from earlier tensors alone. Note this one's amax afterwards."
    assert seen[2] == 16, "Note the amax of the tensor as it came, before any clamping."
    assert seen == [4, 4, 16, 16, 2, 2], (
        f"With a history of 2, and amaxes of 4, 16, 1, 2, 0.5 and 0.5, the scales were made for {seen}. "
        "Use the largest of the last two."
    )


@exercise
def health(answer: Callable) -> None:
    x = torch.tensor([[0, 0, 1e-4, -1e-4, 1e-4], [3, -224, 300, -5000, -10]])
    found = answer(x, (x * 2).clamp(-448, 448).to(E4M3), torch.tensor(0.5))
    assert isinstance(found, tuple | list) and len(found) == 2, "Return two shares: flushed, and then clamped."
    flushed, clamped = (round(float(each), 3) for each in found)
    assert max(flushed, clamped) <= 1, "Give each as a share of all the values, from 0 to 1."
    assert flushed != 0.5, "A value that was zero before the cast has not been flushed."
    assert flushed == 0.3, f"Three of the ten values are flushed, but you found a share of {flushed}."
    assert clamped != 0.3, "A value that lands exactly on the limit has not been clamped."
    assert clamped == 0.2, "Count the values, of either sign, that are over 448 once they are divided by the scale."


@exercise
def mended(caster_class: type) -> None:
    def covered(name: str, amax: float, *shape: int) -> float:
        """Cast a tensor, and return the largest magnitude that its scale allows."""
        x = _pattern(amax, *shape)
        with NoOverflow():
            values, scale = _unpacked(caster.cast(name, x))
        assert error_percent(values * scale, x.clamp(-448 * scale, 448 * scale)) < 7 or 448 * scale > 100 * amax, (
            "`values * scale` should be about x, where that fits."
        )
        return 448 * scale.item()

    caster = caster_class()
    for _ in range(2):
        covered("large", 100, 4, 8)
        assert covered("small", 1e-6, 4, 8) < 1e-4, "A small tensor is still given a scale that suits a large one."
    assert covered("large", 1000, 4, 8) < 900, "Keep the scaling delayed: go by earlier tensors of this name."
    assert covered("large", 1000, 4, 8) > 990, "A tensor has grown, and a step later its scale has not followed."
    for _ in range(64):
        last = covered("large", 1, 4, 8)
    assert last < 10, "A tensor has shrunk, and 64 steps later its scale has not followed."
