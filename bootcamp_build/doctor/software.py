"""Judge what is installed: PyTorch against the driver, the means of communication, the profiler, engines and Slurm."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from bootcamp_build.backends.engines import all_engines
from bootcamp_build.doctor import smi
from bootcamp_build.doctor.finding import Finding, Status, last_line
from bootcamp_build.doctor.on_node.facts import Facts
from bootcamp_build.gpu import known_errors

# The oldest driver for each major release of CUDA, from NVIDIA's guide to minor version compatibility.
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
_LEAST_CAPABILITY = {11: 3.5, 12: 5.0, 13: 7.5}
# The first of NVIDIA's monthly images with each.
_FIRST_IMAGE = {"25.08": 13, "23.01": 12, "20.06": 11}
_CAP_SYS_ADMIN = 21
_CAP_PERFMON = 38


def findings(facts: Facts, bases: Sequence[str], modules: Sequence[str]) -> Iterator[Finding]:
    """Judge a machine's software. `bases` are the book's base images, and `modules` its runners'."""
    torch = _answer(facts, "torch")
    driver = smi.parse(facts.output("smi")).driver or "".join(gpu.driver for gpu in facts.machine.gpus[:1])
    yield _pytorch(facts, torch, driver)
    yield _triton(facts, torch)
    yield from filter(None, (_image(base, driver, facts) for base in bases))
    yield _nccl(facts, torch)
    yield from (_mpi(facts), _ucx(facts), _infiniband(facts), _nsys(facts), _counters(facts), _modules(facts, modules))
    yield from _engines(facts)
    yield _sandbox(facts)
    yield _slurm(facts)


def _answer(facts: Facts, library: str) -> dict[str, Any]:
    with suppress(ValueError, IndexError):
        return dict(json.loads([line for line in facts.output(library).splitlines() if line.startswith('{"')][-1]))
    return {}


def cuda_of_image(base: str) -> int | None:
    month = re.search(r"(?:^|/)nvidia/(?!cuda|nvhpc)[\w-]+:(\d\d\.\d\d)\b", base)
    if month:
        return next((cuda for first, cuda in _FIRST_IMAGE.items() if month[1] >= first), None)
    named = re.search(r"cuda[:_-]?(\d\d)(?:\.\d|\b)|\bcu(\d\d)\d\b", base)
    return int(named[1] or named[2]) if named else None


def _needed(cuda: int, driver: str) -> int:
    """Return the driver that this CUDA needs, if `driver` is older, or else 0."""
    oldest = _OLDEST_DRIVER.get(cuda, 0)
    return oldest if driver and int(driver.split(".")[0]) < oldest else 0


def _pytorch(facts: Facts, torch: Mapping[str, str], driver: str) -> Finding:
    if not torch:
        error = last_line(facts.command_results.get("torch", (1, ""))[1])
        if not error or "No module named 'torch'" in error:
            return Finding("pytorch", "skipped", "not installed for this Python")
        return Finding("pytorch", "error", f"it cannot be imported: {error}", "install it afresh")
    name = f"{torch['version']}, for " + (f"CUDA {torch['cuda']}" if torch["cuda"] else "CPUs")
    if not facts.machine.gpus:
        return Finding("pytorch", "ok", name)
    if not torch["cuda"]:
        return Finding("pytorch", "error", f"{name}, cannot use the GPUs", "install a build for CUDA")
    if not torch["error"]:
        # A playbook that release 0.1 wrote runs no kernel.
        return Finding(
            "pytorch", "ok", f"{name}, {'runs a kernel' if torch.get('has_run') else 'starts on this driver'}"
        )
    needed = _needed(int(torch["cuda"].split(".")[0]), driver)
    if needed:
        fix = "update the driver, or install a build of PyTorch for an older CUDA"
        return Finding("pytorch", "error", f"{name}, needs driver {needed} or newer, and this is {driver}", fix)
    known = known_errors.explain(torch["error"])
    cause, fix = (known.cause, known.fix) if known else (last_line(torch["error"]), "see `dmesg | grep NVRM`")
    return Finding("pytorch", "error", f"{name}, cannot run a kernel: {cause}", fix)


