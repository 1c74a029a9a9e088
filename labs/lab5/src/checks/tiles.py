"""What the checks of Triton answers have in common."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch
from triton.runtime.interpreter import InterpreterBuilder

_MARGIN = 2**18
# Large, so that a stray load spoils the result, and unlike anything that a stray store would write.
_FILLING = 12288.0
_ADVICE = "Is each one masked, and does a row start at its number times cols?"
_LOAD = InterpreterBuilder.create_masked_load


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

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Fail if a kernel in the block stores to a margin. Only in the interpreter can we see its loads too."""
        with patch.object(InterpreterBuilder, "create_masked_load", autospec=True, side_effect=_LOAD) as load:
            yield
        margins = [part for buffer in self._buffers for part in (buffer[:_MARGIN], buffer[-_MARGIN:])]
        assert all((part == _FILLING).all() for part in margins), (
            f"The kernel wrote outside its tensors. Look at the stores. {_ADVICE}"
        )
        for _, pointers, mask, *_ in (call.args for call in load.call_args_list):
            offsets = (pointers.data[mask.data].astype(np.int64) - part.data_ptr() for part in margins)
            assert not any(((at >= 0) & (at < part.nbytes)).any() for at, part in zip(offsets, margins, strict=True)), (
                f"The kernel read outside its tensors. Look at the loads. {_ADVICE}"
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
