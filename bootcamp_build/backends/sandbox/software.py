"""Find the software that is installed on this machine, and the variables that lead to it."""

import os
import re
import shutil
import site
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from bootcamp_build.labkit._system.machine import search_path

_SYSTEM = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/opt", "/sys", "/nix/store",
    "/var/cache/fontconfig",
)  # fmt: skip
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CUDA_HOME", "CUDA_PATH", "SSL_CERT_FILE")
# Of a prefix that also holds other things, such as a home folder.
_PARTS_OF_A_PREFIX = (
    "bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg", "etc/jupyter", "share/jupyter/lab",
    "share/jupyter/labextensions", "share/jupyter/kernels",
)  # fmt: skip
_VARIABLE = re.compile(
    r"LANG(UAGE)?|LC_\w+|TZ|SHELL|CC|CXX|FC|VIRTUAL_ENV|CONDA_PREFIX|PYTHON(PATH|UTF8|NOUSERSITE|DONTWRITEBYTECODE)"
    r"|(CUDA|NVIDIA|NCCL|OMP|MKL|UCX|FI)_\w+|TRITON_\w+_PATH|(?i:(https?|no)_proxy)|" + "|".join(_SEARCH_PATHS)
)
# They could not log in to the scheduler, and labkit would take them for a way to submit jobs.
_SUBMITTERS = ("sbatch", "salloc")


def variables() -> dict[str, str]:
    found = {name: value for name, value in os.environ.items() if _VARIABLE.fullmatch(name)}
    return found | {"PATH": search_path(), "PYTHONUSERBASE": site.getuserbase()}


def folders(hidden: Sequence[Path]) -> Iterator[str]:
    """Inside a `hidden` folder, only this Python counts as software."""
    private = [*hidden, Path.home().resolve(), Path("/tmp"), Path(site.getuserbase(), "share").resolve()]

    def holds_private(path: Path) -> bool:
        return any(each.is_relative_to(path.resolve()) for each in private)

    def parts(prefix: Path) -> list[Path]:
        return [prefix / name for name in _PARTS_OF_A_PREFIX] if holds_private(prefix) else [prefix]

    yield from _SYSTEM
    yield from (str(part) for prefix in (sys.prefix, sys.base_prefix) for part in parts(Path(prefix)))
    programs = [Path(each) for each in search_path().split(os.pathsep) if os.path.isabs(each)]
    # A toolkit's programs need the folders beside their own.
    prefixes = [each.parent for each in programs if each.name == "bin" and any(each.parent.glob("lib*"))]
    named = [each for name in _SEARCH_PATHS for each in os.environ.get(name, "").split(os.pathsep)]
    found = [*programs, *(Path(each) for each in (*named, *sys.path) if os.path.isabs(each))]
    found += [part for prefix in (*prefixes, Path(site.getuserbase())) for part in parts(prefix)]
    for path in found:
        if not holds_private(path) and not any(path.resolve().is_relative_to(each) for each in hidden):
            yield str(path)


def private_files() -> Iterator[Path]:
    """A sandbox has our user's id, so it could read what only that user may, such as root's keys in /etc."""
    yield from (Path(path).resolve() for path in map(shutil.which, _SUBMITTERS) if path)
    for parent, folders, files in os.walk("/etc"):
        for name in (*folders, *files):
            path = Path(parent, name)
            if os.access(path, os.R_OK) and not path.lstat().st_mode & stat.S_IROTH:
                folders[:] = [each for each in folders if each != name]
                yield path
