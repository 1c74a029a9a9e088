"""Import a lab's shipped modules, to try its checks directly. They run on the GPU where there is one."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType

import torch

from bootcamp_build import labkit

LABS = Path(__file__).parents[2] / "labs"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

if DEVICE == "cpu":
    # Triton reads this when it is imported.
    os.environ["TRITON_INTERPRET"] = "1"
    # The tensors are tiny, and PyTorch's threads spin while another test has the other core.
    torch.set_num_threads(1)
sys.modules.setdefault("labkit", labkit)


def import_from_lab(lab, module):
    """Every lab has a package named src, so each is imported under its lab's name, as in lab5.src.checks."""
    if lab not in sys.modules:
        sys.modules[lab] = ModuleType(lab)
        sys.modules[lab].__path__ = [str(LABS / lab)]
    return importlib.import_module(f"{lab}.{module}")
