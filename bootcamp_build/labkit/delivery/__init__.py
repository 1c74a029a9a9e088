"""Deliver a course to a workspace in which someone may be working. Seats, images and accounts all come through here."""

import json
import os
import posixpath
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..files import (
    Executable,
    Files,
    SyncResult,
    digest,
    read_ledger,
    read_regular,
    sync,
    to_json,
    write_atomically,
    zip_of,
)
from . import merge
from .state import CHANGES, LEDGER, ORIGINALS, SIDE_LEDGER, WorkspaceState

# What a damaged notebook can raise while it is read or merged.
UNMERGEABLE = (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError)

_LARGEST_NOTEBOOK = 2**27
_IMAGE_LEDGER = ".bootcamp-delivered"


@dataclass
class Delivery:
    """One version of the course, to be delivered to any number of workspaces."""

    files: Files

    @classmethod
    def of_folder(cls, folder: Path) -> "Delivery":
        files: dict[str, bytes] = {}
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not {"__pycache__", ".bootcamp-partial"} & set(path.relative_to(folder).parts):
                kind = Executable if path.stat().st_mode & 0o100 else bytes
                files[path.relative_to(folder).as_posix()] = kind(path.read_bytes())
        return cls(files)

    @cached_property
    def _archive(self) -> bytes:
        return zip_of(self.files)

    def to(self, workspace: Path, ledger: Path | None = None) -> tuple[SyncResult, list[str]]:
        """Replace untouched files, and merge changed notebooks. Beside another changed file, put its correction.

        Return what was done, and the names of the new side files.
        """
        with (state := WorkspaceState(workspace)).locked():
            _migrate_image_ledger(state)
            result = sync(workspace, self.files, ledger := ledger or state.folder / LEDGER)
            delivered, side_files = read_ledger(ledger) if result.kept else {}, {}
            for name in [name for name in result.kept if name in self.files]:
                try:
                    self._merge(name, delivered.get(name, []), result)
                except UNMERGEABLE:
                    if digest(self.files[name]) not in delivered.get(name, ()):
                        side_files[side_name(name, self.files[name])] = self.files[name]
            beside = sync(workspace, side_files, state.folder / SIDE_LEDGER).changed
            _note_replacements(state, result)
            if not _holds(state.folder / ORIGINALS, self._archive):
                write_atomically(state.folder / ORIGINALS, self._archive)
        return result, beside

    def _merge(self, name: str, delivered: list[str], result: SyncResult) -> None:
        path = result.folder / name
        if not name.endswith(".ipynb") or not merge.version_of(new := json.loads(self.files[name])):
            raise ValueError("it is not a lesson")
        if path.parent.resolve() != (result.folder.resolve() / name).parent:
            raise ValueError("a link is in its way")
        before = read_regular(path, _LARGEST_NOTEBOOK)[0]
        if merge.version_of(theirs := json.loads(before)) == merge.version_of(new):
            return
        if not merge.version_of(theirs) and digest(to_json(merge.unstamped(new))) in delivered:
            # Format 1 had no stamps, but its ledger shows that the lesson has not changed since.
            theirs["metadata"] = new["metadata"] | theirs["metadata"]
        write_atomically(path, (json.dumps(merge.merge(theirs, new), indent=1, ensure_ascii=False) + "\n").encode())
        result.kept.remove(name)
        result.changed.append(name)
        result.replaced[name] = digest(before)


def side_name(name: str, content: bytes) -> str:
    stem, ending = posixpath.splitext(name)
    return f"{stem}.corrected-{digest(content)[:6]}{ending}"


def _note_replacements(state: WorkspaceState, result: SyncResult) -> None:
    """Keep each rewritten file's digest with the one that an open editor knows, for `server/contents.py`."""
    if not result.replaced:
        return
    changes = state.read(CHANGES)
    for name, before in result.replaced.items():
        earlier = changes.get(name)
        known = earlier[1] if isinstance(earlier, list) and len(earlier) == 2 and earlier[0] == before else before
        changes[name] = [digest((state.workspace / name).read_bytes()), known]
    state.write(CHANGES, changes)


def _holds(path: Path, data: bytes) -> bool:
    with suppress(OSError):
        return read_regular(path, len(data))[0] == data
    return False


def _migrate_image_ledger(state: WorkspaceState) -> None:
    """In format 1, an image's start.sh listed what it had copied as lines of "DIGEST ./NAME"."""
    if not os.path.lexists(old := state.workspace / _IMAGE_LEDGER) or (state.folder / LEDGER).exists():
        return
    entries: dict[str, list[str]] = {}
    for line in read_regular(old, _LARGEST_NOTEBOOK)[0].decode(errors="replace").splitlines():
        entries.setdefault(line[65:].removeprefix("./"), []).append(line[:64])
    state.write(LEDGER, entries)
    old.unlink()
