"""Read Nsight Compute's counters for each rung of the matrix product."""

import csv
import json
import shlex
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from .rungs import Rung

# Each metric's heading, and what to divide it by.
_METRICS = {
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed": ("Tensor Cores busy, %", 1),
    "lts__t_bytes.sum": ("through L2, MB", 1e6),
    "dram__bytes_read.sum": ("read from DRAM, MB", 1e6),
}


def show(rungs: dict[str, Rung], size: int) -> None:
    Path("rungs.json").write_text(json.dumps(list(map(asdict, rungs.values()))))
    options = ["--clock-control=none", "--page=raw", "--csv", "--print-units=base", f"--metrics={','.join(_METRICS)}"]
    command = ["ncu", "--profile-from-start=off", *options]
    script = ["-m", "src.rungs", str(size), "rungs.json"]
    print("$", shlex.join([*command, "python", *script]))
    done = subprocess.run([*command, sys.executable, *script], capture_output=True, text=True)
    if "ERR_NVGPUCTRPERM" in done.stdout:
        print("This site denies the GPU's counters (ERR_NVGPUCTRPERM).")
    elif done.returncode:
        raise RuntimeError(f"Nsight Compute failed:\n{done.stdout}{done.stderr}")
    else:
        print(table([*rungs, "cuBLAS"], done.stdout))


def table(names: list[str], report: str) -> str:
    """The raw page has a row of names, one of units, and then one for each launch."""
    _, *launches = csv.DictReader(line for line in report.splitlines() if line.startswith('"'))
    lines = [" " * 16 + "".join(f"{heading:>22}" for heading, _ in _METRICS.values())]
    # On some shapes cuBLAS adds a second kernel, which sums the parts of its first.
    for name, launch in zip(names, launches[: len(names)], strict=True):
        figures = (float(launch[metric].replace(",", "")) / unit for metric, (_, unit) in _METRICS.items())
        lines.append(f"{name:16}" + "".join(f"{figure:22,.0f}" for figure in figures))
    return "\n".join(lines)
