"""Evaluate the GPU test: each GPU against the others of its model, and against that model's data sheet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from statistics import median_high
from typing import Any

from bootcamp_build.doctor.finding import Finding, Status
from bootcamp_build.doctor.on_node.facts import Facts
from bootcamp_build.gpu import known_errors

# Dense 16-bit TFLOP/s, and GB/s of memory. The first that matches the name counts.
_PEAKS = {
    r"GB200": (2500, 8000), r"B200": (2250, 7700), r"GH200": (989, 4000),
    r"H200 NVL": (835, 4800), r"H200": (989, 4800),
    r"H100 NVL": (835, 3900), r"H100 PCIe": (756, 2000), r"H100 80GB HBM3": (989, 3350),
    r"A100 80GB PCIe": (312, 1935), r"A100-SXM4-80GB": (312, 2039), r"A100": (312, 1555),
    r"A30": (165, 933), r"A40": (150, 696), r"A10": (125, 600), r"L40S": (362, 864), r"L40": (181, 864),
    r"L4": (121, 300), r"V100-SXM2": (125, 900), r"V100": (112, 900),
}  # fmt: skip
# A MIG slice, or a vGPU, as in GRID A100D-20C and NVIDIA A10-8Q.
_PART_OF_A_CARD = re.compile(r" MIG |^GRID |-\d+[ABCQ]$")
# A healthy card that is throttled by its power limit may give little more than half of its peak.
_MIN_SHARE_OF_PEAK = {"tflops": 0.4, "copy": 0.6}
_MIN_SHARE_OF_PEERS = 0.8
_RATES = {"tflops": "TFLOP/s", "copy": "GB/s in memory", "from_host": "GB/s from the host", "steps": "training steps/s"}


def findings(nodes: Sequence[Facts], with_nodes: bool) -> Iterator[Finding]:
    tests = [test for facts in nodes for test in facts.gpu_tests]
    for facts in nodes:
        node = facts.node if with_nodes else ""
        if not facts.gpu_tests:
            yield Finding("gpu-test", "error", "there is no GPU to test", "see the check 'driver'", node)
        for test in facts.gpu_tests:
            peers = [each["rates"] for each in tests if each["name"] == test["name"] and "rates" in each]
            status, message, fix = _evaluate(test, peers)
            is_odd = with_nodes and status != "ok"
            yield Finding("gpu-test", status, f"GPU {test['id']}: {message}", fix, node, is_odd)


def peaks_of(name: str) -> dict[str, float]:
    found = next((peaks for model, peaks in _PEAKS.items() if re.search(rf"\b{model}\b", name)), ())
    return {} if _PART_OF_A_CARD.search(name) else dict(zip(_MIN_SHARE_OF_PEAK, found, strict=False))


def curves(nodes: Sequence[Facts]) -> list[dict[str, Any]]:
    return [_curve(facts.node, test) for facts in nodes for test in facts.gpu_tests if "phases" in test]


def _curve(node: str, test: Mapping[str, Any]) -> dict[str, Any]:
    """Join the phases end to end, on a time axis from 0 to 1. The set-up between them would look like a stall."""
    seconds = sum(end - start for start, end in test["phases"].values())
    points = []
    phases = {}
    elapsed = 0.0
    for name, (start, end) in test["phases"].items():
        phases[name] = elapsed / seconds
        points += [((elapsed + at - start) / seconds, busy) for at, busy in test["samples"] if start <= at <= end]
        elapsed += end - start
    title = f"{node}, GPU {test['id']}: {test['name']}"
    return {"title": title, "seconds": seconds, "points": points, "phases": phases}


def _evaluate(test: Mapping[str, Any], peers: Sequence[Mapping[str, float]]) -> tuple[Status, str, str]:
    if "error" in test:
        known = known_errors.explain(test["error"])
        return "error", f"the test did not run: {test['error']}", known.fix if known else "see the check 'pytorch'"
    if test["wrong"]:
        return "error", "; ".join(test["wrong"]), "take it out of use, and run `dcgmi diag -r 3` on it"
    peaks = peaks_of(test["name"])
    summaries = []
    is_slow = False
    for key, unit in _RATES.items():
        rate = test["rates"][key]
        median = median_high(each[key] for each in peers)
        is_low = key in peaks and rate < _MIN_SHARE_OF_PEAK[key] * peaks[key]
        # A vGPU's rate depends on its neighbours.
        lags = rate < _MIN_SHARE_OF_PEERS * median and (
            " MIG " in test["name"] or not _PART_OF_A_CARD.search(test["name"])
        )
        notes = [f"{'only ' if is_low else ''}{rate / peaks[key]:.0%} of its peak"] if key in peaks else []
        if lags:
            notes.append(f"only {rate / median:.0%} of the others'")
        summaries.append(f"{rate:,.0f} {unit}" + (f" ({', '.join(notes)})" if notes else ""))
        is_slow |= is_low or lags
    fix = "look for another process, a power limit or heat, with `nvidia-smi -q -d PIDS,POWER,PERFORMANCE`"
    return "warning" if is_slow else "ok", f"results are right; {', '.join(summaries)}", fix if is_slow else ""
