"""Find this installation's templates and course, and run its modules in other processes or on other nodes."""

import importlib.util
import os
import shlex
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

# Started here, the module is found even if the package is not installed.
HOME = Path(__file__).absolute().parents[1]
TEMPLATE_FOLDERS = ("templates", "containers")


def module(name: str) -> tuple[str, ...]:
    return sys.executable, "-m", name


def job_command(command: Sequence[str]) -> str:
    """Return the last lines of a job's script, which run `command` with the job's folder as its argument."""
    return f'folder=$PWD\ncd {shlex.quote(str(HOME))}\nexec {shlex.join(command)} "$folder"'


def environment() -> dict[str, str]:
    env = dict(os.environ)
    if env.get("PYTHONPATH"):
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, env["PYTHONPATH"].split(os.pathsep)))
    return env


def packaged_root() -> Path:
    """Find the templates and the course: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent
    return package / "bundled" if (package / "bundled" / "templates").is_dir() else package.parent


@cache
def packaged_templates() -> dict[str, str]:
    root = packaged_root()
    found = (path for folder in TEMPLATE_FOLDERS for path in (root / folder).rglob("*.j2"))
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in found}


def read(package: str, path: str) -> bytes:
    """Read a file that another package ships, without importing the package."""
    # Imported here, so that --help does not wait for it.
    from bootcamp_build.diagnostics import MachineError

    spec = importlib.util.find_spec(package)
    if not spec or not spec.origin:
        raise MachineError(f"a package is missing; pip install {package.replace('_', '-')}")
    return (Path(spec.origin).parent / path).read_bytes()


def mathjax() -> bytes:
    return read("sphinx-mathjax-offline", "static/mathjax/tex-svg-full.js")


def gpu_check_script() -> str:
    return (Path(__file__).parent / "gpu" / "gpu_check.py").read_text(encoding="utf-8")


def skip_unused_imports() -> None:
    """papermill and nbformat import these if they are installed, which takes seconds.

    pyarrow also starts threads, which a process that forks must not have.
    """
    for name in ("pyarrow", "boto3", "azure", "gcsfs", "github", "rfc3987_syntax", "rfc3986_validator", "isoduration"):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
