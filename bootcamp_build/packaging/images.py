"""An environment's image: write its build context, build and smoke-test it, and find out what it holds."""

import json
import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bootcamp_build import installation
from bootcamp_build.backends.engines import BuildOptions, Container, Image, find_engine, format_command
from bootcamp_build.diagnostics import CheckError, MachineError
from bootcamp_build.gate.clearance import Cleared
from bootcamp_build.gate.secrets import Secrets
from bootcamp_build.gpu import known_errors
from bootcamp_build.labkit._system.files import Executable, Files, digest, to_json, write_atomically, write_tree
from bootcamp_build.labkit._system.machine import software_in, visible_gpus
from bootcamp_build.labkit._system.subprocesses import capture, popen
from bootcamp_build.model.book import Book
from bootcamp_build.packaging.kernels import with_software

log = logging.getLogger(__name__)
_SPEC_LABEL = "org.bootcamp.spec"
_FILES = (
    "Dockerfile", "Apptainer.def", "requirements.txt", "environment.yml", "install.py", "start.sh", "jupyter_config.py",
)  # fmt: skip
# NVIDIA's PyTorch image turns this on, and FP32 products are then TF32 ones.
_AS_WITHOUT_AN_IMAGE = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0"}
_STEP = re.compile(r"STEP \d|#\d+ \[|Step \d|INFO: ")
_SMOKE_TEST = """\
set -e
sh /opt/bootcamp/start.sh --version
test -f start_here.ipynb
python3 -c "import importlib.util as u, ipykernel, labkit; u.find_spec('torch') and __import__('torch')"
"""


def context_files(book: Book, name: str, workspace: Files) -> Files:
    """Return an image's build context, with `workspace`: the attendee edition of the environment's labs."""
    files = _recipes(book, name, _spec_digest(book, name))
    return files | {f"workspace/{path}": data for path, data in workspace.items()}


def _spec_digest(book: Book, name: str) -> str:
    """Hash the image's inputs, except lessons. The image carries this as a label, so a stale one is noticed."""
    return digest(to_json({path: digest(data) for path, data in _recipes(book, name, "").items()}))[:32]


def _recipes(book: Book, name: str, spec: str) -> dict[str, bytes]:
    environment = book.environments[name]
    config = book.config
    annotations = {
        "title": config.title,
        "description": config.summary,
        "licenses": config.license,
        "source": config.links.get("Repository", ""),
    }
    labels = {f"org.opencontainers.image.{key}": " ".join(text.split()) for key, text in annotations.items() if text}
    constraints = book.templates.override(f"containers/{name}.constraints.txt")
    context = {
        "name": name,
        "environment": environment,
        "base": environment.base_image,
        "requirements": (*(f"--extra-index-url {url}" for url in environment.indexes), *environment.requirements),
        "variables": _AS_WITHOUT_AN_IMAGE | environment.env,
        "has_constraints": constraints is not None,
        "labels": labels | {_SPEC_LABEL: spec},
    }
    names = [*_FILES, *(["run.sh"] if environment.run else [])]
    files = {file: book.template(f"containers/{file}", **context).encode() for file in names}
    files["start.sh"] = Executable(files["start.sh"])
    return files | ({} if constraints is None else {"constraints.txt": constraints.encode()})


