"""Run a program on the simulated GPU of driver.c, and count what it asks that GPU to do."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..programs import Program, Run, call, scratch

# Without these, GCC's runtime uses the CPU when it finds no GPU, and says nothing.
GPU_OR_FAIL = {"ACC_DEVICE_TYPE": "nvidia", "OMP_TARGET_OFFLOAD": "MANDATORY"}


class Launch(NamedTuple):
    kernel: str
    blocks: int
    threads: int


@dataclass(frozen=True)
class Traffic:
    """The copies are given by their bytes."""

    uploads: list[int]
    downloads: list[int]
    launches: list[Launch]

    @property
    def copied(self) -> int:
        return sum(self.uploads) + sum(self.downloads)


@cache
def _folder() -> Path:
    folder = scratch()
    options = ["-O1", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    call(["gcc", *options, Path(__file__).with_name("driver.c"), "-ldl"], "The simulator does not compile")
    return folder


def variables() -> dict[str, str]:
    """Return the environment variables that give a program the simulated GPU."""
    return {"LD_PRELOAD": str(_folder() / "libcuda.so.1"), **GPU_OR_FAIL}


def switch_on() -> None:
    """Give it to every program that this notebook starts from now on."""
    os.environ.update(variables())
    print("This machine's programs get a simulated GPU. It counts copies, but its times mean nothing.")


def watch(program: Program, side: int, rounds: int) -> tuple[Run, Traffic]:
    log = scratch() / "log"
    log.touch()
    # The runtime uploads small variables in one buffer, whose gaps would otherwise hold zeros by luck.
    env = {**variables(), "SIMULATOR_LOG": str(log), "MALLOC_PERTURB_": "192"}
    # With more threads, a race would change a check's advice from one run to the next.
    env["OMP_THREAD_LIMIT"] = "1"
    run = program.run(side, rounds, env)
    traffic = Traffic([], [], [])
    for kind, *rest in map(str.split, log.read_text().splitlines()):
        if kind == "launch":
            name, blocks, rows, lanes = rest
            traffic.launches.append(Launch(name.split("$")[0].split("_MOD_")[-1], int(blocks), int(rows) * int(lanes)))
        else:
            (traffic.uploads if kind == "upload" else traffic.downloads).append(int(rest[0]))
    return run, traffic
