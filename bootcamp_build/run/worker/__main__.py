"""Run the lesson in FOLDER as a batch job: check what each node was given, supervise it, and write the result."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bootcamp_build.backends.schedulers import find_scheduler
from bootcamp_build.labkit._cluster.scheduler import BatchScheduler, SchedulerError
from bootcamp_build.labkit._cluster.survey import NodeInfo, parse_answers, probe_command
from bootcamp_build.labkit.tiers import describe_hardware, missing

from .protocol import AllocationResult, Request, WorkerResult
from .supervisor import supervise

_ANSWER_SECONDS = 120


def run_in_allocation(folder: Path, request: Request) -> bool:
    """Run the lesson if the allocation has what it needs. Return False if the job was stopped."""
    scheduler = find_scheduler(request.scheduler)
    needs = request.needs
    assert isinstance(scheduler, BatchScheduler)
    nodes, problem = _inspect(scheduler, needs)
    lost = [name for name in request.secrets if name not in os.environ]
    if lost:
        problem = f"{scheduler.title} did not pass {', '.join(lost)} on to the job"
    if problem:
        AllocationResult(problem=f"{problem}, so the lesson was not started").write(folder)
        return True
    allocation = scheduler.allocation()
    own = next((node for node in nodes if node.name == allocation.node), nodes[0])
    gpus = own.machine.gpus[: needs["gpus"]]
    # The scheduler's variables would otherwise stop at a container's wall.
    env = {**allocation.variables, **request.env}
    if not supervise(folder, replace(request, env=env, gpus=[gpu.uuid for gpu in gpus], cpus=allocation.cpus)):
        return False

    result = WorkerResult.read(folder)
    is_sound = result and result.ending == "finished" and not any(cell["error"] for cell in result.cells)
    # A lesson notices a dead node or GPU minutes before the scheduler does, and must not be blamed for it.
    problem = "" if is_sound else _inspect(scheduler, needs)[1]
    unseen = ", ".join(node.name for node in nodes if needs["gpus"] and not node.has_nvidia_smi)
    source = scheduler.title if scheduler.counts_gpus() else "the runner's node_gpus"
    AllocationResult(
        problem=problem and f"the lesson failed, and by then {problem}",
        hardware=describe_hardware(gpus, own.cpu, len(nodes)),
        driver=gpus[0].driver if gpus else "",
        warnings=[f"no nvidia-smi on {unseen}, so only {source} vouches for the GPUs"] if unseen else [],
        nodes=[node.name for node in nodes],
        sizes=AllocationResult.sizes_in(folder, request),
    ).write(folder)
    return True


def _inspect(scheduler: BatchScheduler, needs: Mapping[str, Any]) -> tuple[Sequence[NodeInfo], str]:
    """Ask each node what it has. Return their answers, or what is wrong."""
    count = scheduler.allocation().nodes
    if count < needs["nodes"]:
        return [], f"the allocation had {count} of the {needs['nodes']} nodes"
    # Asked of the controller first, since srun refuses some uneven allocations without saying why.
    with suppress(SchedulerError):
        if count > 1 and scheduler.counts_gpus():
            problem = _too_few(scheduler.granted_gpus(), needs)
            if problem:
                return [], problem
    try:
        done = scheduler.run_on_each_node(probe_command(needs["tools"], needs["packages"]), _ANSWER_SECONDS)
    except subprocess.TimeoutExpired:
        return [], f"the nodes did not answer within {_ANSWER_SECONDS} s"
    nodes = parse_answers(done.stdout)
    if len(nodes) < count:
        return [], f"only {len(nodes)} of {count} nodes answered ({' '.join(done.stderr.split())[-500:]})"
    if scheduler.counts_gpus():
        problem = _too_few({node.name: node.granted for node in nodes}, needs)
        if problem:
            return [], problem
    for node in nodes:
        wanted = {**needs, "nodes": 1, "gpus": needs["gpus"] if node.has_nvidia_smi else 0}
        lacks = missing(wanted, node.machine)
        if lacks:
            return [], f"{node.name} lacked {', '.join(lacks)}"
    return nodes, ""


def _too_few(gpus: Mapping[str, int], needs: Mapping[str, Any]) -> str:
    if all(count >= needs["gpus"] for count in gpus.values()):
        return ""
    given = " + ".join(f"{count} on {name}" for name, count in gpus.items())
    return f"the allocation's GPUs were {given}, where each node needs {needs['gpus']}"


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    request = Request.read(folder)
    if not request:
        sys.exit(f"{folder} holds no request; is the book's _build folder shared with this node?")
    sys.exit(not run_in_allocation(folder, request))
