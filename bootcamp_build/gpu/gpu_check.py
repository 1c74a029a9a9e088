"""A script for the doctor and for an image's smoke test: `gpu_check.py torch|triton [DEVICE]` runs one small kernel.

Its last line is JSON, in which `error` is empty if the kernel gave the right answer.
"""

import importlib.util
import json
import os
import shutil
import sys
import sysconfig
import tempfile
from typing import Any

# Triton looks for the names in a kernel among the globals.
tl: Any


def check_torch(found: dict[str, Any], device: str) -> None:
    found |= {"version": torch.__version__, "cuda": torch.version.cuda, "nccl": "", "has_run": False}
    if not torch.version.cuda:
        return
    if torch.distributed.is_available() and torch.distributed.is_nccl_available():
        found["nccl"] = ".".join(map(str, torch.cuda.nccl.version()))
    # PyTorch starts on a GPU that it was not compiled for. Only a kernel shows that.
    for index in range(max(1, torch.cuda.device_count())):
        if torch.arange(4, device=f"{device}:{index}").sum().item() != 6:
            raise RuntimeError(f"GPU {index} adds wrongly")
    found["has_run"] = True


def check_triton(found: dict[str, Any], device: str) -> None:
    global tl
    if not importlib.util.find_spec("triton"):
        return
    # Debian's own scheme names a folder that has no headers.
    headers = [sysconfig.get_path("include", scheme) for scheme in (sysconfig.get_default_scheme(), "posix_prefix")]
    needs = {
        "a C compiler": any(map(shutil.which, [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"])),
        "Python.h": any(os.path.exists(f"{folder}/Python.h") for folder in headers),
    }
    found |= {"version": "", "lacks": [name for name, is_there in needs.items() if not is_there]}
    import triton
    import triton.language as tl

    found["version"] = triton.__version__

    # Triton would take an annotation for a type of its own.
    @triton.jit
    def double(values):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        places = values + tl.arange(0, 4)
        tl.store(places, 2 * tl.load(places))

    values = torch.ones(4, device=device)
    double[(1,)](values)
    if values.tolist() != [2] * 4:
        raise RuntimeError("its kernel gave a wrong result")


if __name__ == "__main__":
    import torch

    result: dict[str, Any] = {"error": ""}
    # With a kept kernel, nothing would be compiled.
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        try:
            {"torch": check_torch, "triton": check_triton}[sys.argv[1]](result, [*sys.argv, "cuda"][2])
        except Exception as error:
            result["error"] = str(error) or repr(error)
    print(f"\n{json.dumps(result)}")
