"""Run a module of this package in another process, here or on a node that sees the same files."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

# Started here, the module is found even if the package is not installed.
HOME = Path(__file__).absolute().parents[2]


def module(name: str) -> tuple[str, ...]:
    return sys.executable, "-m", name


def in_a_job(command: Sequence[str]) -> str:
    """The last lines of a batch script, which hand the job's folder to `command`."""
    return f'folder=$PWD\ncd {shlex.quote(str(HOME))}\nexec {shlex.join(command)} "$folder"'


def environment() -> dict[str, str]:
    env = dict(os.environ)
    if env.get("PYTHONPATH"):
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, env["PYTHONPATH"].split(os.pathsep)))
    return env
