"""Print shell commands and run them where their hardware is, with their output in the cell."""

import os
import shlex
import signal
import subprocess
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from . import resources
from ._cluster import rank_errors
from ._cluster.scheduler import JobRequest
from ._cluster.slurm import script
from ._cluster.slurm.commands import for_other_nodes, is_in_a_step
from ._cluster.slurm.nodes import NODE_GPUS_VARIABLE
from ._cluster.slurm.shares import share_of
from ._system import cpus
from ._system.machine import Machine, search_path, visible_gpus
from ._system.subprocesses import capture, popen
from .tiers import describe_needs, fitting

Route = Literal["here", "srun", "sbatch"]
DEFAULT_MINUTES = 10

_LAUNCH_VARIABLE = "LABKIT_LAUNCH"


def run(command: str, gpus: int = 0, env: Mapping[str, str] | None = None, minutes: int = DEFAULT_MINUTES) -> None:
    """Run a shell command on one node that has `gpus` GPUs, and raise if it fails. An interrupt ends all of it.

    `minutes` is the time limit if it has to be submitted as a job.
    """
    if route(1, gpus) == "srun":
        command = f"{srun(1, gpus)} bash -c {shlex.quote(command)}"
    run_script(command, 1, gpus, env or {}, minutes)


def route(nodes: int, gpus: int) -> Route | None:
    """Choose the first way to get that hardware. Return None if there is none."""
    needs = {"nodes": nodes, "gpus": gpus}
    # In salloc's shell, any GPUs in sight are the login node's.
    is_outside_its_job = "SLURM_JOB_ID" in os.environ and "SLURMD_NODENAME" not in os.environ
    if gpus and is_outside_its_job and fitting(needs, resources.allocation()):
        return "srun"
    if fitting(needs, [Machine(visible_gpus() if gpus else ())]):
        return "here"
    if fitting(needs, resources.allocation()):
        return "srun"
    cluster = resources.partition()
    return "sbatch" if cluster and fitting(needs, cluster.groups) else None


def srun(nodes: int, gpus: int) -> str:
    """Return the srun command for a script that needs this hardware, to suit the job that the script will run in."""
    is_declared = NODE_GPUS_VARIABLE in os.environ or resources.scheduler().settings.get("node_gpus")
    return script.srun(nodes, 0 if is_declared else gpus, needs_overlap(nodes, gpus))


def needs_overlap(nodes: int, gpus: int) -> bool:
    return is_in_a_step() and route(nodes, gpus) == "srun"


def cpus_on_each_node(nodes: int, gpus: int) -> int:
    """Count the CPUs that a script with this hardware will have."""
    way = route(nodes, gpus)
    if way == "sbatch":
        partition, group, *_ = _request(nodes, gpus, DEFAULT_MINUTES)
        return share_of(resources.scheduler().settings, partition, group, gpus, nodes == 1).cpus
    if way == "srun":
        return min(group.cpus for group in resources.allocation() if not group.gpus)
    threads = os.environ.get("OMP_NUM_THREADS", "")
    return int(threads) if threads.isdecimal() else cpus.available()


def run_script(body: str, nodes: int, gpus: int, variables: Mapping[str, str], minutes: int) -> None:
    """Run a script where its hardware is. `body` must call srun itself to reach more than its first node."""
    env = {**os.environ, "PATH": search_path(), "PYTHONUNBUFFERED": "1", rank_errors.VARIABLE: "1", **variables}
    way = route(nodes, gpus)
    if way is None:
        needs = describe_needs({"nodes": nodes, "gpus": gpus})
        raise RuntimeError(f"this needs {needs}, which neither this machine nor Slurm has to give; use a lower tier")
    if way != "here":
        env = for_other_nodes(env)
    if gpus > 1 and needs_overlap(nodes, gpus):
        _require_reachable_gpus(nodes, gpus, env)
    output = rank_errors.RankErrorFilter(_show)
    try:
        if way == "sbatch":
            _submit(body, nodes, gpus, env, minutes, output.feed)
        else:
            print(f"$ {body}" if "\n" not in body else f"$ bash -e <<'END'\n{body}\nEND", flush=True)
            _run_here(["bash", "-e", "-o", "pipefail", "-c", body], env, output.feed)
    except RuntimeError as error:
        # Slurm's own reasons, such as a time limit, come before what they did to the ranks.
        if type(error) is RuntimeError or str(error).endswith("failed"):
            cause = output.conclude()
            if cause:
                raise type(error)(cause) from None
        raise
    finally:
        output.flush()


