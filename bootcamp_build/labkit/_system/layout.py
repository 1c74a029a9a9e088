"""Where things are in a workspace."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

# The workspace that holds this copy of labkit.
LABKIT = Path(__file__).absolute().parents[1]
WORKSPACE = LABKIT.parent

# What `bootcamp` writes into labkit's folder: the data sets, a cluster's settings, each lesson's tiers, and the words.
DATA_FILE = "data.json"
SETTINGS_FILE = "cluster.json"
LESSONS_FILE = "lessons.json"
WORDS_FILE = "words.json"


def link_data(folder: Path, name: str, target: Path, place: str | None = None) -> None:
    """Make `place`, or data/NAME, lead to `target`, unless someone has put files or a link of their own in the way."""
    path = folder.resolve() / (place or f"data/{name}")
    if path.parent.resolve() != path.parent:
        return
    relative = os.path.relpath(target.parent.resolve() / target.name, path.parent)
    if path.is_symlink() and os.readlink(path) != relative:
        path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.symlink_to(relative)


def data_sets_of(workspace: Path) -> dict[str, Any]:
    """Return each data set's keys, as book.yml has them."""
    listing = workspace / "labkit" / DATA_FILE
    return dict(json.loads(listing.read_bytes())) if listing.exists() else {}
