"""Our GPT in Megatron-Core. Importing this package imports Megatron, with its plain PyTorch layers."""

import importlib
import logging
import sys
import warnings

# Megatron takes some layers from these two wherever it finds them. We hide them, to run the same code on every machine.
for name in ("transformer_engine", "apex"):
    sys.modules.setdefault(name, None)

# Every rank would warn that they are missing, and on a CPU, that CUDA is.
logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message=".*Apex (is|are) not installed")
    importlib.import_module("megatron.core.models.gpt.gpt_layer_specs")