def _triton(facts: Facts, torch: Mapping[str, str]) -> Finding:
    if not torch.get("has_run"):
        return Finding("triton", "skipped", "it needs a PyTorch that runs on a GPU")
    triton = _answer(facts, "triton")
    if "lacks" not in triton and facts.output("triton"):
        return Finding("triton", "skipped", "not installed for this Python")
    error = triton["error"] if triton else facts.command_results.get("triton", (1, "no answer"))[1] or "it died"
    if not error:
        return Finding("triton", "ok", f"{triton['version']}, compiles a kernel")
    lacks = triton.get("lacks")
    if lacks:
        cause = f"it lacks {' and '.join(lacks)}"
        fix = "install gcc and Python's headers (python3-dev on Debian)"
    else:
        cause, fix = known_errors.explain(error) or (last_line(error), "install the Triton that PyTorch asks for")
    # The machine's packages are those that a lesson needs.
    status: Status = "error" if "triton" in facts.machine.packages else "warning"
    return Finding("triton", status, f"it cannot compile, and so neither can torch.compile: {cause}", fix)


def _image(base: str, driver: str, facts: Facts) -> Finding | None:
    if not driver:
        return None
    cuda = cuda_of_image(base)
    if cuda not in _OLDEST_DRIVER or cuda is None:
        return None
    needed = _needed(cuda, driver)
    if needed:
        fix = "update the driver or use an older base; a data-centre GPU may get by on the image's cuda-compat"
        return Finding("image", "warning", f"{base} has CUDA {cuda}, which needs driver {needed}, not {driver}", fix)
    least = _LEAST_CAPABILITY.get(cuda, 0)
    old = next((gpu for gpu in facts.machine.gpus if 0 < float(gpu.capability) < least), None)
    if old:
        message = f"{base} has CUDA {cuda}, which needs compute capability {least}, and {old.name} has {old.capability}"
        return Finding("image", "warning", message, "use a base with an older CUDA")
    return Finding("image", "ok", f"{base} has CUDA {cuda}, which this driver runs")


def _nccl(facts: Facts, torch: Mapping[str, str]) -> Finding:
    if torch.get("nccl"):
        return Finding("nccl", "ok", f"{torch['nccl']}, in PyTorch")
    if torch.get("cuda") and facts.machine.gpus:
        return Finding("nccl", "warning", "this PyTorch has no NCCL", "install PyTorch's own build for Linux")
    return Finding("nccl", "skipped", "it comes with PyTorch's builds for CUDA")


def _mpi(facts: Facts) -> Finding:
    if "mpi" not in facts.command_results:
        return Finding("mpi", "skipped", "mpirun is not on PATH")
    text = facts.output("mpi")
    if not text:
        error = last_line(facts.command_results["mpi"][1])
        return Finding("mpi", "warning", f"mpirun fails: {error}", "load MPI's module")
    name = "Open MPI" if "Open" in text else "MPICH" if "HYDRA" in text else "MPI"
    aware = {"true": ", CUDA-aware", "false": ", not CUDA-aware"}.get(facts.output("mpi build").rpartition(":")[2], "")
    return Finding("mpi", "ok", f"{name} {_version(text)}{aware}")


def _ucx(facts: Facts) -> Finding:
    text = facts.output("ucx")
    if not text:
        return Finding("ucx", "skipped", "ucx_info is not on PATH")
    if facts.machine.gpus and "cuda_copy" not in facts.output("ucx transports"):
        fix = "install ucx-cuda, if MPI is to pass GPU buffers; NCCL does not need it"
        return Finding("ucx", "warning", f"{_version(text)}, with no CUDA transport", fix)
    return Finding("ucx", "ok", _version(text))


def _infiniband(facts: Facts) -> Finding:
    states = {path: text for path, text in facts.files.items() if re.fullmatch("/sys/class/infiniband/.*/state", path)}
    if not states:
        return Finding("infiniband", "skipped", "no adapter, so NCCL uses sockets between nodes")
    active = [path.removesuffix("state") for path, text in states.items() if text.endswith("ACTIVE")]
    waiting = [path.split("/")[4] for path, text in states.items() if text.endswith(("INIT", "ARMED"))]
    if waiting:
        message = f"{', '.join(waiting)} has a link, but is not active"
        return Finding("infiniband", "warning", message, "check that a subnet manager runs, with sminfo")
    if not active:
        return Finding("infiniband", "warning", "every port is down", "check the cables and the switch, with ibstat")
    if 0 <= facts.figures.get("memlock", -1) < 2**30:
        fix = (
            "make the soft memlock limit unlimited in /etc/security/limits.conf; for Slurm, give slurmd "
            "LimitMEMLOCK=infinity, and put PropagateResourceLimitsExcept=MEMLOCK in slurm.conf"
        )
        return Finding("infiniband", "warning", "too little memory may be locked for RDMA", fix)
    rates = sorted({facts.files.get(f"{port}rate", "an unknown rate") for port in active})
    return Finding("infiniband", "ok", f"{len(active)} of {len(states)} ports active, at {' and '.join(rates)}")


