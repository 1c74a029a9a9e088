"""What the checks of Triton answers have in common."""

import math

import torch

_MARGIN = 2**18
# Large, so that a stray load spoils the result, and unlike anything that a stray store would write.
_FILLING = 12288.0


class Fenced:
    """Makes tensors with a wide margin on both sides, so that a missing mask is seen and does no harm."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._buffers: list[torch.Tensor] = []
        self._generator = torch.Generator().manual_seed(0)

    def holding(self, values: torch.Tensor) -> torch.Tensor:
        buffer = torch.full((values.numel() + 2 * _MARGIN,), _FILLING, dtype=values.dtype, device=self._device)
        self._buffers.append(buffer)
        return buffer[_MARGIN:-_MARGIN].view(values.shape).copy_(values)

    def random(self, *shape: int, dtype: torch.dtype = torch.float32, scale: float = 1) -> torch.Tensor:
        return self.holding((scale * torch.randn(shape, generator=self._generator)).to(dtype))

    def blank(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return self.holding(torch.full(shape, math.nan, dtype=dtype))

    def require_intact(self) -> None:
        margins = [part for buffer in self._buffers for part in (buffer[:_MARGIN], buffer[-_MARGIN:])]
        assert all((part == _FILLING).all() for part in margins), (
            "The kernel wrote outside its tensors. Does every store have a mask?"
        )


def require_close(name: str, found: torch.Tensor, expected: torch.Tensor, advice: str) -> None:
    tolerance = 1e-4 if found.dtype == torch.float32 else 4e-3
    found, expected = found.double().cpu(), expected.detach().double().cpu()
    wrong = ~torch.isclose(found, expected, rtol=tolerance, atol=tolerance * expected.abs().mean().item() + 1e-6)
    if wrong.any():
        first = tuple(wrong.nonzero()[0].tolist())
        unwritten = " NaN can also mean that nothing was stored there." if found[first].isnan() else ""
        raise AssertionError(
            f"With shape {tuple(found.shape)}, {name}{list(first)} is {found[first]:.5g} and should be "
            f"{expected[first]:.5g}. {advice}{unwritten}"
        )
