"""Find the hardware that a notebook can use: this machine, the Slurm job around it, or a job of its own."""

import json
import os
import platform
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from ._cluster.monitor import FIRST_CONTACT_SECONDS, Result, RunJob, follow, retry
from ._cluster.scheduler import NodeGroup, Partition, SchedulerError
from ._cluster.slurm import SlurmScheduler, nodes, relayed
from ._cluster.survey import survey
from ._system import cpus
from ._system.layout import LABKIT, LESSONS_FILE, SETTINGS_FILE, WORKSPACE
from ._system.machine import Machine, detect
from ._system.words import say
from .claims import HEADLESS_VARIABLE
from .tiers import Needs, Tier, describe_gpus, first_fit, why_not

# In the workspace, which compute nodes must be able to see in any case.
JOBS = WORKSPACE / ".labkit"

# Those of the lesson's chosen tier, so that a job gets the kind of GPU that the tier is for.
tier_needs: Needs = {}


def choose_tier(tiers: Sequence[Tier], here: Machine | None = None) -> tuple[Tier | None, str]:
    """Choose the first tier that fits. Return it, and what the first tier lacks (or the last, if none fits)."""
    here = here or detect(tier.get("needs", {}) for tier in tiers)
    lacks = list[str]()
    for tier in tiers:
        tried: list[Machine] = []
        for machines in _candidates(tier, tiers, here):
            tried += machines
            if first_fit([tier], machines):
                return tier, (lacks or [""])[0]
        lacks.append(why_not(tier, tried))
    return None, lacks[-1]


@cache
def allocation() -> tuple[NodeGroup, ...]:
    return (_try_slurm(lambda: nodes.allocation(scheduler().settings)) if shutil.which("srun") else None) or ()


@cache
def partition() -> Partition | None:
    """Describe the partition, if jobs may be submitted. Under `bootcamp run` a lesson has only what it asked for."""
    if os.environ.get(HEADLESS_VARIABLE) or not (shutil.which("sbatch") or relayed.is_available()):
        return None
    return _try_slurm(scheduler().partition)


def scheduler() -> SlurmScheduler:
    path = LABKIT / SETTINGS_FILE
    return SlurmScheduler(json.loads(path.read_text(encoding="utf-8")) if path.exists() else {})


def job_runner() -> RunJob:
    return relayed.follow if relayed.is_available() else follow


def _candidates(tier: Tier, tiers: Sequence[Tier], here: Machine) -> Iterator[Sequence[Machine]]:
    """Yield the places to try, lazily, so that Slurm is asked only when this machine falls short."""
    yield [here]
    if not _is_launched(tier):
        return
    yield [replace(kind, tools=here.tools, packages=here.packages) for kind in allocation()]
    needs = [each.get("needs", {}) for each in tiers if _is_launched(each)]
    cluster = partition()
    if cluster:
        found = _try_slurm(lambda: survey(scheduler(), cluster, needs, JOBS, _print_survey, True, job_runner()))
        if found:
            yield found.groups


def _try_slurm(request: Callable[[], Result]) -> Result | None:
    """Return None if Slurm does not work: a machine with its commands but no cluster can still run lower tiers."""
    try:
        return retry(request, print, FIRST_CONTACT_SECONDS)
    except SchedulerError as error:
        # Its commands may be installed on a machine that belongs to no cluster.
        if "Could not establish a configuration source" not in str(error):
            print(f"Slurm cannot be used, so only this machine counts (restart the kernel to try again): {error}")
        return None


def _is_launched(tier: Tier) -> bool:
    return bool(tier.get("launched")) or tier.get("needs", {}).get("nodes", 1) > 1


def _print_survey(state: str) -> None:
    print(f"Asking a compute node what it has: {state}", flush=True)


def what_can_run() -> None:
    """Print each lesson of the workspace, with the tier that this machine would get."""
    lessons = json.loads((LABKIT / LESSONS_FILE).read_text(encoding="utf-8"))
    machine = detect(tier.get("needs", {}) for tiers in lessons.values() for tier in tiers)
    gpus = describe_gpus(machine.gpus) or say("machine.no_gpu")
    print(say("machine.has", cores=cpus.available(), gpus=gpus, python=platform.python_version()) + "\n")
    width = max(map(len, lessons), default=0)
    for lesson, tiers in lessons.items():
        chosen, lack = choose_tier(tiers, machine)
        if chosen is None:
            verdict = say("machine.cannot", lack=lack)
        elif chosen is tiers[0]:
            verdict = say("machine.full")
        else:
            key = "machine.omits" if chosen.get("omits") else "machine.reduced"
            verdict = say(key, tier=chosen["name"], what=chosen.get("omits")) + f"\n{'':{width}}  ({lack})"
        print(f"{lesson:{width}}  {verdict}")
