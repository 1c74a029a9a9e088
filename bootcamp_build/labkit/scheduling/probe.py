"""Ask compute nodes what they really have. `main` runs on each, and prints a line that `parse_answers` reads."""

import json
import os
import shlex
import socket
import sys
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path

from ..machine import Gpu, Machine, cpu_model, detect, find_tool

_MARK = "labkit node: "


@dataclass(frozen=True)
class NodeInfo:
    """`granted` counts the GPUs that the job has there. With no nvidia-smi there, `machine` has none."""

    name: str
    cpu: str
    granted: int
    has_nvidia_smi: bool
    machine: Machine


def command(tools: Collection[str], packages: Collection[str]) -> str:
    """Return the shell command that asks one node."""
    importable_from = Path(__file__).parents[__name__.count(".")]
    wanted = json.dumps({"tools": sorted(tools), "packages": sorted(packages)})
    run = shlex.join([sys.executable, "-c", f"from {__name__} import main; main()", wanted])
    return f"cd {shlex.quote(str(importable_from))} && {run}"


def parse_answers(output: str) -> list[NodeInfo]:
    found = (json.loads(line.removeprefix(_MARK)) for line in output.splitlines() if line.startswith(_MARK))
    return sorted((_node(**each) for each in found), key=lambda node: node.name)


def main() -> None:
    machine = detect([json.loads(sys.argv[1])])
    granted = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace("NoDevFiles", "")
    answer = {
        "name": os.environ.get("SLURMD_NODENAME") or socket.gethostname(),
        "cpu": cpu_model(),
        "granted": len(granted.split(",")) if granted else int(os.environ.get("SLURM_GPUS_ON_NODE") or 0),
        "has_nvidia_smi": bool(find_tool("nvidia-smi")),
        "gpus": [asdict(gpu) for gpu in machine.gpus],
        "software": [sorted(machine.tools), sorted(machine.packages)],
    }
    print(_MARK + json.dumps(answer))


def _node(
    name: str, cpu: str, granted: int, has_nvidia_smi: bool, gpus: list[dict[str, str]], software: list[list[str]]
) -> NodeInfo:
    cards = tuple(Gpu(**gpu) for gpu in gpus)  # type: ignore[arg-type]
    machine = Machine(cards, tools=frozenset(software[0]), packages=frozenset(software[1]))
    return NodeInfo(name, cpu, granted, has_nvidia_smi, machine)
