"""The commands of Docker, Podman and Apptainer. The deployment guide prints the very ones that we run."""

import csv
import io
import os
import resource
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

ENGINES = ("docker", "podman", "apptainer")
START = ("sh", "/opt/bootcamp/start.sh")
# Where a build sees the host's certificates, for a site whose proxy signs with its own.
_CERTIFICATES = "/mnt"
# Podman lowers its own nproc to the kernel's pid_max, which may be this low.
_LIMITS = {"nofile": 2**20, "nproc": 2**15, "memlock": resource.RLIM_INFINITY, "stack": 2**26}


class Expanded(str):
    """A word for a person's shell to expand."""


@dataclass(frozen=True)
class BuildOptions:
    """The flags of `bootcamp containers --build`. `extra` goes to the engine as it is."""

    base: str = ""
    fakeroot: bool = False
    sandbox: bool = False
    extra: Sequence[str] = ()


@dataclass(frozen=True)
class Image:
    """`reference` is its id or path, and `identity` empty if it is not built.

    `installed` lists name-version, and `software` the tools and packages found.
    """

    engine: str
    reference: str
    identity: str
    python: str = ""
    installed: Sequence[str] = ()
    software: Mapping[str, Sequence[str]] = field(default_factory=dict)


def build_command(engine: str, image: str, options: BuildOptions, certificates: str = "") -> list[str]:
    """To be run in the environment's folder. `certificates` is a file that pip is to trust."""
    if engine == "apptainer":
        words = ["--force", *(["--fakeroot"] if options.fakeroot else []), *(["--sandbox"] if options.sandbox else [])]
        arguments = _apptainer_base(options.base) if options.base else {}
    else:
        words = ["--network=host", f"--tag={image}"]
        arguments = {"BASE_IMAGE": options.base} if options.base else {}
    # Docker cannot mount a file into a build.
    if certificates and engine != "docker":
        folder, _, name = certificates.rpartition("/")
        words += ["--bind" if engine == "apptainer" else "--volume", f"{folder}:{_CERTIFICATES}:ro"]
        arguments["PIP_CERT"] = f"{_CERTIFICATES}/{name}"
    words += [f"--build-arg={name}={value}" for name, value in arguments.items()]
    return [engine, "build", *words, *options.extra, *([image, "Apptainer.def"] if engine == "apptainer" else ["."])]


def run_command(
    engine: str,
    image: str,
    command: Sequence[str],
    *,
    is_typed: bool = False,
    folder: str = "",
    gpus: Sequence[str] = (),
    mounts: Sequence[str] = (),
    read_only: Sequence[str] = (),
    name: str = "",
) -> list[str]:
    """`folder` is the working folder. It and the mounts keep their paths. `gpus` are UUIDs, indices or "all".

    The command is for this process's user and limits, unless it is to be typed by someone else.
    """
    binds = [_bind(path, False) for path in (mounts or filter(None, [folder]))]
    binds += [_bind(path, True) for path in read_only]
    if engine == "apptainer":
        # It shares the host's user, network, /dev/shm and limits. The host's Python packages must stay out.
        words = ["exec", "--cleanenv", "--no-home", *(["--nv"] if gpus else []), *binds]
        return [engine, *words, *_option("--pwd", folder), image, *command]
    words = ["run", "--rm", "--pull=never", "--network=host", "--shm-size=8g", *_option("--name", name)]
    if engine == "docker":
        user = Expanded("$(id -u):$(id -g)") if is_typed else f"{os.getuid()}:{os.getgid()}"
        words += [*_option("--user", user), "--ulimit=memlock=-1", f"--ulimit=stack={_LIMITS['stack']}"]
        # Docker reads this as CSV, so a list needs quotes of its own.
        words += _option("--gpus", "all" if "all" in gpus else f'"device={",".join(gpus)}"' if gpus else "")
    else:
        # Podman's root is the user who runs it.
        words += ["--user=0", "--security-opt=label=disable", *([] if is_typed else _highest_limits())]
        words += [f"--device=nvidia.com/gpu={gpu}" for gpu in gpus]
    return [engine, *words, *binds, *_option("--workdir", folder), image, *command]


def remove_container(engine: str, name: str) -> None:
    """Apptainer has no container to remove: its processes are the caller's children."""
    if engine != "apptainer":
        command = [engine, "rm", "--force", *(["--time=0"] if engine == "podman" else []), name]
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)


def as_typed(words: Sequence[str], width: int = 100) -> str:
    lines = [""]
    for word in (f'"{word}"' if isinstance(word, Expanded) else shlex.quote(word) for word in words):
        if lines[-1] and len(lines[-1] + word) > width:
            lines.append("   ")
        lines[-1] += f" {word}" if lines[-1] else word
    return " \\\n".join(lines)


def _highest_limits() -> list[str]:
    """Podman cannot raise a hard limit, and fails if its defaults would."""
    words = []
    for name, wanted in _LIMITS.items():
        hard = resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[1]
        limit = min((each for each in (wanted, hard) if each != resource.RLIM_INFINITY), default=-1)
        words.append(f"--ulimit={name}={limit}:{limit}")
    return words


def _option(name: str, value: str) -> list[str]:
    return [type(value)(f"{name}={value}")] if value else []


def _bind(path: str, is_read_only: bool) -> str:
    fields = io.StringIO()
    csv.writer(fields).writerow(
        ["type=bind", f"source={path}", f"destination={path}", *(["ro"] if is_read_only else [])]
    )
    return type(path)(f"--mount={fields.getvalue().rstrip()}")


def _apptainer_base(base: str) -> dict[str, str]:
    kind, _, place = base.partition(":")
    if kind in ("docker-archive", "docker-daemon", "oci-archive"):
        return {"BOOTSTRAP": kind, "BASE_IMAGE": place}
    if base.startswith("/"):
        return {"BOOTSTRAP": "docker-archive" if base.endswith(".tar") else "localimage", "BASE_IMAGE": base}
    return {"BASE_IMAGE": base.removeprefix("docker://")}
