"""What the doctor makes of a machine's answers."""

import json
from dataclasses import replace

import pytest
from smi_forms import NO_FABRIC, NOT_JOINED, query, topology

from bootcamp_build import examining
from bootcamp_build.doctor import gpu_rates, hardware, software, storage
from bootcamp_build.doctor.on_node.facts import Facts
from bootcamp_build.labkit._system.machine import Gpu, Machine

PORT, PARAMS = "/sys/class/infiniband/mlx5_0/ports/1/", "/proc/driver/nvidia/params"
NOTICE = " [Deprecated; will be removed in CUDA 14.0. Use KMD Version instead]"


def torch(**changes):
    sound = {"version": "2.11.0", "cuda": "13.0", "nccl": "2.28.9", "error": "", "has_run": not changes}
    return 0, "a warning\n" + json.dumps(sound | changes)


def triton(**changes):
    return {"triton": (0, json.dumps({"version": "3.6.0", "lacks": [], "error": ""} | changes))}


def smi(**form):
    return {"smi": (0, query(**form))}


SOUND = Facts(
    "node",
    Machine(tuple(Gpu(str(n), f"GPU-{n}", f"GPU-{n}", "H100", 81559, "9.0", "580.65.06") for n in range(8))),
    command_results=smi()
    | triton()
    | {
        "topology": (0, topology()),
        "fabric manager": (0, "Fabric Manager version is : 580.65.06"),
        "fabric service": (0, "active"),
        "torch": torch(),
        "mpi": (0, "mpirun (Open MPI) 4.1.6\n\nReport bugs"),
        "mpi build": (0, "mca:mpi:base:param:mpi_built_with_cuda_support:value:true"),
        "ucx": (0, "# Library version: 1.15.0\n# Library path: /lib/libucs.so.0"),
        "ucx transports": (0, "#      Transport: tcp\n#      Transport: cuda_copy"),
        "nsys": (0, "NVIDIA Nsight Systems version 2025.3.1.0"),
        "profile": (0, ""),
        "modules": (0, ""),
        "sandbox": (0, ""),
        "docker": (0, "28.2.2 nvidia runc"),
        "podman": (0, "podman version 4.3.1"),
        "apptainer": (0, "apptainer version 1.4.5"),
        "slurm": (0, "Slurmctld(primary) at head is UP"),
    },
    files={
        "/dev/nvidia-nvswitch0": "",
        "/etc/cdi/nvidia.yaml": "nvidia.com/gpu",
        PARAMS: "ResmanDebugLevel: 1\nRmProfilingAdminOnly: 0",
        f"{PORT}state": "4: ACTIVE",
        f"{PORT}rate": "400 Gb/sec (4X NDR)",
    },
    paths={"nsys": "/usr/bin/nsys", "book": "/book"},
    figures={"shm": 8e9, "disk": 1e11, "memlock": -1, "seconds a file": 1e-4},
)
A100 = NO_FABRIC | {"GPU Recovery Action": "Requested functionality has been deprecated"}
OLD_DRIVER = smi(driver="550.90.07") | {"fabric manager": (0, "550.90.07")}
# Each is a change to the sound machine, and what must then be the only findings that are not ok.
CHANGES = {
    "none": ({}, {}),
    "driver 610's header": ({"run": smi(driver="580.65.06" + NOTICE, cuda="13.3" + NOTICE)}, {}),
    "A100s, with no fabric": ({"run": smi(every=A100) | {"topology": (0, topology(link=lambda *_: "NV12"))}}, {}),
    "bridged pairs": ({"run": {"topology": (0, topology(link=lambda a, b: "NV12" if a ^ b == 1 else "SYS"))}}, {}),
    "PCIe cards": (
        {"run": smi(every=NO_FABRIC) | {"topology": (0, topology(link=lambda *_: "NODE"))},
         "files": {"/dev/nvidia-nvswitch0": None}},
        {"fabric": "skipped: no NVSwitch"},
    ),
    "fabric manager never up": ({"run": smi(every=NOT_JOINED)}, {"fabric": "error: every GPU has not joined"}),
    "one GPU not joined": ({"run": smi(third={"Fabric/Status": "Timeout"})}, {"fabric": "error: GPU 2 has not"}),
    "fabric manager died": ({"run": {"fabric service": (3, "failed")}}, {"fabric": "error: not running"}),
    "no systemd": ({"run": {"fabric service": (1, "System has not been booted with systemd")}}, {}),
    "fabric manager of another version": (
        {"run": {"fabric manager": (0, "Fabric Manager version is : 580.82.07")}},
        {"fabric": "error: is 580.82.07, but the driver is 580.65.06"},
    ),
    "A100s with no manager": ({"run": smi(every=A100) | {"fabric manager": None}}, {"fabric": "warning: in sight"}),
    "a link down": (
        {"run": {"topology": (0, topology(link=lambda *pair: "NV17" if 5 in pair else "NV18"))}},
        {"topology": "warning: GPU 5 has fewer"},
    ),
    "ECC errors": ({"run": smi(third={"ECC Errors/Volatile/DRAM Uncorrectable": "1"})}, {"ecc": "error: GPU 2"}),
    "on Ampere": ({"run": smi(third={"ECC Errors/Volatile/SRAM Uncorrectable": "1"})}, {"ecc": "error: GPU 2"}),
    "on Volta": ({"run": smi(third={"ECC Errors/Volatile/Double Bit/Total": "1"})}, {"ecc": "error: GPU 2"}),
    "worn out": ({"run": smi(third={"Remapped Rows/Remapping Failure Occurred": "Yes"})}, {"ecc": "error: repair"}),
    "a remap pending": ({"run": smi(third={"Remapped Rows/Pending": "Yes"})}, {"ecc": "warning: reset of GPU 2"}),
    "a reset wanted": ({"run": smi(third={"GPU Recovery Action": "Drain and Reset"})}, {"ecc": "warning: reset"}),
    "ECC off": ({"run": smi(every={"ECC Mode/Current": "Disabled"})}, {"ecc": "warning: off on every GPU"}),
    "MIG": (
        {"run": smi(third={"MIG Mode/Current": "Enabled", "MIG Mode/Pending": "Enabled"})},
        {"mig": "warning: on for GPU 2"},
    ),
    "MIG pending": ({"run": smi(third={"MIG Mode/Pending": "Enabled"})}, {"mig": "warning: next reset"}),
    "no persistence": ({"run": smi(third={"Persistence Mode": "Disabled"})}, {"persistence": "warning: GPU 2"}),
    "exclusive": ({"run": smi(third={"Compute Mode": "Exclusive_Process"})}, {"compute-mode": "warning: GPU 2"}),
    "memory held": ({"run": smi(third={"FB Memory Usage/Used": "40000 MiB"})}, {"memory": "warning: GPU 2"}),
    "power brake": (
        {"run": smi(third={"Clocks Event Reasons/HW Slowdown/HW Power Brake Slowdown": "Active"})},
        {"clocks": "warning: slows GPU 2"},
    ),
    "narrow slot": ({"run": smi(third={"PCI/GPU Link Info/Link Width/Current": "8x"})}, {"clocks": "warning: PCIe"}),
    "old driver": (
        {"run": OLD_DRIVER | {"torch": torch(error="too old")}},
        {"pytorch": "error: needs driver 580 or newer, and this is 550.90.07", "image": "warning: needs driver 580",
         "triton": "skipped"},
    ),
    "old driver, with cuda-compat": ({"run": OLD_DRIVER}, {"image": "warning: CUDA 13"}),
    "error 802": (
        {"run": {"torch": torch(error="802: system not yet initialized")}},
        {"pytorch": "error: fabric", "triton": "skipped"},
    ),
    "no kernel for this GPU": (
        {"run": {"torch": torch(error="CUDA error: no kernel image is available for execution on the device")}},
        {"pytorch": "error: not compiled for this GPU", "triton": "skipped"},
    ),
    "no headers": ({"run": triton(lacks=["Python.h"], error="gcc returned 1")}, {"triton": "warning: lacks Python.h"}),
    "no libcuda": ({"run": triton(error="libcuda.so cannot found!")}, {"triton": "warning: driver's library"}),
    "Triton dies": ({"run": {"triton": (-11, "")}}, {"triton": "warning: it died"}),
    "no Triton": ({"run": {"triton": (0, '{"error": ""}')}}, {"triton": "skipped: not installed"}),
    "a cloud's 8 lanes": ({"run": smi(every={"PCI/GPU Link Info/Link Width/Current": "8x"})}, {}),
    "1 lane": ({"run": smi(every={"PCI/GPU Link Info/Link Width/Current": "1x"})}, {"clocks": "warning: PCIe"}),
    "PyTorch for CPUs": (
        {"run": {"torch": torch(cuda=None, nccl="")}},
        {"pytorch": "error: CPUs", "nccl": "skipped", "triton": "skipped"},
    ),
    "UCX without CUDA": ({"run": {"ucx transports": (0, "# Transport: tcp")}}, {"ucx": "warning: no CUDA"}),
    "no subnet manager": ({"files": {f"{PORT}state": "2: INIT"}}, {"infiniband": "warning: mlx5_0"}),
    "no cable": ({"files": {f"{PORT}state": "1: DOWN"}}, {"infiniband": "warning: down"}),
    "memlock": ({"figures": {"memlock": 2**23}}, {"infiniband": "warning: locked"}),
    "counters": ({"files": {PARAMS: "RmProfilingAdminOnly: 1"}}, {"counters": "warning: administrators only"}),
    "no report": ({"run": {"profile": (1, "Generated: x.qdstrm")}}, {"nsys": "error: .qdstrm"}),
    "a module": ({"run": {"modules": (1, "ERROR: no 'cuda/9'")}}, {"modules": "warning: cuda/9"}),
    "engines": (
        {"run": {"docker": (0, "28.2.2 runc")}, "files": {"/etc/cdi/nvidia.yaml": None}},
        {"docker": "warning: not set up", "podman": "warning: not set up"},
    ),
    "Docker with the hook alone": ({"run": {"docker": (0, "28.2.2 runc")}, "paths": {"nvidia-cdi-hook": "/x"}}, {}),
    "no controller": ({"run": {"slurm": (1, "Slurmctld(primary) at head is DOWN\n***")}}, {"slurm": "warning: DOWN"}),
    "storage": (
        {"figures": {"shm": 64e6, "disk": 5e8, "seconds a file": 0.05}},
        {"shm": "warning: 64 MB", "disk": "error: 0.5 GB", "folder": "warning: slow"},
    ),
    "not shared": ({"paths": {"book": ""}}, {"folder": "warning: not shared"}),
}  # fmt: skip


