"""Decide, as a pure function of a unit and a machine, what runs on which tier and what is skipped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bootcamp_build.diagnostics import UsageError, choices, did_you_mean
from bootcamp_build.formats import yaml_source
from bootcamp_build.labkit._system.machine import Machine
from bootcamp_build.labkit.tiers import first_fit, why_not
from bootcamp_build.model.schema import Tier, plain_value
from bootcamp_build.model.unit import Unit
from bootcamp_build.run.options import RunOptions


@dataclass(frozen=True)
class Plan:
    """`tier` is None if the unit is skipped. `reason` says why, or why the tier is a reduced one."""

    unit: Unit
    tier: Tier | None
    reason: str = ""
    params: Mapping[str, Any] = field(default_factory=dict)


def check_options(units: Sequence[Unit], options: RunOptions) -> None:
    """Refuse a parameter or a tier that no unit has."""
    params = sorted({name for unit in units for name in unit.params})
    tiers = [tier.name for unit in units for tier in unit.tiers]
    faults = [
        f"no chosen lesson has a parameter '{name}'; {did_you_mean(name, params, f'they have {choices(params)}')}"
        for name in options.params
        if name not in params
    ]
    if options.tier is not None and options.tier not in tiers:
        fix = did_you_mean(options.tier, tiers, f"they have {choices(tiers)}")
        faults.append(f"no chosen lesson has a tier '{options.tier}'; {fix}")
    if faults:
        raise UsageError(*faults)


def plan(unit: Unit, machines: Sequence[Machine], options: RunOptions, variables: Mapping[str, str]) -> Plan:
    """Choose a unit's tier and parameters. The secrets that a tier needs are looked for among `variables`."""
    if unit.skip_reason or unit.fault:
        return Plan(unit, None, unit.skip_reason or "it cannot be read")
    offered = [tier.for_labkit() for tier in unit.tiers]
    is_forced = options.tier is not None and unit.has_named_tiers
    allowed = [tier for tier in offered if not is_forced or tier["name"] == options.tier]
    if not allowed:
        return Plan(unit, None, f"it has no tier {options.tier}")
    chosen = first_fit(allowed, machines, variables)
    if chosen is None:
        return Plan(unit, None, "; ".join(why_not(tier, machines, variables) for tier in allowed))

    tier = unit.tiers[offered.index(dict(chosen))]
    defaults = {**unit.params, **tier.params}
    params = {name: _typed(name, value, defaults[name]) for name, value in options.params.items() if name in defaults}
    if chosen is offered[0] or unit.has_guessed_tiers:
        return Plan(unit, tier, "", params)
    cause = f"--tier {tier.name} was given" if is_forced else why_not(offered[0], machines, variables)
    omits = tier.omits or f"what only tier {offered[0]['name']} does"
    return Plan(unit, tier, f"omits {omits.rstrip('.')}; {cause}", params)


def _typed(name: str, value: Any, default: Any) -> Any:
    try:
        is_yaml = isinstance(value, str) and not isinstance(default, str)
        return plain_value(yaml_source.parse_value(value) if is_yaml else value)
    except ValueError as error:
        raise UsageError(f"-p {name}={value}: {error}") from error
