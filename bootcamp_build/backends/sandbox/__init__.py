"""Bubblewrap, as an engine with no image: a command sees this machine's software, and only the folders it is given."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from bootcamp_build.backends.engines import Container, Engine, find_engine
from bootcamp_build.backends.sandbox import software
from bootcamp_build.labkit._system.subprocesses import capture

NAME = "bubblewrap"

_ISOLATION = ("--unshare-user-try", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
_FRESH = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp")
_DEVICES = ("nvidia*", "infiniband", "gdrdrv", "dxg")


class Bubblewrap(Engine):
    def run_command(self, image: str, command: Sequence[str], container: Container) -> list[str]:
        devices = [str(path) for pattern in _DEVICES for path in Path("/dev").glob(pattern)]
        words = [*_ISOLATION, *_FRESH, *(word for path in devices for word in ("--dev-bind", path, path))]
        words += [word for mount in sorted(_mounts(container), key=_depth) for word in mount]
        # bwrap stays as the sandbox's first process, whose variables the others can read.
        start = ["env", "-i", f"PATH={os.defpath}", shutil.which("bwrap") or "bwrap"]
        return [*start, *words, "--chdir", container.workdir or "/", *command]


def find_runtime(name: str) -> Engine:
    return Bubblewrap() if name == NAME else find_engine(name)


def problem() -> str:
    """Say why this machine can make no sandbox, or return "" if it can."""
    if not shutil.which("bwrap"):
        return "bubblewrap (`bwrap`) is not installed"
    trial = capture(Bubblewrap().run_command("", [sys.executable, "-S", "-c", ""], Container()), timeout=120)
    return f"bubblewrap does not work: {' '.join(trial.stderr.split())}" if trial.returncode else ""


def _mounts(container: Container) -> Iterator[tuple[str, ...]]:
    """Yield bwrap's options. Each ends with a path, and overrides those for the folders above it."""
    hidden = [Path(each).resolve() for each in container.hidden]
    given = {Path(each): "--ro-bind" for each in (*software.folders(hidden), *container.read_only)}
    given |= {Path(each): "--bind" for each in container.mounts}
    shown = {path.resolve(): kind for path, kind in given.items() if path.exists()}

    def is_shown(path: Path) -> bool:
        """The nearest folder above it decides."""
        above = (parent in shown for parent in path.parents if parent in shown or parent in closed)
        return next(above, False)

    closed = {each for each in (*hidden, Path.home().resolve()) if each not in shown}
    yield from (("--tmpfs", str(path)) for path in closed if path.is_dir() and is_shown(path))
    for path, kind in shown.items():
        if kind == "--bind" or not is_shown(path):
            yield kind, str(path), str(path)
    for path in filter(is_shown, software.private_files()):
        yield ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
    links = {link for path in given if path.exists() for link in _links_on_the_way(path)}
    yield from (("--symlink", str(link.resolve()), str(link)) for link in links if not is_shown(link))


def _links_on_the_way(path: Path) -> Iterator[Path]:
    for each in (path, *path.parents):
        if each.is_symlink():
            yield each.parent.resolve() / each.name


def _depth(mount: Sequence[str]) -> tuple[int, str]:
    return mount[-1].count("/"), mount[-1]
