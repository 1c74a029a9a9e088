"""Put a lesson back as it was delivered, and keep what was changed in a folder where it still runs."""

import os
import shutil
import time
from collections.abc import Collection
from pathlib import Path

from ..files import Files, write_atomically


def reset_files(workspace: Path, originals: Files, needed: Collection[str]) -> tuple[Path, list[str]]:
    """Restore `originals`. Return the backup's folder, and the names of the files that were moved there.

    The backup also gets copies of the files that the lesson `needed`, and links to labkit and the data.
    """
    backup = workspace / time.strftime("backup-%Y-%m-%d-%H%M%S")
    while os.path.lexists(backup):
        backup = backup.with_name(f"{backup.name}+")
    for name in (*originals, *needed):
        if (folder := (workspace / name).parent).resolve() != (workspace.resolve() / name).parent:
            raise OSError(f"{folder} is a link, which may lead to other people's files; move it away first")
    missing = [name for name in originals if not os.path.lexists(workspace / name)]
    changed = [name for name in originals if name not in missing and not _is(workspace / name, originals[name])]
    if changed:
        for name in {*changed, *needed}:
            (backup / name).parent.mkdir(parents=True, exist_ok=True)
            if name in changed:
                (workspace / name).rename(backup / name)
            elif (workspace / name).is_file():
                shutil.copy(workspace / name, backup / name, follow_symlinks=False)
        for name in ("labkit", "data"):
            if (workspace / name).is_dir():
                (backup / name).symlink_to(Path("..", name))
    for name in (*missing, *changed):
        write_atomically(workspace / name, originals[name])
    return backup, changed


def _is(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
