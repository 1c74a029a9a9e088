"""Write what the gate has cleared. Code outside the gate writes only its own state, and never a product."""

from collections.abc import Callable
from pathlib import Path

from bootcamp_build.gate.clearance import Cleared
from bootcamp_build.labkit._system import files
from bootcamp_build.labkit._system.files import SyncResult


def sync(folder: Path, cleared: Cleared, ledger: Path, owns: Callable[[str], bool] = lambda name: True) -> SyncResult:
    """Make a folder hold these files, keeping any that a person has changed."""
    return files.sync(folder, cleared, ledger, owns)


def write(folder: Path, cleared: Cleared) -> None:
    """Write these files, over any that are there."""
    for name, data in cleared.items():
        files.write_atomically(folder / name, data)
