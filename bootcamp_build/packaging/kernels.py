"""Find out what software an image or a Python has, for the kernels that are to run in it."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from bootcamp_build.backends.engines import Image, all_engines, find_engine
from bootcamp_build.backends.kernel import Kernel, Python
from bootcamp_build.diagnostics import MachineError, UsageError
from bootcamp_build.labkit._system.machine import software_in
from bootcamp_build.labkit._system.subprocesses import capture

AnyKernel = TypeVar("AnyKernel", Image, Python)

_DESCRIBE = """\
import importlib.metadata as metadata, importlib.util, json, platform, re, shutil, sys
def is_importable(name):
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
tools, packages = json.loads(sys.argv[1])
names = [(re.sub(r"[-.]", "_", each.metadata["Name"] or "").lower(), each.version) for each in metadata.distributions()]
print("\\n" + json.dumps({
    "python": platform.python_version(),
    "installed": [f"{name}-{version}" for name, version in names],
    "software": {"tools": list(filter(shutil.which, tools)), "packages": list(filter(is_importable, packages))},
}))
"""


def with_software(kernel: AnyKernel, needs: Sequence[Mapping[str, Any]]) -> AnyKernel:
    """Add its Python, its packages, and which of the tools and packages in `needs` it has."""
    wanted = json.dumps(list(software_in(needs).values()))
    done = capture(kernel.python_command(["-c", _DESCRIBE, wanted]), cwd="/")
    if done.returncode or not done.stdout.rstrip().endswith("}"):
        raise MachineError(f"bootcamp cannot run {kernel}: {done.stderr.strip()[-2000:]}")
    return replace(kernel, **json.loads(done.stdout.splitlines()[-1]))


def describe_kernel(python: str, image: str, engine: str | None, needs: Sequence[Mapping[str, Any]]) -> Kernel | None:
    """Describe the user's own choice of Python or image. Return None if they have made none."""
    if python and image:
        raise UsageError("both a Python and an image are given; choose one")
    if engine and not image:
        raise UsageError(f"which image is {engine} to run? name it with --image")
    if not (python or image):
        return None
    found = with_software(_find_image(image, engine), needs) if image else with_software(_find_python(python), needs)
    if not any(each.startswith("ipykernel-") for each in found.installed):
        raise MachineError(f"{python or image} has no ipykernel, which runs the cells; `pip install ipykernel` there")
    return found


def _find_python(name: str) -> Python:
    path = shutil.which(os.path.join(name, "bin", "python") if os.path.isdir(name) else name)
    if not path:
        raise UsageError(f"there is no Python '{name}'; name the program, or the folder of an environment")
    # Not its real path, which would lead out of a virtual environment.
    return Python(os.path.abspath(path))


def _find_image(name: str, chosen: str | None) -> Image:
    name = os.path.abspath(name) if os.path.exists(name) else name
    fitting = [
        each for each in all_engines() if bool(each.file_suffix(each.user_build_options)) == os.path.exists(name)
    ]
    engines = [find_engine(chosen)] if chosen else fitting
    installed = [each for each in engines if shutil.which(each.name)]
    if not installed:
        raise MachineError(f"{engines[0].name} is not on PATH; install {engines[0].install_hint}")
    found = next(filter(None, (each.inspect(name) for each in installed)), None)
    if not found:
        raise MachineError(f"{installed[0].name} has no image '{name}'; pull or build it first")
    return found[0]