def _nsys(facts: Facts) -> Finding:
    if "profile" not in facts.command_results:
        return Finding("nsys", "warning", "not found", "install Nsight Systems, if a lesson profiles")
    elsewhere = "" if facts.paths.get("nsys") else facts.paths["nsys elsewhere"]
    to_path = f"add {elsewhere.removesuffix('/nsys')} to PATH" if elsewhere else ""
    status, text = facts.command_results["profile"]
    if status:
        cause = "it leaves only a .qdstrm file" if "qdstrm" in text else last_line(text)
        fix = "install the libraries that its importer needs (libdw1 on Debian), and check that TMPDIR is writable"
        # On PATH, lessons would choose the tier that needs it, and fail.
        level: Status = "warning" if elsewhere else "error"
        return Finding("nsys", level, f"it cannot write a report: {cause}", "; ".join(filter(None, [fix, to_path])))
    if elsewhere:
        return Finding("nsys", "warning", f"it works, but is not on PATH: {elsewhere}", to_path)
    return Finding("nsys", "ok", f"{_version(facts.output('nsys'))}, writes reports")


def _counters(facts: Facts) -> Finding:
    setting = re.search(r"RmProfilingAdminOnly: (\d)", facts.files.get("/proc/driver/nvidia/params", ""))
    if not setting:
        return Finding("counters", "skipped", "the driver's settings cannot be read here")
    if setting[1] != "0":
        held = re.search(r"CapEff:\s*(\w+)", facts.files.get("/proc/self/status", ""))
        may = held and int(held[1], 16) & (1 << _CAP_SYS_ADMIN | 1 << _CAP_PERFMON)
        fix = "for ncu and GPU metrics, put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d"
        whom = "this user, but not to ordinary ones" if may else "administrators only"
        return Finding("counters", "warning", f"the GPU's performance counters are open to {whom}", fix)
    level = facts.files.get("/proc/sys/kernel/perf_event_paranoid", "")
    if level.isdecimal() and int(level) > 2:
        return Finding("counters", "warning", "nsys may not sample CPUs", "run `sysctl kernel.perf_event_paranoid=2`")
    return Finding("counters", "ok", "open to every user")


def _modules(facts: Facts, modules: Sequence[str]) -> Finding:
    status, text = facts.command_results.get("modules", (127, ""))
    if status == 127:
        return Finding("modules", "skipped", "there is no `module` command")
    if status:
        fix = "correct the runner's modules; `module avail` lists them"
        return Finding("modules", "warning", f"a runner's module cannot be loaded here: {last_line(text)}", fix)
    return Finding("modules", "ok", f"{', '.join(modules)} can be loaded" if modules else "the `module` command works")


def _engines(facts: Facts) -> Iterator[Finding]:
    found = [name for name, value in {**facts.files, **facts.paths}.items() if value]
    for each in all_engines():
        engine = each.name
        fix = each.gpu_setup_fix(facts.output(each.name), found)
        status, text = facts.command_results.get(engine, (0, ""))
        if engine not in facts.command_results:
            yield Finding(engine, "skipped", "not on PATH")
        elif status or not _version(text):
            fix = "if you mean to use it, start its service and join its group"
            yield Finding(engine, "warning", f"it does not work for this user: {last_line(text)}", fix)
        elif facts.machine.gpus and fix:
            yield Finding(engine, "warning", f"{_version(text)}, is not set up for GPUs", fix)
        else:
            yield Finding(engine, "ok", _version(text) + (", is set up for GPUs" if facts.machine.gpus else ""))


def _sandbox(facts: Facts) -> Finding:
    if "sandbox" not in facts.command_results:
        return Finding("sandbox", "warning", "bubblewrap is not installed", "install it, for seats and for grading")
    status, text = facts.command_results["sandbox"]
    if status:
        fix = "let ordinary users make user namespaces, or run seats with --container"
        return Finding("sandbox", "warning", f"bubblewrap does not work: {last_line(text)}", fix)
    return Finding("sandbox", "ok", "bubblewrap works")


def _slurm(facts: Facts) -> Finding:
    if "slurm" not in facts.command_results:
        return Finding("slurm", "skipped", "scontrol is not on PATH")
    text = facts.command_results["slurm"][1]
    if " is UP" not in text:
        fix = "if you mean to use it, check slurm.conf, slurmctld and munge"
        return Finding("slurm", "warning", f"the controller does not answer: {last_line(text.partition('*')[0])}", fix)
    return Finding("slurm", "ok", "the controller answers")


def _version(text: str) -> str:
    return "".join(re.findall(r"\d+(?:\.\d+){1,2}", text)[:1])