def _require_reachable_gpus(nodes: int, gpus: int, env: Mapping[str, str]) -> None:
    """Before Slurm 26.05.3, an overlapping step silently gets only the GPUs that are near the job's cores."""
    done = capture(["bash", "-c", f"{srun(nodes, gpus)} printenv CUDA_VISIBLE_DEVICES"], env=env)
    fewest = min((len(line.split(",")) for line in done.stdout.split()), default=gpus)
    if fewest < gpus:
        raise RuntimeError(
            f"from inside a step, Slurm passes on only {fewest} of the {gpus} GPUs, since the job has no core near the "
            "others; start this notebook from sbatch or salloc without srun, or ask for more CPUs"
        )


def _request(nodes: int, gpus: int, minutes: int) -> JobRequest:
    cluster = resources.partition()
    assert cluster
    needs = {"nodes": nodes, "gpus": gpus}
    quality = {key: resources.tier_needs.get(key) for key in ("capability", "gpu_memory")}
    group = fitting(needs | quality, cluster.groups) or fitting(needs, cluster.groups)
    assert group
    return JobRequest(cluster, group, nodes, gpus, cluster.capped(minutes))


def _submit(body: str, nodes: int, gpus: int, env: dict[str, str], minutes: int, show: Callable[[str], None]) -> None:
    slurm = resources.scheduler()
    request = _request(nodes, gpus, minutes)
    body = f"set -o pipefail\ncd {shlex.quote(os.getcwd())}\n{body}"
    print(f"$ sbatch <<'END'\n{slurm.header(*request)}{body}\nEND", flush=True)
    resources.job_runner()(slurm, request, body, resources.JOBS, show, lambda state: _show(f"Slurm: {state}\n"), env)


def _show(text: str) -> None:
    print(text, end="", flush=True)


def _run_here(command: Sequence[str], env: Mapping[str, str], show: Callable[[str], None]) -> None:
    mark = uuid.uuid4().hex
    process = popen(command, env={**env, _LAUNCH_VARIABLE: mark}, stdout=subprocess.PIPE, start_new_session=True)
    assert process.stdout
    try:
        for line in process.stdout:
            show(line.decode(errors="replace"))
        process.wait()
    finally:
        if process.returncode != 0:
            _kill_tree(process, mark)
        process.stdout.close()
    if process.returncode:
        raise RuntimeError(f"the command exited with status {process.returncode}; the first error above is the cause")


def _kill_tree(launcher: "subprocess.Popen[bytes]", mark: str) -> None:
    with suppress(ProcessLookupError):
        os.killpg(launcher.pid, signal.SIGTERM)
    # In this time srun ends its tasks on other nodes, and torchrun its ranks.
    deadline = time.monotonic() + 3
    with suppress(KeyboardInterrupt):
        while (launcher.poll() is None or _find_marked(mark)) and time.monotonic() < deadline:
            time.sleep(0.05)
    launcher.kill()
    # torchrun gives each rank a session of its own, and a rank that is stuck in NCCL ignores SIGTERM.
    deadline = time.monotonic() + 10
    while (survivors := _find_marked(mark)) and time.monotonic() < deadline:
        for pid in survivors:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.05)
    launcher.wait()


def _find_marked(mark: str) -> list[int]:
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"{_LAUNCH_VARIABLE}={mark}".encode() in environment.read_bytes():
                found.append(int(environment.parent.name))
    return found
