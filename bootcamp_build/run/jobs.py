"""A unit of work with its tier and its machine, and the key under which its result is cached."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from bootcamp_build.labkit._system.files import digest_of
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.schema import Tier
from bootcamp_build.model.unit import Unit
from bootcamp_build.run.cache.own_code import code_digest
from bootcamp_build.run.host import Host
from bootcamp_build.run.plan import Plan


@dataclass(frozen=True)
class Job:
    """`unit` is the plan's, or its starter. `inputs` digests each thing that could change the result."""

    unit: Unit
    plan: Plan
    tier: Tier
    host: Host
    inputs: Mapping[str, str]
    env: Mapping[str, str]
    secrets: Mapping[str, str] = field(repr=False)

    @classmethod
    def of(cls, unit: Unit, plan: Plan, host: Host, env: Mapping[str, str], secrets: Mapping[str, str]) -> Self:
        """`env` and `secrets` are the runner's, and beat the unit's. The tier's secrets come from this process."""
        tier = plan.tier
        assert tier
        gpus = {(gpu.name, gpu.driver) for machine in host.machines for gpu in machine.gpus}
        inputs = {
            **unit.digests,
            "parameters": digest_of(plan.params),
            "tier": tier.name,
            "edition": unit.edition,
            "installed packages": digest_of([host.versions(), host.packages]),
            "tools": digest_of([host.tools.get(tool) for tool in tier.needs.tools]),
            "image": host.kernel.identity if host.kernel else "",
            "CPU": host.cpu,
            "GPU or driver": digest_of(sorted(gpus)),
            "runner": digest_of(host.settings),
            "bootcamp": code_digest(bool(host.image)),
        }
        all_secrets = {name: os.environ[name] for name in tier.needs.secrets if name in os.environ}
        all_secrets |= {name: value for name, value in unit.secrets.items() if name not in env}
        all_secrets |= secrets
        public = {name: value for name, value in {**unit.env, **env}.items() if name not in all_secrets}
        return cls(unit, plan, tier, host, inputs, public, all_secrets)

    @property
    def name(self) -> str:
        return self.unit.id + (" (starter)" if self.is_starter else "")

    @property
    def is_starter(self) -> bool:
        return self.unit.edition == "attendee"

    @property
    def relative_folder(self) -> str:
        """A path of its own, which lies inside no other job's."""
        lab = self.unit.copy.lab
        name = self.unit.copy.notebook.removeprefix(f"{lab}/").removesuffix(".ipynb")
        top = self.unit.submission.key if self.unit.submission else self.unit.edition
        return f"{top}/{lab}/{name.replace('/', '+')}"

    @property
    def key(self) -> str:
        return digest_of(self.inputs)

    @property
    def cells(self) -> Sequence[Cell]:
        """The cells to execute. A starter has nothing to prove after its last check."""
        checks = [number for number, cell in enumerate(self.unit.cells, 1) if "check" in cell.tags]
        return self.unit.cells[: checks[-1]] if checks and self.is_starter else self.unit.cells

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.unit.outputs, *self.tier.outputs]))
