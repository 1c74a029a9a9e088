"""Run the GPU test on one GPU, and watch its utilisation meanwhile."""

import json
import os
import pkgutil
import sys
import tempfile
import time
from typing import Any

from bootcamp_build.labkit._system.machine import Gpu, number, query_gpus
from bootcamp_build.labkit._system.subprocesses import popen

_SECONDS = 180


def script() -> str:
    return (pkgutil.get_data(__name__, "gpu_test.py") or b"").decode()


def run(gpu: Gpu) -> dict[str, Any]:
    """Test one GPU. Return the script's findings, or an `error`. `samples` pairs a time with a percentage."""
    samples = []
    deadline = time.monotonic() + _SECONDS
    # In a process of its own, since a CUDA error spoils the process, and one process sees only one MIG slice.
    command = [sys.executable, "-c", script()]
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": gpu.uuid}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with popen(command, cwd="/", env=env, stdout=log) as process:
            while process.poll() is None and time.monotonic() < deadline:
                rows = query_gpus("uuid", "utilization.gpu")
                samples += [
                    (time.time(), float(busy)) for id, busy in rows if id == gpu.uuid and number(busy) is not None
                ]
                time.sleep(0.1)
            has_hung = process.poll() is None
            process.kill()
        log.seek(0)
        lines = log.read().strip().splitlines()
    found = next((json.loads(line) for line in lines if line.startswith('{"wrong"')), None)
    errors = [line for line in lines if "Error" in line] or lines or [f"exit status {process.returncode}"]
    error = f"it did not end in {_SECONDS} s" if has_hung else errors[-1]
    return {"id": gpu.id, "name": gpu.name, "samples": samples, **(found or {"error": error})}
