"""Podman, which takes most of Docker's options."""

import os
import resource
from collections.abc import Collection, Iterator
from dataclasses import replace

from bootcamp_build.backends.engines import BuildOptions, Container, certificate_options
from bootcamp_build.backends.engines.docker import STACK_BYTES, Docker

# Podman lowers its own nproc to the kernel's pid_max, which may be this low.
_LIMITS = {"nofile": 2**20, "nproc": 2**15, "memlock": resource.RLIM_INFINITY, "stack": STACK_BYTES}


class Podman(Docker):
    name = "podman"
    title = "Podman"
    install_hint = "the podman package, and for GPUs the NVIDIA Container Toolkit with its CDI specification"
    gpu_hint = (
        "GPUs need a CDI specification, which `nvidia-ctk cdi generate` writes. With no GPU, leave out `--device`."
    )
    nightly_flags = ("--engine-option=--pull=newer",)
    remove_options = ("--force", "--time=0")

    def launcher(self) -> list[str]:
        # A job inherits this variable from the login node, but not its folder. Podman can manage with neither.
        folder = os.environ.get("XDG_RUNTIME_DIR")
        return ["env", "-u", "XDG_RUNTIME_DIR"] if folder and not os.access(folder, os.W_OK) else []

    def build_command(self, image: str, options: BuildOptions, certificates: str = "") -> list[str]:
        extra = [*certificate_options("--volume", certificates), *options.extra]
        return super().build_command(image, replace(options, extra=extra))

    def user_and_gpu_options(self, container: Container) -> list[str]:
        # Podman's root is the user who runs it.
        words = ["--user=0", "--security-opt=label=disable"]
        return words + [f"--device=nvidia.com/gpu={gpu}" for gpu in container.gpus]

    def limit_options(self, image: str) -> list[str]:
        return list(_ulimit_options())

    def version_command(self) -> list[str]:
        return ["podman", "--version"]

    def gpu_setup_fix(self, version_output: str, found: Collection[str]) -> str:
        has_cdi = any("/cdi/" in path for path in found)
        return "" if has_cdi else "run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`"


ENGINE = Podman()


def _ulimit_options() -> Iterator[str]:
    # Podman cannot raise a hard limit, and fails if its defaults would.
    for name, wanted in _LIMITS.items():
        hard = resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[1]
        limit = min((each for each in (wanted, hard) if each != resource.RLIM_INFINITY), default=-1)
        yield f"--ulimit={name}={limit}:{limit}"
