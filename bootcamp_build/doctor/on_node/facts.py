"""Collect facts about a machine. Nothing is judged here, and nothing is left changed."""

import glob
import json
import os
import resource
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bootcamp_build.labkit._cluster.slurm.script import DEFINE_MODULE
from bootcamp_build.labkit._system.machine import Machine, detect, find_tool
from bootcamp_build.labkit._system.subprocesses import capture

from . import gpu_monitor

MARK = "bootcamp doctor: "

_SECONDS = 120
_COMMANDS = {
    "smi": ["nvidia-smi", "-q"],
    "topology": ["nvidia-smi", "topo", "-m"],
    "fabric manager": ["nv-fabricmanager", "--version"],
    "fabric service": ["systemctl", "is-active", "nvidia-fabricmanager"],
    "mpi": ["mpirun", "--version"],
    "mpi build": ["sh", "-c", "ompi_info --parsable --all | grep mpi_built_with_cuda_support:value"],
    "ucx": ["ucx_info", "-v"],
    "ucx transports": ["sh", "-c", "ucx_info -d | grep Transport:"],
    "slurm": ["scontrol", "ping"],
    "sandbox": ["bwrap", "--unshare-user-try", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"],
}
_FILES = (
    "/proc/driver/nvidia/params", "/proc/sys/kernel/perf_event_paranoid", "/proc/self/status",
    "/sys/class/infiniband/*/ports/*/state", "/sys/class/infiniband/*/ports/*/rate",
)  # fmt: skip
_PRESENT = ("/proc/driver/nvidia-nvswitch/devices/*", "/dev/nvidia-nvswitch[0-9]*", "/dev/nvidia[0-9]*")
_CDI_FILES = ("/etc/cdi/*", "/var/run/cdi/*")
_CDI_KIND = "nvidia.com/gpu"
_NSYS_PLACES = (
    "/usr/local/cuda*/bin", "/opt/nvidia/nsight-systems*/*/target-linux-*",
    "/opt/nvidia/hpc_sdk/*/*/profilers/Nsight_Systems/bin", "/opt/nvidia/nsight-compute/*/host/target-linux-*",
)  # fmt: skip


@dataclass(frozen=True)
class Facts:
    """`command_results` has each installed program's exit status and output. `figures` lacks what is unknown."""

    node: str
    machine: Machine = field(default_factory=Machine)
    command_results: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    paths: Mapping[str, str] = field(default_factory=dict)
    figures: Mapping[str, float] = field(default_factory=dict)
    gpu_tests: Sequence[Mapping[str, Any]] = ()

    def output(self, name: str) -> str:
        """Return a command's output, or nothing unless it succeeded."""
        status, text = self.command_results.get(name, (1, ""))
        return "" if status else text


def report(request: Mapping[str, Any]) -> None:
    print(f"\n{MARK}{json.dumps(asdict(collect(**request)), default=sorted)}")


def collect(
    needs: Sequence[Mapping[str, Any]],
    folder: str,
    modules: Sequence[str],
    gpu_test: bool,
    engines: Mapping[str, Sequence[str]],
    system: str = "",
    gpu_check: str = "",
) -> Facts:
    """Examine this machine. `folder` is the book's, `engines` has version commands, and `system` holds /proc.

    `gpu_check` is the text of the script that runs a kernel.
    """
    places = (path for place in _NSYS_PLACES for path in sorted(glob.glob(f"{system}{place}/nsys"), reverse=True))
    paths = {name: find_tool(name) or "" for name in ("nsys", "nvidia-container-runtime-hook", "nvidia-cdi-hook")}
    paths |= {"nsys elsewhere": next(places, ""), "book": folder if os.path.isfile(f"{folder}/book.yml") else ""}
    loads = "".join(f"\nmodule load {shlex.quote(name)} || exit 1" for name in modules)
    try_modules = ["bash", "-c", f"{DEFINE_MODULE}\ntype module >/dev/null || exit 127{loads}"]
    commands = {**_COMMANDS, **engines, "modules": try_modules}
    machine = detect(needs)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        # Triton reads a kernel's source from its file.
        script = Path(scratch, "gpu_check.py")
        script.write_text(gpu_check, encoding="utf-8")
        for library in ("torch", "triton") if machine.gpus else ("torch",):
            commands[library] = [sys.executable, str(script), library]
        profiled = pool.submit(_try_nsys, paths["nsys"] or paths["nsys elsewhere"])
        answers = dict(zip(commands, pool.map(_run, commands.values()), strict=True)) | profiled.result()
    return Facts(
        node=os.environ.get("SLURMD_NODENAME") or socket.gethostname(),
        machine=machine,
        command_results={name: answer for name, answer in answers.items() if answer},
        files=_read(system),
        paths=paths,
        figures=_figures(paths["book"] or os.path.expanduser("~")),
        gpu_tests=[gpu_monitor.run(gpu) for gpu in machine.gpus if gpu_test],
    )


def _run(command: Sequence[str]) -> tuple[int, str] | None:
    program = find_tool(command[0])
    if not program:
        return None
    try:
        done = capture([program, *command[1:]], cwd="/", stderr=subprocess.STDOUT, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return 124, f"{os.path.basename(program)} did not answer in {_SECONDS} s"
    except OSError as error:
        return 126, str(error)
    return done.returncode, done.stdout.strip()


def _try_nsys(nsys: str) -> dict[str, tuple[int, str] | None]:
    """Make a trial report. With a library missing, nsys exits with 0 and leaves only a .qdstrm file."""
    if not nsys:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        quick = ["--trace=nvtx", "--sample=none", "--cpuctxsw=none", f"--output={folder}/trial"]
        _, text = _run([nsys, "profile", *quick, "true"]) or (1, "")
        return {"nsys": _run([nsys, "--version"]), "profile": (int(not glob.glob(f"{folder}/*.nsys-rep")), text[-500:])}


def _read(system: str) -> dict[str, str]:
    found = {path: "" for pattern in _PRESENT for path in glob.glob(system + pattern)}
    for pattern in (*_FILES, *_CDI_FILES):
        for path in glob.glob(system + pattern):
            with suppress(OSError), open(path, errors="replace") as file:
                found[path] = file.read().strip()
                if pattern in _CDI_FILES:
                    # It is long, and all that matters is whose devices it describes.
                    found[path] = _CDI_KIND if _CDI_KIND in found[path] else ""
    return {path.removeprefix(system): text for path, text in sorted(found.items())}


def _figures(folder: str) -> dict[str, float]:
    # The soft limit is the one that binds, and the one that Slurm passes on from the login node.
    figures: dict[str, float] = {"memlock": resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]}
    for name, path in (("shm", "/dev/shm"), ("disk", folder)):
        with suppress(OSError):
            figures[name] = shutil.disk_usage(path).free
    with suppress(OSError), tempfile.TemporaryDirectory(dir=folder, prefix=".bootcamp-") as trial:
        # Workspaces and Python's imports are many small files, which is what slows a shared file system.
        started = time.monotonic()
        count = 0
        while count < 200 and time.monotonic() - started < 3:
            count += 1
            with open(f"{trial}/{count}", "wb") as file:
                file.write(bytes(4096))
        figures["seconds a file"] = (time.monotonic() - started) / count
    return figures
