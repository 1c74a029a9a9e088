"""Build an environment's image, smoke-test it, and find out what it holds."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bootcamp_build import engines
from bootcamp_build.book.model import Book
from bootcamp_build.diagnostics import CheckError, MachineError, UsageError
from bootcamp_build.engines import BuildOptions, Image
from bootcamp_build.labkit.machine import software_in
from bootcamp_build.packaging.context import SPEC_LABEL, spec_digest
from bootcamp_build.util.files import Files, to_json, write_atomically, write_tree

_TO_INSTALL = {
    "docker": "Docker Engine, and for GPUs the NVIDIA Container Toolkit",
    "podman": "the podman package, and for GPUs the NVIDIA Container Toolkit with its CDI specification",
    "apptainer": "Apptainer 1.2 or newer (on a cluster, try `module load apptainer`)",
}
_STEP = re.compile(r"STEP \d|#\d+ \[|Step \d|INFO: ")
_SMOKE_TEST = """\
set -e
sh /opt/bootcamp/start.sh --version
test -f start_here.ipynb
python3 -c "import importlib.util as u, ipykernel, labkit; u.find_spec('torch') and __import__('torch')"
"""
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


class ImageBuilder:
    """One environment's image, for one engine."""

    def __init__(self, book: Book, environment: str, engine: str) -> None:
        if engine not in engines.ENGINES:
            raise UsageError(f"there is no engine '{engine}'; use one of {', '.join(engines.ENGINES)}")
        if not shutil.which(engine):
            raise MachineError(f"{engine} is not on PATH; install {_TO_INSTALL[engine]}")
        self._book, self._environment, self._engine = book, environment, engine
        self._folder = book.build_dir / "images"
        self._last_options = self._folder / f"{environment}.{engine}.json"

    def last_options(self) -> BuildOptions:
        """So that a rebuild keeps the base that the image was given."""
        with suppress(OSError, ValueError, TypeError):
            return BuildOptions(**json.loads(self._last_options.read_bytes()))
        return BuildOptions()

    def name(self, options: BuildOptions) -> str:
        if self._engine != "apptainer":
            return self._book.image_name(self._environment)
        return str(self._folder / f"{self._environment}.{'sandbox' if options.sandbox else 'sif'}")

    def build(self, context: Files, options: BuildOptions, on_progress: Callable[[str], None]) -> str:
        """From the model, and not from _build/containers, where someone may have put a file."""
        if self._engine != "apptainer" and (options.fakeroot or options.sandbox):
            raise UsageError(f"--fakeroot and --sandbox are Apptainer's; leave them out for {self._engine}")
        name = self.name(options)
        # A half-built file must not take a sound image's place.
        target = f"{name}.partial" if name.endswith(".sif") else name
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            write_tree(Path(folder, "context"), context)
            certificates = os.environ.get("PIP_CERT", "")
            certificates = os.path.realpath(certificates) if os.path.isfile(certificates) else ""
            self._stream(
                engines.build_command(self._engine, target, options, certificates), f"{folder}/context", on_progress
            )
            on_progress("smoke test")
            (workspace := Path(folder, "workspace")).mkdir()
            done = self._run(target, ["sh", "-c", _SMOKE_TEST], str(workspace))
        if done.returncode:
            said = (done.stdout + done.stderr).strip()[-2000:]
            raise CheckError(f"the image of '{self._environment}' was built, but fails its smoke test:\n{said}")
        if target != name:
            os.replace(target, name)
        write_atomically(self._last_options, to_json(asdict(options)))
        return name

    def find(self, needs: Sequence[Mapping[str, Any]]) -> Image | None:
        """None if there is no image, or the environment has changed since it was built."""
        reference, identity, labels = self._inspect(self.name(self.last_options()))
        if labels.get(SPEC_LABEL) != spec_digest(self._book, self._environment):
            return None
        done = self._run(reference, ["python3", "-c", _DESCRIBE, json.dumps(list(software_in(needs).values()))])
        if done.returncode:
            raise MachineError(f"{self._engine} cannot run {reference}: {done.stderr.strip()[-2000:]}")
        return Image(self._engine, reference, identity, **json.loads(done.stdout.splitlines()[-1]))

    def unbuilt(self, needs: Sequence[Mapping[str, Any]]) -> Image:
        """For a dry run, which takes it that the image will have all that is asked for."""
        return Image(self._engine, self.name(self.last_options()), "", software=software_in(needs))

    def _inspect(self, name: str) -> tuple[str, str, Mapping[str, str]]:
        is_file = self._engine == "apptainer"
        command = [self._engine, *(["inspect", "--json", "--labels"] if is_file else ["image", "inspect"]), name]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            return name, "", {}
        found = json.loads(done.stdout)
        if not is_file:
            return found[0]["Id"], found[0]["Id"], found[0]["Config"].get("Labels") or {}
        status = os.stat(name)
        return name, f"{status.st_size} {status.st_mtime_ns}", found["data"]["attributes"].get("labels", {})

    def _run(self, image: str, command: Sequence[str], folder: str = "") -> "subprocess.CompletedProcess[str]":
        words = engines.run_command(self._engine, image, command, folder=folder)
        return subprocess.run(words, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, errors="replace")

    def _stream(self, command: Sequence[str], folder: str, on_progress: Callable[[str], None]) -> None:
        path, last = self._folder / f"{self._environment}.{self._engine}.log", deque[str](maxlen=20)
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with (
            path.open("w", buffering=1) as log,
            subprocess.Popen(command, cwd=folder, errors="replace", **pipes) as build,
        ):
            print(engines.as_typed(command), file=log)
            try:
                for line in build.stdout or ():
                    log.write(line)
                    last.append(line)
                    if _STEP.match(line):
                        on_progress(" ".join(line.split())[:90])
            except BaseException:
                build.terminate()
                raise
        if build.returncode:
            problem = f"{self._engine} could not build the image of '{self._environment}'; its whole log is {path}"
            raise MachineError(f"{problem}, and ends:\n{''.join(last).rstrip()}")
