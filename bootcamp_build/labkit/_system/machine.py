"""Find the GPUs, programs and packages that this process may use."""

import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .subprocesses import capture


@dataclass(frozen=True)
class Gpu:
    """`id` selects it in CUDA_VISIBLE_DEVICES. For a MIG slice, `uuid` is the slice's and `card` the whole GPU's."""

    id: str
    uuid: str
    card: str
    name: str
    memory_mib: float
    capability: str
    driver: str


@dataclass(frozen=True)
class Machine:
    """`tools` and `packages` hold those that were asked about and found. `place` names it if it is not this one."""

    gpus: tuple[Gpu, ...] = ()
    nodes: int = 1
    tools: frozenset[str] = frozenset()
    packages: frozenset[str] = frozenset()
    place: str = ""


def software_in(needs: Iterable[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Collect the `tools` and `packages` that any of `needs` names."""
    needs = list(needs)
    return {key: sorted({name for each in needs for name in each.get(key, ())}) for key in ("tools", "packages")}


def detect(needs: Iterable[Mapping[str, Any]] = ()) -> Machine:
    wanted = software_in(needs)
    return Machine(
        gpus=visible_gpus(),
        tools=frozenset(filter(find_tool, wanted["tools"])),
        packages=frozenset(filter(_is_importable, wanted["packages"])),
    )


def cpu_model() -> str:
    with suppress(OSError):
        model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M)
        if model:
            return " ".join(model[1].split())
    return platform.machine()


def search_path() -> str:
    """Return PATH, with this interpreter's folder first unless `python` already means this interpreter."""
    path = os.environ.get("PATH", os.defpath)
    own = os.path.dirname(sys.executable)
    found = shutil.which("python", path=path) or shutil.which("python3", path=path) or ""
    return path if os.path.dirname(found) == own else os.pathsep.join([own, path])


def find_tool(name: str) -> str | None:
    return shutil.which(name, path=search_path())


def query_gpus(*fields: str) -> list[list[str]]:
    """Ask nvidia-smi for these fields. Return a row for each GPU, or none if there is no working driver."""
    table = _nvidia_smi(f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")
    rows = ([cell.strip() for cell in line.split(",")] for line in table.splitlines())
    return [row for row in rows if len(row) == len(fields)]


def number(reading: str) -> float | None:
    """Parse one of nvidia-smi's readings. Return None for [N/A]."""
    return float(reading) if re.fullmatch(r"\d+(\.\d+)?", reading) else None


def visible_gpus() -> tuple[Gpu, ...]:
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    if selection == "":
        return ()
    rows = query_gpus("index", "uuid", "name", "memory.total", "compute_cap", "driver_version")
    cards = [
        Gpu(index, uuid, uuid, name, number(memory) or 0, capability if number(capability) else "0.0", driver)
        for index, uuid, name, memory, capability, driver in rows
    ]
    return select_gpus(cards, mig_slices(cards, _nvidia_smi("-L")) if cards else [], selection)


def mig_slices(cards: Sequence[Gpu], listing: str) -> list[Gpu]:
    """Find the MIG slices in the output of `nvidia-smi -L`."""
    slices = []
    card = None
    for line in listing.splitlines():
        found = re.match(r"GPU (\d+):", line)
        if found:
            card = next((each for each in cards if each.id == found[1]), None)
        elif card and (found := re.match(r"\s+MIG (\S*?(\d+)gb\S*).*\(UUID: (\S+)\)", line)):
            profile, gigabytes, uuid = found.groups()
            memory = int(gigabytes) * 1e9 / 2**20
            slices.append(replace(card, id=uuid, uuid=uuid, name=f"{card.name} MIG {profile}", memory_mib=memory))
    return slices


def select_gpus(cards: Sequence[Gpu], slices: Sequence[Gpu], selection: str | None) -> tuple[Gpu, ...]:
    """Apply CUDA_VISIBLE_DEVICES as CUDA does: indices or unique UUID prefixes, up to the first that is wrong."""

    def parts(card: Gpu) -> list[Gpu]:
        return [each for each in slices if each.card == card.uuid] or [card]

    if selection is None:
        return tuple(part for card in cards for part in parts(card))
    chosen: list[Gpu] = []
    for word in (word.strip() for word in selection.split(",")):
        is_uuid = word.startswith(("GPU-", "MIG-"))
        named = [gpu for gpu in (*cards, *slices) if (gpu.uuid.startswith(word) if is_uuid else gpu.id == word)]
        if len(named) != 1:
            break
        for gpu in parts(named[0]):
            if all(gpu.uuid != other.uuid for other in chosen):
                chosen.append(replace(gpu, id=word) if gpu is named[0] else gpu)
    return tuple(chosen)


def _nvidia_smi(*arguments: str) -> str:
    try:
        done = capture(["nvidia-smi", *arguments], timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout if done.returncode == 0 else ""


def _is_importable(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False
