"""Docker."""

import json
import os
import subprocess
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache

from bootcamp_build.backends.engines import BuildOptions, Container, ContainerEngine, Image, ShellExpansion, option
from bootcamp_build.diagnostics import UsageError
from bootcamp_build.labkit._system.subprocesses import capture

STACK_BYTES = 2**26


class Docker(ContainerEngine):
    name = "docker"
    title = "Docker"
    install_hint = "Docker Engine, and for GPUs the NVIDIA Container Toolkit"
    gpu_hint = "GPUs need the NVIDIA Container Toolkit. With no GPU, leave out `--gpus`."
    nightly_flags: Sequence[str] = ("--engine-option=--pull",)
    remove_options: Sequence[str] = ("--force",)

    def build_command(self, image: str, options: BuildOptions, certificates: str = "") -> list[str]:
        # Docker cannot mount the certificates into a build.
        if options.fakeroot or options.sandbox:
            raise UsageError(f"--fakeroot and --sandbox are Apptainer's; leave them out for {self.name}")
        base = option("--build-arg=BASE_IMAGE", options.base)
        # Without --force-rm, a failed step leaves its container behind.
        return [self.name, "build", "--force-rm", "--network=host", f"--tag={image}", *base, *options.extra, "."]

    def run_command(self, image: str, command: Sequence[str], container: Container) -> list[str]:
        words = ["run", "--rm", "--pull=never", "--network=host", "--shm-size=8g", *option("--name", container.name)]
        words += [*self.user_and_gpu_options(container), *container.mount_options()]
        if container.skips_entrypoint:
            words.append("--entrypoint=env")
        if not container.is_typed:
            words += self.limit_options(image)
        return [
            *([] if container.is_typed else self.launcher()),
            self.name,
            *words,
            *option("--workdir", container.workdir),
            image,
            *command,
        ]

    def user_and_gpu_options(self, container: Container) -> list[str]:
        user = ShellExpansion("$(id -u):$(id -g)") if container.is_typed else f"{os.getuid()}:{os.getgid()}"
        words = option("--user", user)
        if container.gpus:
            # Docker reads this as CSV, so a list needs quotes of its own.
            words.append("--gpus=all" if "all" in container.gpus else f'--gpus="device={",".join(container.gpus)}"')
        return words

    def limit_options(self, image: str) -> list[str]:
        return list(_limits_that_docker_allows(image))

    def inspect(self, image: str) -> tuple[Image, Mapping[str, str]] | None:
        done = capture([*self.launcher(), self.name, "image", "inspect", image])
        if done.returncode:
            return None
        found = json.loads(done.stdout)[0]
        return Image(self.name, found["Id"], found["Id"]), found["Config"].get("Labels") or {}

    def remove(self, container: str) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            capture([*self.launcher(), self.name, "rm", *self.remove_options, container], timeout=60)

    def version_command(self) -> list[str]:
        return ["docker", "info", "--format", "{{.ServerVersion}} {{range $name, $_ := .Runtimes}}{{$name}} {{end}}"]

    def gpu_setup_fix(self, version_output: str, found: Collection[str]) -> str:
        is_set_up = " nvidia" in version_output or any(name.endswith("-hook") for name in found)
        return "" if is_set_up else "install the NVIDIA Container Toolkit"


ENGINE = Docker()


@cache
def _limits_that_docker_allows(image: str) -> tuple[str, ...]:
    """The daemon's limits are not ours, and it starts no container that asks for more. So try them."""
    wanted = ("--ulimit=memlock=-1", f"--ulimit=stack={STACK_BYTES}")
    with suppress(FileNotFoundError):
        done = capture(["docker", "run", "--rm", "--pull=never", "--network=none", "--entrypoint=true", *wanted, image])
        if "rlimit" in done.stderr:
            return ()
    return wanted
