"""Write a batch script's #SBATCH lines and set-up, and its srun commands."""

import os
import re
import shlex

from ..scheduler import NodeGroup, Partition, SchedulerError, Settings
from .nodes import NODE_GPUS_VARIABLE
from .shares import Share, given_options, share_of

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
    share = share_of(settings, partition, group, gpus, may_share and nodes == 1)
    given = given_options(settings)
    asked: dict[str, object] = {"nodes": nodes, "ntasks-per-node": 1, **_gpu_options(settings, group, share)}
    if "cpus-per-gpu" not in given:
        asked["cpus-per-task"] = share.cpus
    if not given.keys() & {"mem", "mem-per-cpu", "mem-per-gpu"} and not share.is_whole_node:
        asked["mem"] = share.memory_mib and f"{share.memory_mib}M"
    asked |= {"time": minutes, "partition": partition.name}
    for key in ("account", "qos", "reservation"):
        asked[key] = settings.get(key) or os.environ.get(f"SBATCH_{key.upper()}")
    # Before 23.02, --nodelist gives a job every node of the list, however few it asked for.
    asked |= {"constraint": settings.get("constraint"), "exclude": partition.excluded}
    asked |= {"export": "ALL", "no-requeue": True}

    ours = {key: value for key, value in asked.items() if value and key not in settings.get("omit", ())}
    options = [f"--{key}" if value is True else f"--{key}={value}" for key, value in ours.items()]
    lines = ["#!/bin/bash", *(f"#SBATCH {_quoted(option)}" for option in (*options, *settings.get("options", ())))]
    set_up = _set_up(settings)
    if set_up:
        lines += ["# shellcheck disable=SC1090,SC2016", *set_up]
    if gpus and settings.get("node_gpus"):
        lines.append(f"export {NODE_GPUS_VARIABLE}={shlex.quote(settings['node_gpus'])}")
    return "\n".join([*lines, "set -e", ""])


def _gpu_options(settings: Settings, group: NodeGroup, share: Share) -> dict[str, object]:
    of_type = f"{group.gpu_type}:" if group.gpu_type else ""
    if share.shards:
        return {"gres": f"shard:{of_type}{share.shards}"}
    if not share.gpus:
        return {}
    if settings.get("node_gpus"):
        return {"exclusive": True}
    if settings.get("gpu_option") == "gres":
        return {"gres": f"gpu:{of_type}{share.gpus}"}
    # Never --gpus, which lets Slurm give one node seven and the other one.
    return {"gpus-per-node": f"{of_type}{share.gpus}"}


def srun(nodes: int, gpus: int, overlap: bool = False) -> str:
    """Return the command that starts one task on each node of the job that it is run in.

    Give `overlap` only from inside a step, which holds the job's resources. It loses any GPU on another socket.
    """
    # The job's own --export may have been narrow, and srun would inherit that.
    words = ["srun", *["--overlap"] * overlap, "--export=ALL", "--kill-on-bad-exit"]
    words += [f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"]
    # Slurm 22.05 and 23.02 do not pass the job's CPUs on unasked.
    words += ['${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"}']
    # One GPU may be a shard.
    return " ".join(words + ([f"--gres=gpu:{gpus}"] if gpus > 1 or (gpus > 0 and nodes > 1) else []))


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
