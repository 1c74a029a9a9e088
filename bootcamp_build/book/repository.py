"""Ask git about a book's repository. A book need not be in one, and git need not be installed."""

import shutil
import subprocess
from pathlib import Path

from bootcamp_build.labkit._system.subprocesses import popen


def git(root: Path, *words: str) -> bytes | None:
    """Return what git prints, or None if it fails or there is no repository."""
    is_in_a_repository = any((folder / ".git").exists() for folder in (root, *root.parents))
    if not is_in_a_repository or not shutil.which("git"):
        return None
    # A repository's own settings could otherwise name a program for git to run.
    command = ["git", "-c", "core.fsmonitor=false", *words]
    with popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output: bytes = process.communicate()[0]
    return None if process.returncode else output


def commit_of(root: Path) -> str:
    return (git(root, "rev-parse", "HEAD") or b"").decode()[:10]
