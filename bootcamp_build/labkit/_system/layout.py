"""Where things are in a workspace."""

import os
from contextlib import suppress
from pathlib import Path

# The workspace that holds this copy of labkit.
LABKIT = Path(__file__).absolute().parents[1]
WORKSPACE = LABKIT.parent

# What `bootcamp` writes into labkit's folder: the data sets, a cluster's settings, and each lesson's tiers.
DATA_FILE = "data.json"
SETTINGS_FILE = "cluster.json"
LESSONS_FILE = "lessons.json"


def link_data(folder: Path, name: str, target: Path) -> None:
    """Make `folder`/data/NAME lead to `target`, unless someone has put files of their own there."""
    path = folder / "data" / name
    relative = os.path.relpath(target.parent.resolve() / target.name, folder.resolve() / "data")
    if path.parent.is_symlink():
        return
    if path.is_symlink() and os.readlink(path) != relative:
        path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.symlink_to(relative)
