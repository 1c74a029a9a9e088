"""The set-up cell of every lesson: seeds, tier and parameters."""

import atexit
import copy
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from . import resources
from ._notebook import jupyter
from ._system import cpus
from ._system.machine import search_path, visible_gpus
from ._system.words import say
from .claims import TIER_VARIABLE
from .data import provide
from .seeds import seed_everything
from .tiers import Tier, describe_gpus

PARAMS_VARIABLE = "LABKIT_PARAMS"

_HERE = os.path.dirname(os.path.abspath(__file__))
# Read once: `start` sets the variable for child processes, and running the cell again must choose afresh.
_GIVEN_TIER = os.environ.get(TIER_VARIABLE)
_params: dict[str, Any] = {}
_overrides: dict[str, Any] = {}


def start(
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
    tiers: Sequence[Tier] = ({"name": "full"},),
    tier: str | None = None,
    data: Sequence[str] = (),
) -> None:
    """Seed the random generators, and choose the first of `tiers` that fits this machine, or the one named `tier`.

    The data sets named in `data` are fetched if need be.
    """
    _reach_child_processes()
    cpus.follow_limit()
    seed_everything(seed)
    # PyTorch 2.13's profiler otherwise prints two lines of its own log each time it runs.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    names = [each["name"] for each in tiers]
    if tier is not None and tier not in names:
        raise ValueError(f"this lesson has no tier {tier!r}; it has {', '.join(names)}")
    wanted = tier or _GIVEN_TIER
    chosen = tiers[names.index(wanted)] if wanted in names else _choose(tiers)
    os.environ[TIER_VARIABLE] = chosen["name"]
    resources.tier_needs = chosen.get("needs", {})
    _overrides.clear()
    _overrides.update({**chosen.get("params", {}), **json.loads(os.environ.get(PARAMS_VARIABLE, "{}"))})
    _params.clear()
    _params.update({**(params or {}), **_overrides})
    jupyter.prepare()
    provide(data)

    if len(tiers) > 1:
        print(say("setup.tier", tier=chosen["name"]))
        if chosen.get("omits"):
            print(say("setup.omits", what=chosen["omits"].rstrip(".")))
    if _params:
        print(say("setup.parameters"), ", ".join(f"{name}={value!r}" for name, value in _params.items()))


def param(name: str) -> Any:
    """Return a parameter's value on the chosen tier, or None if only another tier sets it."""
    return copy.deepcopy(_params.get(name))


def overrides() -> dict[str, Any]:
    """Return the parameters that the chosen tier or `bootcamp run -p` sets."""
    return copy.deepcopy(_overrides)


def tier() -> str:
    """Return the name of the chosen tier. Child scripts may ask too."""
    return os.environ.get(TIER_VARIABLE, "")


def _choose(tiers: Sequence[Tier]) -> Tier:
    if not tiers[0].get("needs"):
        return tiers[0]
    chosen, lack = resources.choose_tier(tiers)
    if chosen is None:
        print(say("setup.unfit", lack=lack))
    elif lack:
        print(say("setup.reduced", lack=lack))
    elif gpus := visible_gpus():
        print(f"GPU: {describe_gpus(gpus)}.")
    return chosen or tiers[-1]


def _reach_child_processes() -> None:
    workspace = os.path.dirname(_HERE)
    # The set-up cell found us through "..", which a later %cd would redirect.
    sys.path[:] = dict.fromkeys(workspace if set(folder.split("/")) == {".."} else folder for folder in sys.path)
    if os.pathsep in workspace:
        workspace = _link_without_a_colon(workspace)
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    os.environ["PYTHONPATH"] = os.pathsep.join(
        dict.fromkeys([os.path.join(workspace, "labkit", "startup"), workspace, *inherited])
    )
    os.environ["PATH"] = search_path()


@cache
def _link_without_a_colon(folder: str) -> str:
    """Return a temporary link to a folder, since PYTHONPATH has no way to escape its separator."""
    parent = tempfile.mkdtemp(prefix="labkit-")
    atexit.register(shutil.rmtree, parent, ignore_errors=True)
    link = os.path.join(parent, "workspace")
    os.symlink(folder, link)
    return link
