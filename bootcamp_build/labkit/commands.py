"""Print shell commands and run them where their hardware is, with their output in the cell."""

import os
import re
import shlex
import signal
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from . import places
from .machine import Machine, search_path, visible_gpus
from .slurm import job, script
from .tiers import describe_needs, fitting

Route = Literal["here", "srun", "sbatch"]
DEFAULT_MINUTES = 10

_LAUNCH_VARIABLE = "LABKIT_LAUNCH"
_OF_THIS_STEP = re.compile(r"TMPDIR|SLURM_((CPU|MEM)_BIND.*|GPUS|GPUS_PER_TASK|TRES_PER_TASK|DISTRIBUTION)")


def run(command: str, gpus: int = 0, env: Mapping[str, str] | None = None, minutes: int = DEFAULT_MINUTES) -> None:
    """Run a shell command on one node that has `gpus` GPUs, and raise if it fails. An interrupt ends all of it.

    `minutes` is the time limit if it has to be submitted as a job.
    """
    if route(1, gpus) == "srun":
        command = f"{srun(1, gpus)} bash -c {shlex.quote(command)}"
    run_script(command, 1, gpus, env or {}, minutes)


def route(nodes: int, gpus: int) -> Route | None:
    needs = {"nodes": nodes, "gpus": gpus}
    if fitting(needs, [Machine(visible_gpus() if gpus else ())]):
        return "here"
    if fitting(needs, places.allocation()):
        return "srun"
    return "sbatch" if (cluster := places.partition()) and fitting(needs, cluster.kinds) else None


def srun(nodes: int, gpus: int) -> str:
    """Starts one task on each node of the job that it is run in."""
    # --overlap, since this kernel may itself be a step. Slurm 22.05 and 23.02 do not pass the job's CPUs on unasked.
    words = ["srun", "--overlap", "--kill-on-bad-exit", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"]
    words += ['${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"}']
    return " ".join(words + ([f"--gpus-per-node={gpus}"] if gpus > 1 or (gpus > 0 and nodes > 1) else []))


def for_other_nodes(env: Mapping[str, str]) -> dict[str, str]:
    """Without this node's temporary folder, or what srun would take for options of ours."""
    return {name: value for name, value in env.items() if not _OF_THIS_STEP.fullmatch(name)}


def run_script(body: str, nodes: int, gpus: int, variables: Mapping[str, str], minutes: int) -> None:
    """`body` must use srun itself if it needs more than the node that it starts on."""
    env = {**os.environ, "PATH": search_path(), "PYTHONUNBUFFERED": "1", **variables}
    if (way := route(nodes, gpus)) is None:
        needs = describe_needs({"nodes": nodes, "gpus": gpus})
        raise RuntimeError(f"this needs {needs}, which neither this machine nor Slurm has to give; use a lower tier")
    if way != "here":
        env = for_other_nodes(env)
    if way == "sbatch":
        _submit(body, nodes, gpus, env, minutes)
    else:
        print(f"$ {body}" if "\n" not in body else f"$ bash -e <<'END'\n{body}\nEND", flush=True)
        _run_here(["bash", "-e", "-o", "pipefail", "-c", body], env)


def _submit(body: str, nodes: int, gpus: int, env: dict[str, str], minutes: int) -> None:
    cluster = places.partition()
    assert cluster
    needs = {"nodes": nodes, "gpus": gpus}
    quality = {key: places.tier_needs.get(key) for key in ("capability", "gpu_memory")}
    kind = fitting(needs | quality, cluster.kinds) or fitting(needs, cluster.kinds)
    assert kind
    head = script.head(places.settings(), cluster, kind, nodes, gpus, min(minutes, cluster.most_minutes or minutes))
    body = f"set -o pipefail\ncd {shlex.quote(os.getcwd())}\n{body}"
    print(f"$ sbatch <<'END'\n{head}{body}\nEND", flush=True)
    job.follow(head, body, places.JOBS, _show, lambda state: _show(f"Slurm: {state}\n"), env)


def _show(text: str) -> None:
    print(text, end="", flush=True)


def _run_here(command: Sequence[str], env: Mapping[str, str]) -> None:
    mark = uuid.uuid4().hex
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(  # type: ignore[call-overload]
        command, env={**env, _LAUNCH_VARIABLE: mark}, start_new_session=True, **pipes
    )
    try:
        for line in process.stdout:
            _show(line.decode(errors="replace"))
        process.wait()
    finally:
        if process.returncode != 0:
            _end_all(process, mark)
        process.stdout.close()
    if process.returncode:
        raise RuntimeError(f"the command exited with status {process.returncode}; the first error above is the cause")


def _end_all(launcher: "subprocess.Popen[bytes]", mark: str) -> None:
    with suppress(ProcessLookupError):
        os.killpg(launcher.pid, signal.SIGTERM)
    # In this time srun ends its tasks on other nodes, and torchrun its ranks.
    deadline = time.monotonic() + 3
    with suppress(KeyboardInterrupt):
        while (launcher.poll() is None or _marked(mark)) and time.monotonic() < deadline:
            time.sleep(0.05)
    launcher.kill()
    # torchrun gives each rank a session of its own, and a rank that is stuck in NCCL ignores SIGTERM.
    deadline = time.monotonic() + 10
    while (survivors := _marked(mark)) and time.monotonic() < deadline:
        for pid in survivors:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.05)
    launcher.wait()


def _marked(mark: str) -> list[int]:
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"{_LAUNCH_VARIABLE}={mark}".encode() in environment.read_bytes():
                found.append(int(environment.parent.name))
    return found
