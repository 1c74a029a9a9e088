"""Print a Markdown table of the cases that are named, or of all."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks.cases import CASES, Case
from benchmarks.timing import measure
from bootcamp_build.labkit.machine import cpu_model


def rows(name: str, case: Case) -> list[list[str]]:
    ours, *peers = case.contenders
    start = [f"`{name}`: {case.title}", f"{ours.seconds:.2f} s" + f", {ours.megabytes:.0f} MB" * bool(ours.megabytes)]

    def against(figure: float, unit: str = "") -> str:
        return "" if case.target is None else f"{case.target}{unit}" + (", missed" if figure > case.target else "")

    if not peers:
        return [[*start, "", "", against(ours.seconds, " s")]]
    ratios = [ours.seconds / peer.seconds for peer in peers]
    return [
        [*start, f"{peer.seconds:.2f} s, `{peer.name}`", f"{ratio:.2f}", against(ratio) if peer is peers[0] else ""]
        for peer, ratio in zip(peers, ratios, strict=True)
    ]


def main(names: list[str]) -> None:
    if unknown := set(names) - CASES.keys():
        sys.exit(f"no case named {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    print(f"{len(os.sched_getaffinity(0))} cores of {cpu_model()}, Python {platform.python_version()}\n")
    print("| Work | Ours | Peer | Ours / peer | Target |\n|---|---:|---|---:|---|", flush=True)
    for name in names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            case = CASES[name](Path(folder))
            measure(case.contenders, case.rounds, case.with_warm_up)
        print("\n".join(f"| {' | '.join(row)} |" for row in rows(name, case)), flush=True)


main(sys.argv[1:])
