"""Apptainer, whose images are files and whose containers are plain child processes."""

import json
import os
from collections.abc import Mapping, Sequence

from bootcamp_build.backends.engines import BuildOptions, Container, ContainerEngine, Image, certificate_options, option
from bootcamp_build.labkit._system.subprocesses import capture

_WITHOUT_BINDS = [
    "env",
    *(f"--unset={tool}_{name}" for tool in ("APPTAINER", "SINGULARITY") for name in ("BIND", "BINDPATH", "MOUNT")),
]


class Apptainer(ContainerEngine):
    name = "apptainer"
    title = "Apptainer"
    install_hint = "Apptainer 1.2 or newer (on a cluster, try `module load apptainer`)"
    gpu_hint = "On a cluster, run the last command inside a job that has a GPU."
    user_build_options = BuildOptions(fakeroot=True)
    nightly_flags = ("--fakeroot",)

    def build_command(self, image: str, options: BuildOptions, certificates: str = "") -> list[str]:
        words = ["--force", *(["--fakeroot"] if options.fakeroot else []), *(["--sandbox"] if options.sandbox else [])]
        words += [*certificate_options("--bind", certificates), *_base_options(options.base), *options.extra]
        return ["apptainer", "build", *words, image, "Apptainer.def"]

    def run_command(self, image: str, command: Sequence[str], container: Container) -> list[str]:
        # It shares the host's user, network, /dev/shm and limits. The host's Python packages must stay out.
        words = ["--cleanenv", "--no-home", *(["--nv"] if container.gpus else []), *container.mount_options()]
        if container.hidden:
            # Ranks find each other by name, and many clusters list their nodes only in that file.
            words += ["--containall", "--no-mount=bind-paths,hostfs,cwd", "--bind=/etc/hosts:/etc/hosts:ro"]
        # Its remarks on mounting would end up in a cell's output.
        quiet = [] if container.is_typed else ["--quiet"]
        return [
            *_WITHOUT_BINDS * bool(container.hidden),
            "apptainer",
            *quiet,
            "exec",
            *words,
            *option("--pwd", container.workdir),
            image,
            *command,
        ]

    def inspect(self, image: str) -> tuple[Image, Mapping[str, str]] | None:
        done = capture(["apptainer", "inspect", "--json", "--labels", image])
        if done.returncode:
            return None
        status = os.stat(image)
        labels = json.loads(done.stdout)["data"]["attributes"].get("labels", {})
        return Image(self.name, image, f"{status.st_size} {status.st_mtime_ns}"), labels

    def file_suffix(self, options: BuildOptions) -> str:
        return ".sandbox" if options.sandbox else ".sif"


ENGINE = Apptainer()


def _base_options(base: str) -> list[str]:
    bootstrap, _, image = base.partition(":")
    if base.startswith("/"):
        bootstrap = "docker-archive" if base.endswith(".tar") else "localimage"
        image = base
    elif bootstrap not in ("docker-archive", "docker-daemon", "oci-archive"):
        bootstrap = ""
        image = base.removeprefix("docker://")
    return [*option("--build-arg=BOOTSTRAP", bootstrap), *option("--build-arg=BASE_IMAGE", image)]
