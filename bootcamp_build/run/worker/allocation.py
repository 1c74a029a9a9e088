"""Run a lesson as a Slurm job: check what each node was given, supervisor the lesson, and leave a receipt."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bootcamp_build.labkit.commands import for_other_nodes, srun
from bootcamp_build.labkit.slurm import probe
from bootcamp_build.labkit.slurm.commands import SlurmError
from bootcamp_build.labkit.slurm.nodes import granted
from bootcamp_build.labkit.tiers import describe_hardware, missing

from .protocol import AllocationResult, Request, WorkerResult
from .supervisor import supervise

_ANSWER_SECONDS = 120


def run_in_allocation(folder: Path, request: Request, needs: Mapping[str, Any]) -> bool:
    """False if the job was stopped."""
    nodes, problem = _inspect(needs)
    if problem:
        AllocationResult(problem=f"{problem}, so the lesson was not started").write(folder)
        return True
    own = next((node for node in nodes if node.name == os.environ.get("SLURMD_NODENAME")), nodes[0])
    gpus = own.machine.gpus[: needs["gpus"]]
    env = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or os.environ.get("SLURM_CPUS_PER_TASK") or "1"}
    if not supervise(
        folder, replace(request, env=env | request.env, gpus=[gpu.uuid for gpu in gpus]), has_lifeline=False
    ):
        return False

    outcome = WorkerResult.read(folder)
    is_sound = outcome and outcome.ending == "finished" and not any(cell["error"] for cell in outcome.cells)
    # A lesson notices a dead node or GPU minutes before Slurm does, and must not be blamed for it.
    problem = "" if is_sound else _inspect(needs)[1]
    unseen = [node.name for node in nodes if needs["gpus"] and not node.has_nvidia_smi]
    AllocationResult(
        problem=problem and f"the lesson failed, and by then {problem}",
        hardware=describe_hardware(gpus, own.cpu, len(nodes)),
        driver=gpus[0].driver if gpus else "",
        warnings=[f"no nvidia-smi on {', '.join(unseen)}, so only Slurm vouches for the GPUs"] if unseen else [],
        sizes=AllocationResult.sizes_in(folder, request),
    ).write(folder)
    return True


def _inspect(needs: Mapping[str, Any]) -> tuple[Sequence[probe.Node], str]:
    count = int(os.environ.get("SLURM_JOB_NUM_NODES", "1"))
    if count < needs["nodes"]:
        return [], f"the allocation had {count} of the {needs['nodes']} nodes"
    command = probe.command(needs["tools"], needs["packages"])
    if count > 1:
        # Asked of the controller first, since srun refuses some uneven allocations without saying why.
        with suppress(SlurmError):
            if problem := _too_few({name: gpus.total() for name, gpus in granted().items()}, needs):
                return [], problem
        # With no GPU count of its own, a step gets all that the job has on each node.
        command = f"exec {srun(count, 0)} bash -c {shlex.quote(command)}"
    try:
        env = for_other_nodes(os.environ)
        done = subprocess.run(
            ["bash", "-c", command], env=env, capture_output=True, errors="replace", timeout=_ANSWER_SECONDS
        )
    except subprocess.TimeoutExpired:
        return [], f"the nodes did not answer within {_ANSWER_SECONDS} s"
    if len(nodes := probe.answers(done.stdout)) < count:
        return [], f"only {len(nodes)} of {count} nodes answered ({' '.join(done.stderr.split())[-500:]})"
    if problem := _too_few({node.name: node.granted for node in nodes}, needs):
        return [], problem
    for node in nodes:
        wanted = {**needs, "nodes": 1, "gpus": needs["gpus"] if node.has_nvidia_smi else 0}
        if lacks := missing(wanted, node.machine):
            return [], f"{node.name} lacked {', '.join(lacks)}"
    return nodes, ""


def _too_few(gpus: Mapping[str, int], needs: Mapping[str, Any]) -> str:
    if all(count >= needs["gpus"] for count in gpus.values()):
        return ""
    given = " + ".join(f"{count} on {name}" for name, count in gpus.items())
    return f"the allocation's GPUs were {given}, where each node needs {needs['gpus']}"