def judged(facts, granted=8):
    own = software.findings(facts, ["nvcr.io/nvidia/pytorch:26.02-py3"], [])
    return [*hardware.findings(facts, granted), *own, *storage.findings(facts)]


@pytest.mark.parametrize("name", CHANGES)
def test_each_fault_is_found_with_a_fix_and_nothing_else_is(name):
    changes, expected = CHANGES[name]
    changes = {"command_results" if part == "run" else part: values for part, values in changes.items()}
    merged = {part: getattr(SOUND, part) | values for part, values in changes.items()}
    parts = {
        part: {key: value for key, value in values.items() if value is not None} for part, values in merged.items()
    }
    found = {each.check: each for each in judged(replace(SOUND, **parts)) if each.status != "ok"}
    assert found.keys() == expected.keys()
    for check, words in expected.items():
        status, _, part = words.partition(": ")
        assert (found[check].status, part in found[check].message) == (status, True), found[check]
        assert found[check].fix or status == "skipped"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 570.124", "do not fit"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", "not loaded"),
        ("Unable to determine the device handle for GPU0: 0000:01:00.0: Unknown Error", "no longer answers"),
        ("nvidia-smi did not answer in 60 s", "did not answer"),
    ],
)
def test_a_driver_that_fails_is_an_error(output, cause):
    driver = judged(Facts("node", command_results={"smi": (9, output)}))[0]
    assert (driver.check, driver.status, cause in driver.message) == ("driver", "error", True)


