"""Size threads and workers by the CPUs that this process was given, and not by the machine's."""

import os

_machines_count = os.cpu_count


def available() -> int:
    """Count the CPUs that the affinity mask, a Slurm job and a container's quota all allow."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _machines_count() or 1]
    # salloc's shell has a job's variables too, but is not on its node.
    if "SLURMD_NODENAME" in os.environ and os.environ.get("SLURM_CPUS_ON_NODE", "").isdecimal():
        limits.append(int(os.environ["SLURM_CPUS_ON_NODE"]))
    if os.access("/sys/fs/cgroup/cpu.max", os.R_OK):
        with open("/sys/fs/cgroup/cpu.max") as file:
            quota, period = file.read().split()
        if quota != "max":
            limits.append(-(-int(quota) // int(period)))
    return min(limits)


def follow_limit() -> None:
    """Make OpenMP and `os.cpu_count()` go by that count. The second is what PYTHON_CPU_COUNT does from Python 3.13."""
    count = available()
    if count < (_machines_count() or 1):
        os.environ.setdefault("OMP_NUM_THREADS", str(count))
        os.cpu_count = lambda: count
