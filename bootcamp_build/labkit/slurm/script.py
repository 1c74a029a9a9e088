"""Write a batch script's #SBATCH lines and set-up, and its srun commands."""

import os
import re
import shlex

from ..scheduling.scheduler import NodeGroup, Partition, SchedulerError, Settings

_CPUS_FOR_EACH_GPU = 4
_CPUS_WITHOUT_A_GPU = 2
DEFINE_MODULE = """\
for init in /etc/profile.d/{modules,lmod,z00_lmod}.sh; do
    if ! type module >/dev/null 2>&1 && [ -r "$init" ]; then source "$init"; fi
done"""


def header(
    settings: Settings, partition: Partition, group: NodeGroup, nodes: int, gpus: int, minutes: int, may_share: bool
) -> str:
    if partition.max_minutes is not None and minutes > partition.max_minutes:
        problem = f"partition {partition.name} allows {partition.max_minutes} minutes, and this needs {minutes}"
        raise SchedulerError(f"{problem}; lower the timeout, or use another partition")
    # No more than the GPUs' share of the node, or its other GPUs would stand idle.
    cpus = min(_CPUS_FOR_EACH_GPU * gpus, group.cpus * gpus // len(group.gpus)) if gpus else _CPUS_WITHOUT_A_GPU
    asked: dict[str, object] = {"nodes": nodes, "ntasks-per-node": 1}
    of_type = f"{group.gpu_type}:" if group.gpu_type else ""
    if settings.get("shards") and may_share and (nodes, gpus) == (1, 1):
        asked["gres"], cpus = f"shard:{of_type}{settings['shards']}", min(cpus, _CPUS_WITHOUT_A_GPU)
    elif gpus:
        # Never --gpus, which lets Slurm give one node seven and the other one.
        asked["gpus-per-node"] = f"{of_type}{gpus}"
    asked |= {"cpus-per-task": max(1, min(cpus, group.cpus)), "time": minutes}
    asked["partition"] = partition.name
    for key in ("account", "qos", "reservation"):
        asked[key] = settings.get(key) or os.environ.get(f"SBATCH_{key.upper()}")
    # Before 23.02, --nodelist gives a job every node of the list, however few it asked for.
    asked |= {"constraint": settings.get("constraint"), "exclude": partition.excluded}

    if any(option.startswith("--cpus-per-gpu") for option in settings.get("options", ())):
        del asked["cpus-per-task"]
    options = [f"--{key}={value}" for key, value in asked.items() if value]
    options += ["--export=ALL", "--no-requeue", *settings.get("options", ())]
    lines = ["#!/bin/bash", *(f"#SBATCH {_quoted(option)}" for option in options)]
    if set_up := _set_up(settings):
        lines += ["# shellcheck disable=SC1090,SC2016", *set_up]
    return "\n".join([*lines, "set -e", ""])


def srun(nodes: int, gpus: int) -> str:
    """Return the command that starts one task on each node of the job that it is run in."""
    # --overlap, since this kernel may itself be a step. Slurm 22.05 and 23.02 do not pass the job's CPUs on unasked.
    words = ["srun", "--overlap", "--kill-on-bad-exit", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"]
    words += ['${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"}']
    return " ".join(words + ([f"--gpus-per-node={gpus}"] if gpus > 1 or (gpus > 0 and nodes > 1) else []))


def _set_up(settings: Settings) -> list[str]:
    lines = [DEFINE_MODULE] if settings.get("modules") else []
    lines += [f"module load {shlex.quote(name)} || exit" for name in settings.get("modules", ())]
    return lines + [f"export {name}={shlex.quote(value)}" for name, value in settings.get("env", {}).items()]


def _quoted(option: str) -> str:
    """Quote for sbatch, where, unlike in a shell, a backslash escapes inside any quotes."""
    name, equals, value = option.partition("=")
    if re.fullmatch(r"[\w@%+=:,./-]*", value):
        return option
    return name + equals + '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
