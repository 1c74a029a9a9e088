"""Describe the machine or the cluster, and its software, for reports and for the cache key."""

import os
import platform
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from bootcamp_build.backends.engines import Image
from bootcamp_build.backends.kernel import Kernel
from bootcamp_build.backends.relay import RELAYED_COMMANDS
from bootcamp_build.labkit._system import cpus
from bootcamp_build.labkit._system.files import digest
from bootcamp_build.labkit._system.machine import Machine, cpu_model, detect, find_tool
from bootcamp_build.labkit.tiers import Needs

_REPORTED_PACKAGES = ("torch", "torchao", "triton", "tensorflow", "jax", "cupy", "numpy", "ipykernel")
_FROM_THE_HOST = frozenset({"nvidia-smi", *RELAYED_COMMANDS})


@dataclass(frozen=True)
class Host:
    """`machines` are alternatives: this machine alone, or a partition's kinds of node.

    `packages` lists each installed distribution as name-version, `tools` identifies each program file, and `settings`
    are those of the runner that could change a result.
    """

    machines: Sequence[Machine]
    runner: str
    settings: Mapping[str, Any]
    cpu: str
    cores: int
    packages: tuple[str, ...]
    tools: Mapping[str, str]
    kernel: Kernel | None = None

    @classmethod
    def detect(cls, needs: Sequence[Needs], runner: str, settings: Mapping[str, Any]) -> Self:
        machine = detect(needs)
        return cls([machine], runner, settings, cpu_model(), cpus.available(), _packages(), _identities(machine))

    @classmethod
    def of_cluster(cls, groups: Sequence[Machine], runner: str, settings: Mapping[str, Any]) -> Self:
        """Describe a partition. Its nodes run this very interpreter, so its packages are theirs."""
        return cls(groups, runner, settings, "", 0, _packages(), _identities(groups[0]))

    def with_kernel(self, kernel: Kernel) -> Self:
        """Return this host with the kernel's software in place of its own."""
        machines = [as_the_kernel_sees(each, kernel) for each in self.machines]
        tools = {} if isinstance(kernel, Image) else self.tools
        return replace(self, machines=machines, packages=tuple(kernel.installed), tools=tools, kernel=kernel)

    @property
    def image(self) -> Image | None:
        return self.kernel if isinstance(self.kernel, Image) else None

    @property
    def image_label(self) -> str:
        """The image's engine and identity, for people to compare."""
        return f"{self.image.engine} {digest(self.image.identity.encode())[:12]}" if self.image else ""

    def versions(self, driver: str = "") -> dict[str, str]:
        installed = dict(package.partition("-")[::2] for package in reversed(self.packages))
        reported = sorted(name for name in installed if name.split("_cuda")[0] in _REPORTED_PACKAGES)
        python = self.kernel.python if self.kernel else platform.python_version()
        found = {"python": python} | {name: installed[name] for name in reported}
        return found | ({"driver": driver} if driver else {})

    def for_report(self) -> dict[str, Any]:
        gpus = max((machine.gpus for machine in self.machines), key=len)
        return {
            "runner": self.runner,
            "nodes": max(machine.nodes for machine in self.machines),
            "system": platform.platform(),
            "cpu": self.cpu,
            "cores": self.cores,
            "gpus": [{"name": gpu.name, "memory_mib": gpu.memory_mib, "capability": gpu.capability} for gpu in gpus],
            "versions": self.versions(gpus[0].driver if gpus else ""),
            "image": self.image_label,
            "packages": list(self.packages),
        }


def as_the_kernel_sees(machine: Machine, kernel: Kernel) -> Machine:
    tools, packages = (frozenset(kernel.software.get(key, ())) for key in ("tools", "packages"))
    if not isinstance(kernel, Image):
        return replace(machine, packages=packages)
    tools |= machine.tools & _FROM_THE_HOST
    return replace(machine, tools=tools, packages=packages, place="a container")


def outside_the_image(needs: Needs, is_contained: bool) -> dict[str, Any]:
    """Return what the machine itself must have, if an image brings the software."""
    outside = {"tools": sorted(_FROM_THE_HOST & set(needs["tools"])), "packages": []}
    return {**needs, **(outside if is_contained else {})}


def _packages() -> tuple[str, ...]:
    # A folder's name gives name and version far faster than importlib.metadata reads them.
    found: list[str] = []
    # The first entry is where we were started from, which the kernel does not see.
    for folder in dict.fromkeys(sys.path if sys.flags.safe_path else sys.path[1:]):
        with suppress(OSError):
            names = sorted(os.listdir(folder))
            found += [name.rpartition(".")[0].lower() for name in names if name.endswith((".dist-info", ".egg-info"))]
    return tuple(found)


def _identities(machine: Machine) -> dict[str, str]:
    """Identify each tool by its file. One that only the nodes have is known by its name alone."""
    found = dict.fromkeys(machine.tools, "")
    for tool in found:
        path = find_tool(tool)
        if path:
            path = os.path.realpath(path)
            status = os.stat(path)
            found[tool] = f"{path} {status.st_size} {status.st_mtime_ns}"
    return found
