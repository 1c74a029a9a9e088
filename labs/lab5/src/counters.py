"""A kernel's memory counters: from Nsight Compute, from a CSV file that it wrote, or from the simulator."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

from .programs import Fault, build

RECORDED = Path(__file__).parents[1] / "recorded/naive.csv"
# In the order of the fields of Counters.
METRICS = (
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "memory_l1_wavefronts_shared_ideal",
    "memory_l1_wavefronts_shared",
)
SUMMARY = {
    "gpu__time_duration.sum": "duration, ns",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": "compute (SM) throughput, %",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": "DRAM throughput, %",
    "lts__throughput.avg.pct_of_peak_sustained_elapsed": "L2 cache throughput, %",
    "sm__warps_active.avg.pct_of_peak_sustained_active": "achieved occupancy, %",
}
_NCU = ("ncu", "--clock-control=none", "--section=SourceCounters", f"--metrics={','.join(METRICS[:4])}")
_AS_CSV = ("--page=raw", "--csv", "--print-units=base")


@dataclass(frozen=True)
class Counters:
    origin: str
    load_requests: float
    load_sectors: float
    store_requests: float
    store_sectors: float
    fewest_passes: float
    passes: float

    @property
    def per_load(self) -> float:
        return self.load_sectors / max(self.load_requests, 1)

    @property
    def per_store(self) -> float:
        return self.store_sectors / max(self.store_requests, 1)

    @property
    def per_shared(self) -> float:
        return self.passes / max(self.fewest_passes, 1)

    def __str__(self) -> str:
        shared = f"\n  {self.per_shared:5.1f} passes for each access to shared memory" if self.passes else ""
        return (
            f"Counters ({self.origin}):\n  {self.per_load:5.1f} sectors for each load request\n"
            f"  {self.per_store:5.1f} sectors for each store request{shared}"
        )


def parse(text: str) -> dict[str, float]:
    """Return the last kernel's metrics from ncu's raw page: a row of names, one of units, and one for each kernel."""
    rows = list(csv.DictReader(line for line in text.splitlines() if line.startswith('"')))
    if len(rows) < 2:
        raise Fault(f"Nsight Compute saw no kernel:\n{text[:1000]}")
    numbers = {name: value.replace(",", "") for name, value in rows[-1].items()}
    return {name: float(value) for name, value in numbers.items() if re.fullmatch(r"\d+(\.\d+)?", value)}


def summarise(path: str | Path) -> None:
    """Print the main figures of a CSV file."""
    metrics = parse(Path(path).read_text())
    for name, label in SUMMARY.items():
        print(f"{label:30}{metrics.get(name, math.nan):>12,.0f}")
    print(_counters(metrics, "Nsight Compute"))


def measure(source: str | Path, device: str, side: int) -> Counters:
    """Count one launch on a square matrix. Where the site denies the GPU's counters, simulate them."""
    if device == "cuda":
        try:
            printed = build(source, device).run("once", side, side, under=_NCU + _AS_CSV)
            return _counters(parse(printed), "Nsight Compute")
        except Fault as fault:
            if "ERR_NVGPUCTRPERM" not in str(fault):
                raise
            print("This site denies the GPU's counters (ERR_NVGPUCTRPERM), so they are simulated.")
    totals = re.findall(r"simulated: (.*)", build(source, "cpu").run("once", side, side))
    return Counters("simulated", *map(float, totals[-1].split()))


def _counters(metrics: dict[str, float], origin: str) -> Counters:
    # A kernel that has no shared memory may have no figures for it.
    return Counters(origin, *(metrics[name] for name in METRICS[:4]), *(metrics.get(name, 0) for name in METRICS[4:]))