class ImageBuilder:
    """Builds and finds one environment's image, for one engine. With a `trial_base`, it is a second image beside it."""

    def __init__(self, book: Book, environment: str, engine: str, trial_base: str = "") -> None:
        self._book = book
        self._trial_base = trial_base
        self._stem = f"{environment}-{digest(trial_base.encode())[:8]}" if trial_base else environment
        self._environment = environment
        self._engine = find_engine(engine)
        if not shutil.which(engine):
            raise MachineError(f"{engine} is not on PATH; install {self._engine.install_hint}")
        self._folder = book.build_dir / "images"
        self._options_file = self._folder / f"{environment}.{engine}.json"

    def last_options(self) -> BuildOptions:
        """Return the last build's options, so that a rebuild keeps the base that the image was given."""
        options = BuildOptions()
        with suppress(OSError, ValueError, TypeError):
            options = BuildOptions(**json.loads(self._options_file.read_bytes()))
        return replace(options, base=self._trial_base or options.base)

    def build(
        self,
        context: Cleared,
        secrets: Secrets,
        options: BuildOptions,
        on_progress: Callable[[str], None],
        note: Callable[[str], None],
    ) -> str:
        """Build and smoke-test the image. Return its name. _build/containers is not used: people can change it."""
        name = self._name(options)
        # A half-built file must not take a sound image's place.
        target = f"{name}.partial" if self._engine.file_suffix(options) and not options.sandbox else name
        certificates = os.environ.get("PIP_CERT", "")
        certificates = os.path.realpath(certificates) if os.path.isfile(certificates) else ""
        command = self._engine.launcher() + self._engine.build_command(target, options, certificates)
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            write_tree(Path(folder, "context"), context)
            self._run_build(command, f"{folder}/context", secrets, on_progress)
            on_progress("smoke test")
            workspace = Path(folder, "workspace")
            workspace.mkdir()
            done = self._run_inside(target, ["sh", "-c", _SMOKE_TEST], str(workspace))
            fault = (done.stdout + done.stderr).strip()[-2000:] or "no output" if done.returncode else ""
            fault = fault or self._try_on_a_gpu(target, workspace, note)
            if fault:
                raise CheckError(f"the image of '{self._environment}' was built, but fails its smoke test:\n{fault}")
        if target != name:
            os.replace(target, name)
        if not self._trial_base:
            write_atomically(self._options_file, to_json(asdict(options)))
        return name

    def find(self, needs: Sequence[Mapping[str, Any]]) -> Image | None:
        """Describe the image. Return None if there is none, or if the environment has changed since it was built."""
        found = self._engine.inspect(self._name(self.last_options()))
        if not found or found[1].get(_SPEC_LABEL) != _spec_digest(self._book, self._environment):
            log.debug("cache miss for the image of %s: it is %s", self._environment, "stale" if found else "absent")
            return None
        log.debug("cache hit for the image of %s: %s", self._environment, found[0].reference)
        return with_software(found[0], needs)

    def unbuilt(self, needs: Sequence[Mapping[str, Any]]) -> Image:
        """Describe the image for a dry run, which assumes that it will have all that is asked for."""
        return Image(self._engine.name, self._name(self.last_options()), "", software=software_in(needs))

    def _name(self, options: BuildOptions) -> str:
        suffix = self._engine.file_suffix(options)
        return f"{self._folder / self._stem}{suffix}" if suffix else self._book.image_name(self._stem)

    def _try_on_a_gpu(self, image: str, folder: Path, note: Callable[[str], None]) -> str:
        """Run a kernel of PyTorch's, and compile one with Triton, if there is a GPU. Return what went wrong."""
        gpus = [gpu.uuid for gpu in visible_gpus()[:1]]
        if not gpus:
            return ""
        done = self._run_inside(image, ["true"], gpus=gpus)
        if done.returncode:
            cause = f"{self._engine.name} gives it none: {done.stderr.strip()[-300:]}"
            note(f"warning: the image was not tried on a GPU, since {cause}")
            return ""
        (folder / "gpu_check.py").write_text(installation.gpu_check_script(), encoding="utf-8")
        for library in ("torch", "triton"):
            done = self._run_inside(
                image, ["env", f"HOME={folder}", "python3", "gpu_check.py", library], str(folder), gpus
            )
            if "No module named 'torch'" in done.stderr:
                break
            found = {"error": done.stderr or "it died"} if done.returncode else json.loads(done.stdout.splitlines()[-1])
            error = found["error"][-2000:]
            if error:
                lacks = found.get("lacks")
                if lacks:
                    return f"Triton lacks {' and '.join(lacks)}; list gcc and python3-dev under the environment's apt"
                known = known_errors.explain(error)
                return f"{library} cannot run a kernel: {error}" + (f"\n{known.cause}; {known.fix}" if known else "")
            if not found.get("cuda", True):
                break
        return ""

    def _run_inside(
        self, image: str, command: Sequence[str], workdir: str = "", gpus: Sequence[str] = ()
    ) -> "subprocess.CompletedProcess[str]":
        return capture(self._engine.run_command(image, command, Container(workdir, gpus)), cwd="/")

    def _run_build(
        self, command: Sequence[str], folder: str, secrets: Secrets, on_progress: Callable[[str], None]
    ) -> None:
        path = self._folder / f"{self._stem}.{self._engine.name}.log"
        tail = deque[str](maxlen=20)
        with (
            path.open("w", buffering=1) as build_log,
            popen(command, cwd=folder, stdout=subprocess.PIPE, errors="replace") as build,
        ):
            print(secrets.mask(format_command(command)), file=build_log)
            try:
                for line in map(secrets.mask_output, build.stdout or ()):
                    build_log.write(line)
                    tail.append(line)
                    if _STEP.match(line):
                        on_progress(" ".join(line.split())[:90])
            except BaseException:
                build.terminate()
                raise
        if build.returncode:
            problem = f"{self._engine.name} could not build the image of '{self._environment}'; its whole log is {path}"
            raise MachineError(f"{problem}, and ends:\n{''.join(tail).rstrip()}")
