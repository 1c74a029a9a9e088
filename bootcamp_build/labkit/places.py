"""Where a notebook's work can run: on this machine, in the Slurm job around it, or in a job of its own."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from .claims import HEADLESS_VARIABLE
from .machine import Machine, detect
from .slurm import Settings, nodes, survey
from .slurm.commands import Answer, SlurmError, retry
from .tiers import Needs, Tier, first_fit, why_not

SETTINGS_FILE = "cluster.json"
# In the workspace, which compute nodes must be able to see in any case.
JOBS = Path(__file__).absolute().parent.parent / ".labkit"

# Those of the lesson's chosen tier, so that a job gets the kind of GPU that the tier is for.
tier_needs: Needs = {}

_PATIENCE_SECONDS = 60


def choose(tiers: Sequence[Tier], here: Machine | None = None) -> tuple[Tier | None, str]:
    """The first tier that fits, and what the first of all lacks (or the last, if none fits)."""
    here, lacks = here or detect(tier.get("needs", {}) for tier in tiers), list[str]()
    for tier in tiers:
        tried: list[Machine] = []
        for machines in _candidates(tier, tiers, here):
            tried += machines
            if first_fit([tier], machines):
                return tier, (lacks or [""])[0]
        lacks.append(why_not(tier, tried))
    return None, lacks[-1]


@cache
def allocation() -> tuple[nodes.Nodes, ...]:
    return (_asked(nodes.allocation) if shutil.which("srun") else None) or ()


@cache
def partition() -> nodes.Partition | None:
    """None if jobs cannot be submitted. Under `bootcamp run` they may not be: a lesson has what its tier asked for."""
    if os.environ.get(HEADLESS_VARIABLE) or not shutil.which("sbatch"):
        return None
    return _asked(lambda: nodes.partition(settings()))


def settings() -> Settings:
    path = Path(__file__).with_name(SETTINGS_FILE)
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def _candidates(tier: Tier, tiers: Sequence[Tier], here: Machine) -> Iterator[Sequence[Machine]]:
    """Lazily, so that Slurm is asked only when this machine falls short."""
    yield [here]
    if not _is_launched(tier):
        return
    yield [replace(kind, tools=here.tools, packages=here.packages) for kind in allocation()]
    needs = [each.get("needs", {}) for each in tiers if _is_launched(each)]
    cluster = partition()
    if cluster and (found := _asked(lambda: survey.surveyed(settings(), cluster, needs, JOBS, _say_surveying))):
        yield found.kinds


def _asked(ask: Callable[[], Answer]) -> Answer | None:
    """A machine may have Slurm's commands but no working cluster, and can still run the lower tiers."""
    try:
        return retry(ask, print, _PATIENCE_SECONDS)
    except SlurmError as error:
        # Its commands may be installed on a machine that belongs to no cluster.
        if "Could not establish a configuration source" not in str(error):
            print(f"Slurm cannot be used, so only this machine counts (restart the kernel to try again): {error}")
        return None


def _is_launched(tier: Tier) -> bool:
    return bool(tier.get("launched")) or tier.get("needs", {}).get("nodes", 1) > 1


def _say_surveying(state: str) -> None:
    print(f"Asking a compute node what it has: {state}", flush=True)
