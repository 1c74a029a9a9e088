"""Launch the kernels of matmul.py. As a script, it launches each rung and then cuBLAS, for a profiler."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from triton import cdiv
from triton.runtime.errors import OutOfResources
from triton.tools.tensor_descriptor import TensorDescriptor

from . import matmul


@dataclass(frozen=True)
class Rung:
    """`kernel` and `order` name functions of matmul.py, and `tile` is (BM, BN, BK)."""

    kernel: str
    tile: tuple[int, int, int]
    warps: int = 4
    stages: int = 1
    order: str = "row_by_row"


def launcher(
    rung: Rung, a: Tensor, b: Tensor, c: Tensor, programs: int | None = None, order: object = None
) -> Callable[[], object]:
    """Return a function that writes a @ b into c. `programs` is the size of a persistent kernel's grid."""
    (M, K), N = a.shape, b.shape[1]
    BM, BN, BK = rung.tile
    grid = cdiv(M, BM) * cdiv(N, BN)
    operands = [a, b, c]
    if rung.kernel != "tiled":
        operands = list(map(TensorDescriptor.from_tensor, operands, ([BM, BK], [BK, BN], [BM, BN])))
    if rung.kernel == "persistent":
        grid = min(grid, programs or _sms(a.device))
    kernel = getattr(matmul, rung.kernel)[(grid,)]
    order = order or getattr(matmul, rung.order)
    return partial(kernel, *operands, M, N, K, BM, BN, BK, order, num_warps=rung.warps, num_stages=rung.stages)


def operands_of(size: int, device: str) -> tuple[Tensor, Tensor, Tensor]:
    """Return two random matrices, and room for their product. Triton's interpreter multiplies BF16 wrongly."""
    dtype = torch.bfloat16 if device == "cuda" else torch.float16
    return torch.randn(3, size, size, device=device, dtype=dtype).unbind()


def verified(rungs: dict[str, Rung], a: Tensor, b: Tensor, c: Tensor) -> dict[str, Callable[[], object]]:
    """Return a launcher for each rung that fits this GPU. Raise if one does not give the library's result."""
    expected = (a @ b).float()
    launchers = {}
    for name, rung in rungs.items():
        c.fill_(torch.nan)
        launch = launcher(rung, a, b, c)
        try:
            launch()
        except OutOfResources as error:
            print(f"Left out {name}: {error}")
            continue
        assert (c - expected).abs().max() < 0.01 * expected.abs().max(), f"The rung '{name}' gives a wrong product."
        launchers[name] = launch
    return launchers


def _sms(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 2


if __name__ == "__main__":
    a, b, c = operands_of(int(sys.argv[1]), "cuda")
    with open(sys.argv[2]) as file, torch.cuda.profiler.profile():
        for settings in json.load(file):
            launcher(Rung(**settings), a, b, c)()
        torch.matmul(a, b, out=c)
        torch.cuda.synchronize()
