"""What MPI and NVSHMEM need in order to start on this machine."""

import importlib.util
import os
import shutil
from pathlib import Path

MPI_SETTINGS = {
    # Open MPI otherwise refuses to run as root, as in a container, or with more ranks than cores.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    # In a Slurm job, mpirun would spread the ranks over all its nodes. With no list of nodes (ras) and no launcher
    # (plm) from Slurm, they stay on this one. Open MPI 5 reads the names that begin with PRTE.
    "OMPI_MCA_ras": "^slurm",
    "OMPI_MCA_plm": "isolated",
    "PRTE_MCA_ras": "^slurm",
    "PRTE_MCA_plm": "^slurm",
}


def has_mpi() -> bool:
    return bool(shutil.which("mpirun") and importlib.util.find_spec("mpi4py"))


def nvshmem_settings() -> dict[str, str]:
    """Use the NVSHMEM in NVSHMEM_HOME, or else the one that PyTorch's CUDA wheels install. All PEs are on one node."""
    home = os.environ.get("NVSHMEM_HOME")
    if not home and (wheel := importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.nvshmem")):
        home = wheel.submodule_search_locations[0]
    assert home and Path(home, "include/nvshmem.h").exists(), "Set NVSHMEM_HOME, or pip install nvidia-nvshmem-cu13."
    return MPI_SETTINGS | {
        "NVSHMEM_HOME": home,
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [f"{home}/lib", os.environ.get("LD_LIBRARY_PATH")])),
        "NVSHMEM_REMOTE_TRANSPORT": "none",
        "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo",
        "NVSHMEM_DISABLE_NCCL": "1",
    }
