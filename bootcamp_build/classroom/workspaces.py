"""Deliver the course to a seat's workspace, and put one lesson back as it was delivered."""

import os
import posixpath
import time
from collections.abc import Iterable
from pathlib import Path

from bootcamp_build.book.model import Page
from bootcamp_build.diagnostics import UsageError
from bootcamp_build.labkit.files import Files, digest, read_ledger, sync


def deliver(workspace: Path, files: Files, private: Path) -> tuple[list[str], list[str]]:
    """Sync a workspace. Return the files written, and the corrections put beside files that its owner changed."""
    written = sync(workspace, files, private / "delivered.json")
    kept = written.kept
    # Merely running a notebook changes it, so most corrections during a class arrive this way.
    delivered = read_ledger(private / "delivered.json") if kept else {}
    outdated = [name for name in kept if name in files and digest(files[name]) not in delivered.get(name, ())]
    copies = {_beside(name, files[name]): files[name] for name in outdated}
    return written.changed, sync(workspace, copies, private / "corrections.json").changed


def files_of(page: Page, files: Files) -> list[str]:
    """List a lesson's notebook, and the files of its lab that it links to, since exercises live there too."""
    shipped = {f"{page.lab.id}/{name}" for name in page.lab.files["attendee"]} if page.lab else set()
    return [page.path, *sorted(shipped & set(page.linked_paths) & files.keys())]


def set_aside(workspace: Path, names: Iterable[str], files: Files) -> tuple[Path, list[str]]:
    """Move the files that differ from `files` into a new folder, which leaves their places free for `deliver`."""
    backup = workspace / time.strftime("backup-%Y-%m-%d-%H%M%S")
    while os.path.lexists(backup):
        backup = backup.with_name(f"{backup.name}+")
    paths = {name: workspace / name for name in names if os.path.lexists(workspace / name)}
    for path in (path for path in paths.values() if path.parent.resolve() != path.parent):
        raise UsageError(f"{path.parent} is a link, which may lead to other people's files; move it away first")
    changed = [name for name, path in paths.items() if not path.is_file() or path.read_bytes() != files[name]]
    for name in changed:
        (backup / name).parent.mkdir(parents=True, exist_ok=True)
        paths[name].rename(backup / name)
    return backup, changed


def _beside(name: str, content: bytes) -> str:
    stem, ending = posixpath.splitext(name)
    return f"{stem}.corrected-{digest(content)[:6]}{ending}"