def test_a_gpu_that_slurm_counts_and_the_driver_lacks_is_an_error():
    assert [each.message for each in judged(SOUND, granted=9) if each.status != "ok"] == [
        "8 x H100, where Slurm counts 9"
    ]


def test_an_image_too_new_for_the_gpu_is_named():
    machine = Machine(tuple(replace(gpu, name="V100", capability="7.0") for gpu in SOUND.machine.gpus))
    (found,) = (each for each in judged(replace(SOUND, machine=machine)) if each.status != "ok")
    assert (found.check, "needs compute capability 7.5, and V100 has 7.0" in found.message) == ("image", True)


def test_part_of_a_card_is_not_held_to_a_whole_ones_rates():
    names = ["GRID A100D-20C", "NVIDIA A10-8Q", "NVIDIA A100-SXM4-40GB", "NVIDIA GB200"]
    assert [gpu_rates.peaks_of(name).get("tflops") for name in names] == [None, None, 312, 2500]


def test_the_cuda_of_an_image_is_read_from_its_name():
    names = {
        "nvcr.io/nvidia/pytorch:25.06-py3": 12, "nvcr.io/nvidia/pytorch:25.08-py3": 13, "nvidia/pytorch:22.12": 11,
        "nvidia/cuda:12.4.1-devel-ubuntu22.04": 12, "pytorch/pytorch:2.5.1-cuda11.8-cudnn9-runtime": 11,
        "nvcr.io/nvidia/nvhpc:25.11-devel-cuda12.9": 12, "python:3.12-slim": None, "ubuntu:24.04": None,
    }  # fmt: skip
    assert {name: software.cuda_of_image(name) for name in names} == names


