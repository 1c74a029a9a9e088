"""Compile Triton's launches for an H100 with its real compiler, on a machine that has no GPU. Nothing is run."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

SHARED_BYTES = 227 * 1024


def compiled_for_hopper(code, lab):
    """Run the code in the lab's folder, and return a description of each kernel that it launches."""
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    printed = subprocess.check_output([sys.executable, "-B", __file__, code], cwd=lab, env=env, text=True)
    return [SimpleNamespace(**json.loads(line)) for line in printed.splitlines() if line.startswith("{")]


def _compile_in_place_of_launching():
    import triton
    from triton.backends.compiler import GPUTarget

    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(driver)
    run = triton.JITFunction.run

    def compile_only(self, *arguments, warmup, **options):
        kernel = run(self, *arguments, warmup=True, **options)
        ptx = kernel.asm["ptx"]
        uses = {"tensor_cores": "mma" in ptx, "tma": "cp.async.bulk.tensor" in ptx}
        print(json.dumps({"name": kernel.name, "shared": kernel.metadata.shared, **uses}))

    triton.JITFunction.run = compile_only


if __name__ == "__main__":
    sys.path.insert(0, ".")
    _compile_in_place_of_launching()
    exec(sys.argv[1], {})
