"""PyTorch's anomaly detection, with its two long tracebacks cut down to the lines that matter."""

import re
import warnings
from collections.abc import Callable

import torch


def find_anomaly(compute_loss: Callable[[], torch.Tensor]) -> str | None:
    """Run a forward and a backward pass. Return what PyTorch says about the first NaN, or None if there is none."""
    with warnings.catch_warnings(record=True) as caught, torch.autograd.set_detect_anomaly(True):
        warnings.simplefilter("always")
        try:
            compute_loss().backward()
        except RuntimeError as error:
            if "returned nan" not in str(error):
                raise
            # A warning holds the traceback of the forward call, whose last frame made the operation.
            frames = re.findall(r'File "(?:.*/)?(.*)", (line \d+).*\n(.*)', "".join(str(w.message) for w in caught))
            return str(error) + "".join(f"\nIt comes from {name}, {line}:\n{code}" for name, line, code in frames[-1:])
    return None
