"""Choose the tier that fits a machine. The runner and the attendee's notebook both use this."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ._system.machine import Gpu, Machine
from ._system.words import Words, say

Needs = Mapping[str, Any]
Tier = Mapping[str, Any]
Kind = TypeVar("Kind", bound=Machine)


def first_fit(tiers: Sequence[Tier], machines: Sequence[Machine], env: Mapping[str, str] = os.environ) -> Tier | None:
    """Return the first tier that any of `machines` can run. They are alternatives, such as kinds of node."""
    usable = (tier for tier in tiers if not _unset_secrets(tier, env))
    return next((tier for tier in usable if fitting(tier.get("needs", {}), machines)), None)


def fitting(needs: Needs, machines: Sequence[Kind]) -> Kind | None:
    return next((machine for machine in machines if not missing(needs, machine)), None)


def missing(needs: Needs, machine: Machine) -> list[str]:
    """List what `machine` lacks, in words."""
    lacks = []
    if needs.get("nodes", 1) > machine.nodes:
        lacks.append(say("lacks.nodes", count=needs["nodes"], found=machine.nodes))
    if len(suitable_gpus(needs, machine.gpus)) < needs.get("gpus", 0):
        lacks.append(
            say("lacks.gpus", gpus=_describe_gpus(needs), found=describe_gpus(machine.gpus) or say("lacks.none"))
        )
    lacks += [say("lacks.tool", name=tool) for tool in needs.get("tools", ()) if tool not in machine.tools]
    lacks += [say("lacks.package", name=name) for name in needs.get("packages", ()) if name not in machine.packages]
    return lacks


def why_not(tier: Tier, machines: Sequence[Machine], env: Mapping[str, str] = os.environ) -> str:
    needs = tier.get("needs", {})
    closest = min(machines, key=lambda each: (len(missing(needs, each)), -len(each.gpus), -each.nodes))
    lacks = missing(needs, closest)
    variables = [say("lacks.variable", name=name) for name in _unset_secrets(tier, env)]
    reason = say("lacks.tier", tier=tier["name"], lacks=", ".join([*variables, *lacks]))
    return say("lacks.place", reason=reason, place=closest.place) if closest.place and lacks else reason


def _unset_secrets(tier: Tier, env: Mapping[str, str]) -> list[str]:
    """A secret is no part of a machine, since each job inherits it. CI sets one that it lacks to nothing."""
    return [name for name in tier.get("needs", {}).get("secrets", ()) if not env.get(name)]


def suitable_gpus(needs: Needs, gpus: Sequence[Gpu]) -> list[Gpu]:
    return [
        gpu
        for gpu in gpus
        if float(gpu.capability) >= float(needs.get("capability") or 0)
        and gpu.memory_mib * 2**20 / 1e9 >= (needs.get("gpu_memory") or 0) - 1e-6
        # A CUDA process sees one MIG slice at most.
        and (gpu.uuid == gpu.card or needs.get("gpus", 0) <= 1)
    ]


def describe_needs(needs: Needs, say: Words = say) -> str:
    described = _describe_gpus(needs, say) if needs.get("gpus") else say("hardware.cpu")
    if needs.get("nodes", 1) > 1:
        described = say("hardware.nodes", count=needs["nodes"], each=described)
    software = [*needs.get("tools", ()), *needs.get("packages", ()), *needs.get("secrets", ())]
    if software:
        described = say("hardware.software", hardware=described, software=", ".join(dict.fromkeys(software)))
    return described


def describe_gpus(gpus: Sequence[Gpu]) -> str:
    names = [gpu.name for gpu in gpus]
    return ", ".join(f"{names.count(name)} x {name}".removeprefix("1 x ") for name in dict.fromkeys(names))


def describe_hardware(gpus: Sequence[Gpu], cpu: str, nodes: int = 1) -> str:
    """Name the hardware that made a result. `gpus` are those of one node."""
    return (f"{nodes} nodes x " if nodes > 1 else "") + (describe_gpus(gpus) or f"CPU, {cpu}")


def _describe_gpus(needs: Needs, say: Words = say) -> str:
    gpus = say("hardware.gpus", count=needs["gpus"]) if needs["gpus"] > 1 else say("hardware.gpu")
    kinds = [say("hardware.capability", number=needs["capability"])] if needs.get("capability") else []
    if needs.get("gpu_memory"):
        kinds.append(f"{needs['gpu_memory']:.0f} GB")
    return say("hardware.kind", gpus=gpus, kind=f" {say('and')} ".join(kinds)) if kinds else gpus