def test_a_log_is_explained_in_order_and_each_failure_once(book):
    lines = {
        "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized": "fabric",
        "[rank1]: CUDA error: \x1b[31minvalid device\x1b[0m ordinal": "--gpus-per-node",
        "NVRM: Xid (PCI:0000:5e:00): 48, pid=4243": "reset it",
        "NCCL WARN Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory": "memlock",
        "NCCL WARN NET/IB: Got completion from peer 10.0.0.2<43767> with status=12 opcode=1": "ibstat",
        "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)": "another rank",
        "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.": "--mem",
        "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2026-12-25T10:00:00 DUE TO TIME LIMIT ***": "--time",
        "AssertionError: libcuda.so cannot found!": "TRITON_LIBCUDA_PATH",
        "RuntimeError: Failed to find C compiler. Please specify via CC environment variable.": "gcc",
        "main.c:5:10: fatal error: Python.h: No such file or directory": "python3-dev",
        "bash: line 1: python: command not found": "python3",
        "slurmstepd: error: execve(): python: No such file or directory": "--export=ALL",
        "sbatch: error: QOSMaxSubmitJobPerUserLimit": "class publish",
        "sbatch: error: Invalid generic resource (gres) specification": "node_gpus",
        "sbatch: error: Memory specification can not be satisfied": "omit",
        "sbatch: error: Please do not specify a partition": "omit: [partition]",
        "error setting rlimits for ready process: error setting rlimit type 8: operation not permitted": "--ulimit",
        "Error: lstat /run/user/1000: no such file or directory": "XDG_RUNTIME_DIR",
        'Invalid value: "8Gi": must be less than or equal to memory limit of 512Mi': "--pod-memory",
    }
    book.write({"job.log": b"\xff\xfe start\n" + "\r\n".join([*lines, *lines]).encode()})
    found = json.loads(book("doctor", "--explain", book.root / "job.log", "--format", "json").text)
    assert [each["check"] for each in found] == [f"line {number}" for number in range(2, len(lines) + 2)]
    assert all(part in each["fix"] for each, part in zip(found, lines.values(), strict=True))
    assert [each.status for each in examining.explain([b"NVRM: SXid (PCI:0000:5e:00): 48, x"])] == ["skipped"]
