"""Compile an attendee's kernel for an H100. This also works on a machine that has no GPU.

Triton's interpreter runs kernels that its compiler refuses. One process cannot use both, so we start a second.
"""

import json
import os
import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompilationError

_LAB = Path(__file__).parents[1]
_H100 = GPUTarget("cuda", 90, 32)


def require_compiles(module: ModuleType, kernel: str, types: str, **constants: int) -> None:
    """`types` has a word for each argument before the constants, such as `*bf16` for a pointer."""
    command = [sys.executable, "-m", "src.compiler", module.__file__, kernel, types, json.dumps(constants)]
    variables = os.environ | {"TRITON_INTERPRET": "0", "PYTHONWARNINGS": "ignore"}
    done = subprocess.run(command, cwd=_LAB, env=variables, capture_output=True, text=True)
    assert not done.returncode, (
        f"The results are right, but `{kernel}` does not compile for the model on a GPU.\n{done.stderr.strip()[-1500:]}"
    )


def _compile(path: str, name: str, types: str, constants: str) -> None:
    spec = spec_from_file_location("src.answer", path)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    kernel = getattr(module, name)
    values = json.loads(constants)
    signature = dict(zip(kernel.arg_names, types.split() + ["constexpr"] * len(values), strict=True))
    try:
        triton.compile(ASTSource(kernel, signature, values), _H100)
    except CompilationError as error:
        # Each calling function wraps the error. The innermost one names the cause.
        cause = error
        while isinstance(cause.__cause__, CompilationError):
            cause = cause.__cause__
        sys.exit(str(cause))


if __name__ == "__main__":
    _compile(*sys.argv[1:])
