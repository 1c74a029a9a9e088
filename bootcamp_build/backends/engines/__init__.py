"""A container engine's module has ENGINE, an instance of its class. The deployment guide prints its very commands."""

import csv
import io
import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from bootcamp_build import backends
from bootcamp_build.diagnostics import UsageError


class ShellExpansion(str):
    """A word for a person's shell to expand, such as $PWD."""


@dataclass(frozen=True)
class BuildOptions:
    """The flags of `bootcamp containers --build`. `extra` goes to the engine as it is."""

    base: str = ""
    fakeroot: bool = False
    sandbox: bool = False
    extra: Sequence[str] = ()


@dataclass(frozen=True)
class Container:
    """How to run an image. Paths are the same inside as outside, and `gpus` are UUIDs, indices or "all".

    With `is_typed`, the command is for someone else to type, so it assumes nothing of this user or their limits.
    With `hidden` folders, it is for an attendee, who must see neither those nor the host's processes.
    With `skips_entrypoint`, nothing of the image's own runs first, or prints its banner into the command's output.
    """

    workdir: str = ""
    gpus: Sequence[str] = ()
    mounts: Sequence[str] = ()
    read_only: Sequence[str] = ()
    name: str = ""
    is_typed: bool = False
    hidden: Sequence[str] = ()
    skips_entrypoint: bool = False

    def mount_options(self) -> list[str]:
        writable = filter(None, self.mounts or [self.workdir])
        return [*map(_mount, writable), *(_mount(path, "ro") for path in self.read_only)]


@dataclass(frozen=True, kw_only=True)
class Software:
    """What a kernel would find. `installed` lists name-version, and `software` the tools and packages asked for."""

    python: str = ""
    installed: Sequence[str] = ()
    software: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Image(Software):
    """`reference` is its id or path, and `identity` is empty if it is not built."""

    engine: str
    reference: str
    identity: str

    def python_command(self, arguments: Sequence[str]) -> list[str]:
        return find_engine(self.engine).run_command(self.reference, ["python3", *arguments], Container())

    def __str__(self) -> str:
        return f"{self.reference} with {self.engine}"


class Engine(ABC):
    """Runs a command apart from the host."""

    @abstractmethod
    def run_command(self, image: str, command: Sequence[str], container: Container) -> list[str]:
        """Return the command that runs `command` in the image."""

    def remove(self, container: str) -> None:  # noqa: B027
        """Remove a container whose processes are not the caller's children."""


class ContainerEngine(Engine):
    """`name` is its program, and the hints complete "install ..." and open its section of the deployment guide."""

    name: str
    title: str
    install_hint: str
    gpu_hint: str
    # What a person who is not root builds with.
    user_build_options = BuildOptions()
    # The flags of `bootcamp containers --build` with which the nightly job gets the base image's latest version.
    nightly_flags: Sequence[str] = ()

    @abstractmethod
    def build_command(self, image: str, options: BuildOptions, certificates: str = "") -> list[str]:
        """Return the command to run in the build context. `certificates` is a file for pip to trust."""

    @abstractmethod
    def inspect(self, image: str) -> tuple[Image, Mapping[str, str]] | None:
        """Return the image and its labels, or None if there is none of that name."""

    def launcher(self) -> list[str]:
        """Return what must go in front of the engine's program on this machine."""
        return []

    def file_suffix(self, options: BuildOptions) -> str:
        """Return the ending of an image's path, or nothing if the engine stores images itself."""
        return ""

    def version_command(self) -> list[str]:
        return [self.name, "--version"]

    def gpu_setup_fix(self, version_output: str, found: Collection[str]) -> str:
        """Say what a machine still needs for GPUs. `found` names the NVIDIA hooks and CDI files that it has."""
        return ""


def find_engine(name: str) -> ContainerEngine:
    known = backends.names("engines")
    if name not in known:
        raise UsageError(f"there is no engine '{name}'; use one of {', '.join(known)}")
    return cast(ContainerEngine, backends.load("engines", name).ENGINE)


def all_engines() -> list[ContainerEngine]:
    """Return those for workstations first, and then those whose images are files."""
    return sorted(map(find_engine, backends.names("engines")), key=lambda engine: engine.file_suffix(BuildOptions()))


def container_gpus(uuids: Sequence[str], env: Mapping[str, str] = os.environ) -> list[str]:
    """Choose the GPUs to pass in. A UUID means the same GPU inside as outside, where an index need not."""
    return list(uuids or filter(None, env.get("CUDA_VISIBLE_DEVICES", "").split(",")))


def option(name: str, value: str) -> list[str]:
    return [type(value)(f"{name}={value}")] if value else []


def certificate_options(mount_flag: str, certificates: str) -> list[str]:
    """Return the options that show a build the host's certificates, for a site whose proxy signs with its own."""
    folder, _, name = certificates.rpartition("/")
    return [mount_flag, f"{folder}:/mnt:ro", f"--build-arg=PIP_CERT=/mnt/{name}"] if certificates else []


def format_command(words: Sequence[str], width: int = 100) -> str:
    """Quote and wrap a command for a person to type."""
    lines = [""]
    for word in (f'"{word}"' if isinstance(word, ShellExpansion) else shlex.quote(word) for word in words):
        if lines[-1] and len(lines[-1] + word) > width:
            lines.append("   ")
        lines[-1] += f" {word}" if lines[-1] else word
    return " \\\n".join(lines)


def _mount(path: str, *flags: str) -> str:
    fields = io.StringIO()
    csv.writer(fields).writerow(["type=bind", f"source={path}", f"destination={path}", *flags])
    return type(path)(f"--mount={fields.getvalue().rstrip()}")
