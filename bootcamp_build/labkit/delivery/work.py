"""Find a person's own work in their workspace."""

import os
from pathlib import Path

from ..files import Files, digest, read_ledger, read_regular
from .state import LEDGER, WorkspaceState

LARGEST_FILE, LARGEST_TOTAL, MOST_FILES = 20 * 10**6, 200 * 10**6, 5000


def gather(workspace: Path) -> tuple[Files, list[str]]:
    """Return the files that were added or changed, notebooks first, and the names of those beyond the limits."""
    delivered, names = read_ledger(WorkspaceState(workspace).folder / LEDGER), []
    for parent, folders, files in os.walk(workspace):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        names += [Path(parent, name).relative_to(workspace).as_posix() for name in sorted(files) if name[0] != "."]
    work, left_out, room = dict[str, bytes](), [], LARGEST_TOTAL
    for name in sorted(names, key=lambda name: (name not in delivered, not name.endswith(".ipynb"))):
        try:
            data = read_regular(workspace / name, min(LARGEST_FILE, room) if len(work) < MOST_FILES else -1)[0]
        except OSError:
            left_out.append(name)
            continue
        if digest(data) not in delivered.get(name, ()):
            work[name], room = data, room - len(data)
    return work, left_out
