"""Print a Markdown table of the cases that are named, or of all. Exit with 1 if a target is missed."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks.cases import CASES, Case
from benchmarks.timing import measure
from bootcamp_build.labkit._system.machine import cpu_model


def row(name: str, case: Case) -> list[str]:
    ours = case.contenders[0]
    peer = next(iter(case.contenders[1:]), None)
    figure = ours.seconds / peer.seconds if peer else ours.seconds
    bounds = [(figure, case.target, "" if peer else " s"), (ours.megabytes, case.megabytes, " MB")]
    return [
        f"`{name}`: {case.title}",
        f"{ours.seconds:.2f} s" + f", {ours.megabytes:.0f} MB" * bool(ours.megabytes),
        f"{peer.seconds:.2f} s, `{peer.name}`" if peer else "",
        f"{figure:.2f}" if peer else "",
        ", ".join(f"{bound}{unit}" + " missed" * (value > bound) for value, bound, unit in bounds if bound),
    ]


def main(names: list[str]) -> None:
    unknown = set(names) - CASES.keys()
    if unknown:
        sys.exit(f"no case named {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    print(f"{len(os.sched_getaffinity(0))} cores of {cpu_model()}, Python {platform.python_version()}\n")
    print("| Work | Ours | Peer | Ours / peer | Target |\n|---|---:|---|---:|---|", flush=True)
    has_missed = False
    for name in names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            # A class is kept there.
            os.environ["XDG_STATE_HOME"] = f"{folder}/state"
            case = CASES[name](Path(folder))
            measure(case.contenders, case.rounds, case.with_warm_up)
        print(f"| {' | '.join(cells := row(name, case))} |", flush=True)
        has_missed |= "missed" in cells[-1]
    sys.exit(has_missed)


main(sys.argv[1:])
