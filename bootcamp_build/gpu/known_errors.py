"""Errors that GPU courses meet again and again, each with its cause and its fix."""

import re
from typing import NamedTuple


class KnownError(NamedTuple):
    cause: str
    fix: str


_BY_PATTERN = {
    r"invalid device ordinal": (
        "the code asked for a GPU number that this process cannot see",
        "raise needs.gpus or start fewer ranks; under Slurm ask for --gpus-per-node, not --gpus or --gpus-per-task",
    ),
    r"Duplicate GPU detected|Multiple Ranks are using the same GPU": (
        "two NCCL ranks chose the same GPU",
        "call torch.cuda.set_device(LOCAL_RANK) in each rank, and start no more ranks than there are GPUs",
    ),
    r"no kernel image is available|is not compatible with the current PyTorch installation": (
        "the code was not compiled for this GPU's architecture",
        "install a build for this compute capability, or compile with it in nvcc -arch or TORCH_CUDA_ARCH_LIST",
    ),
    r"driver version is insufficient|driver on your system is too old"
    r"|PTX was compiled with an unsupported toolchain": (
        "the NVIDIA driver is too old for this build's CUDA version",
        "update the driver, or use a build for the CUDA version that nvidia-smi shows",
    ),
    r"out of shared memory|insufficient shared memory"
    r"|unable to (write to file|allocate shared memory).{0,20}</torch_"
    r"|shared memory segment /dev/shm|/dev/shm.{0,80}No space left|No space left.{0,80}/dev/shm": (
        "/dev/shm is too small for the data loader's workers or for NCCL",
        "start the container with --shm-size=8g or --ipc=host, or use fewer workers",
    ),
    r"CUDA(?: error:)? out of memory|(?:torch|cuda|memory)\.OutOfMemoryError|cudaErrorMemoryAllocation"
    r"|CUDA_ERROR_OUT_OF_MEMORY|CUBLAS_STATUS_ALLOC_FAILED|Cuda failure.{0,5}'out of memory'": (
        "the GPU's memory is full",
        "use a smaller batch, state needs.gpu_memory, or look in nvidia-smi for another process that holds memory",
    ),
    r"ERR_NVGPUCTRPERM|CUPTI_ERROR_INSUFFICIENT_PRIVILEGES": (
        "the driver gives only administrators permission to read the GPU's performance counters",
        "have the nvidia module loaded with NVreg_RestrictProfilingToAdminUsers=0, or give the container SYS_ADMIN",
    ),
    r"address already in use|EADDRINUSE": (
        "another process holds that port",
        "choose a free port at run time, as torchrun --standalone does, instead of a fixed one",
    ),
    r"RendezvousTimeoutError|RendezvousConnectionError|rendezvous.{0,40}(timed out|timeout)"
    r"|client socket has timed out"
    r"|Timed out after \d+ seconds waiting for clients|Timed out initializing process group": (
        "not every rank reached the rendezvous in time",
        "check that all ranks started, and that every node can reach MASTER_ADDR (never localhost) and MASTER_PORT",
    ),
    r"system not yet initialized|cudaErrorSystemNotReady|CUDA_ERROR_SYSTEM_NOT_READY": (
        "the GPUs have not joined the NVSwitch fabric, as when the fabric manager is down",
        "start nvidia-fabricmanager, whose version must be the driver's",
    ),
    r"fabric manager .{0,60}match with driver version": (
        "the fabric manager's version is not the driver's",
        "install the nvidia-fabricmanager of the driver's version, and restart it",
    ),
    r"Driver/library version mismatch|unsupported display driver / cuda driver combination"
    r"|forward compatibility was attempted": (
        "the driver's libraries do not fit the kernel module that is loaded",
        "reboot if the driver was updated; otherwise take cuda-compat off LD_LIBRARY_PATH",
    ),
    r"couldn't communicate with the NVIDIA driver|Found no NVIDIA driver": (
        "the NVIDIA driver is not loaded, or not passed into the container",
        "install the driver for this kernel and reboot, or start the container with --gpus, --device or --nv",
    ),
    r"fallen off the bus|GPU is lost|Unable to determine the device handle": (
        "a GPU no longer answers",
        "take the node out of use and reboot it; if it recurs, check the GPU's power and cooling",
    ),
    r"uncorrectable ECC error|\bXid \(.{0,30}\): (48|94|95),": (
        "the GPU's memory had an error that could not be corrected",
        "end its jobs, reset it with nvidia-smi -r, and run `bootcamp doctor`",
    ),
    r"Watchdog caught collective operation timeout": (
        "a rank did not reach a collective in time",
        "look for an earlier error on another rank, and check that all ranks call the same collectives",
    ),
    r"no socket interface found": (
        "NCCL found no network interface to use",
        "set NCCL_SOCKET_IFNAME, under the runner's env, to one that `ip address` shows on the nodes",
    ),
    r"Call to ibv_(reg_mr|create_qp)\w* failed": (
        "NCCL could not register memory for InfiniBand, most often because too little may be locked",
        "make memlock unlimited, for slurmd and containers too",
    ),
    r"NET/IB ?: Got completion .{0,80}(error 12\b|status=12\b|RETRY_EXC_ERR)": (
        "an InfiniBand peer stopped answering",
        "check that the other ranks are alive, and their ports with ibstat",
    ),
    r"CANCELLED AT \S+ DUE TO TIME LIMIT": (
        "the job reached its time limit",
        "raise the lesson's timeout, or the job's --time",
    ),
    r"CANCELLED AT \S+ DUE TO (PREEMPTION|NODE FAILURE)|srun: error: Node failure": (
        "Slurm ended the job, for another job or because a node failed",
        "run it again; for a class, use a reservation",
    ),
    r"Detected \d+ oom.kill event|Exceeded (step|job) memory limit": (
        "the job used more of the host's memory than it had asked for",
        "ask for more with --mem, under the runner's options",
    ),
    r"libcuda\.so(\.1)? cannot found|cannot find -l:?(lib)?cuda\b": (
        "Triton cannot find the driver's library, as when an image's ldconfig cache names one that is absent",
        "set TRITON_LIBCUDA_PATH to the folder of libcuda.so.1, which under Apptainer is /.singularity.d/libs",
    ),
    r"Failed to find C compiler|No working C\+\+ compiler found": (
        "Triton and torch.compile need a compiler when they run",
        "install gcc and g++, or list them under the environment's apt",
    ),
    r"Python\.h: No such file": (
        "Triton and torch.compile need Python's headers when they run",
        "install them (python3-dev on Debian), or list that under the environment's apt",
    ),
    r"\bpython: (command )?not found": (
        "this machine has python3, but no program named python",
        "write python3, or use a virtual environment",
    ),
    r"execve\(\): \S+: No such file or directory": (
        "srun did not find the program, perhaps because the job's --export kept PATH from it",
        "give srun --export=ALL, and check that the program is on every node",
    ),
    r"Invalid partition name specified|invalid partition specified": (
        "the cluster has no partition of that name",
        "take one that `sinfo -s` lists",
    ),
    r"Invalid account or account/partition combination|Invalid qos specification": (
        "you may not use that account, or that QOS, on this partition",
        "take one that `sacctmgr show associations user=$USER` lists",
    ),
    r"Requested node configuration is not available": (
        "no node of the partition has the GPUs, CPUs or memory that the job asks for",
        "compare the request with `sinfo -o '%P %G %c %m'`",
    ),
    r"Requested time limit is invalid": (
        "the job asks for more time than the partition allows",
        "ask for less than `sinfo -o '%P %l'` shows",
    ),
    r"Batch script contains DOS line breaks": ("the script was saved with Windows line ends", "run dos2unix on it"),
    r"This does not look like a batch script": (
        "the script's first line names no shell",
        "start it with #!/bin/bash, with no line above",
    ),
    r"(QOS|Assoc)(Max|Grp)\w+|Job violates accounting/QOS policy": (
        "the site limits the jobs or resources of a user or an account",
        "lower the runner's max_jobs, or ask for a higher limit; for a class, use `bootcamp class publish`",
    ),
    r"Invalid generic resource \(gres\) specification|Requested GRES option unsupported by configured SelectType": (
        "the site does not give out GPUs in the way that the job asked for them",
        "run `bootcamp doctor --runner NAME`, which suggests the runner's gpu_option or node_gpus",
    ),
    r"Memory specification can not be satisfied|Memory required by task is not available": (
        "the job asked for more memory than the nodes or the site allow",
        "give a smaller --mem under the runner's options, or add mem to its omit",
    ),
    r"(do not|don't|not allowed to|must not) (specify|request|set) (a |the )?(--)?partition": (
        "the site chooses each job's partition itself",
        "give the runner `omit: [partition]`",
    ),
    r"error setting rlimit|setrlimit .{0,40}not permitted": (
        "the engine may not raise a limit, such as memlock, as far as the container asked",
        "leave out that --ulimit, or raise the limit of the engine's service",
    ),
    r"XDG_RUNTIME_DIR directory .{0,80}(does not exist|not owned)"
    r"|(stat|mkdir) /run/user/\d+\S*: (no such|permission)": (
        "rootless Podman has no runtime folder, as is usual in a job",
        "unset XDG_RUNTIME_DIR, and put runroot and graphroot on a node's own disk, in storage.conf",
    ),
    r"must be less than or equal to (cpu|memory) limit|(maximum|minimum) (cpu|memory) usage per (Container|Pod)": (
        "the namespace's LimitRange does not allow the pod's CPUs or memory",
        "give `bootcamp class up` a --pod-cpus and a --pod-memory within it",
    ),
}


def explain(text: str) -> KnownError | None:
    return next((KnownError(*known) for pattern, known in _BY_PATTERN.items() if re.search(pattern, text, re.I)), None)
