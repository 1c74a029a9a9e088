"""Deliver a course to a workspace in which someone may be working. Seats, images and accounts all come through here."""

import json
import os
import posixpath
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..._system.files import (
    Executable,
    Files,
    SyncResult,
    digest,
    holds,
    is_direct,
    read_ledger,
    read_regular,
    remove_tree,
    replacing,
    sync,
    to_json,
    write_atomically,
    write_tree,
    zip_of,
)
from ..._system.words import Words
from .. import editors
from ..state import CARRIED, FOLDER, LARGEST_NOTEBOOK, LEDGER, LOCK, ORIGINALS, SIDE_LEDGER, UNMERGEABLE, WorkspaceState
from . import lines, merge
from .moves import Moves, fill_in_carried
from .outline import Outline

_IMAGE_LEDGER = ".bootcamp-delivered"


@dataclass
class Delivery:
    """One version of the course, to be delivered to any number of workspaces."""

    files: Files
    # Most workspaces have the same earlier version.
    _moves: dict[int, Moves] = field(default_factory=dict, init=False)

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

    @cached_property
    def _new_workspace(self) -> Files:
        ledger = {name: [digest(data)] for name, data in self.files.items()}
        state = {LEDGER: to_json(ledger), ORIGINALS: self._archive, LOCK: b""}
        return {**self.files, **{f"{FOLDER}/{name}": data for name, data in state.items()}}

    def create(self, workspace: Path) -> None:
        """Make a workspace that does not exist yet. It is faster than `to`, which renames each file into place."""
        partial = workspace.with_name(".bootcamp-partial")
        try:
            write_tree(partial, self._new_workspace)
            partial.rename(workspace)
        finally:
            remove_tree(partial)

    def to(self, workspace: Path, ledger: Path | None = None) -> tuple[SyncResult, list[str]]:
        """Replace untouched files, and merge changed ones. Put a correction that does not fit beside its file.

        Return what was done, and the names of the new side files.
        """
        state = WorkspaceState(workspace)
        ledger = ledger or state.folder / LEDGER
        with state.locked():
            _migrate_image_ledger(state)
            is_current = holds(state.folder / ORIGINALS, self._archive)
            earlier = self.files if is_current else self._follow_moves(state, ledger)
            result = sync(workspace, self.files, ledger)
            for name, found in result.replaced.items():
                if name in earlier and digest(earlier[name]) == found and not name.startswith("labkit/"):
                    state.note_rewrite(name, earlier[name])
            side_files = self._merge_changed(state, earlier, ledger, result)
            beside = sync(workspace, side_files, state.folder / SIDE_LEDGER).changed
            if not is_current:
                self._fill_in_answers(state, result.changed)
                write_atomically(state.folder / ORIGINALS, self._archive)
            for name in beside:
                editors.tell_of_side_file(state, name)
        return result, beside

    def _follow_moves(self, state: WorkspaceState, ledger: Path) -> Files:
        """Return the version that the workspace had, under the names that its files have now."""
        earlier = state.originals(limit=2**28 + 4 * sum(map(len, self.files.values())))
        version = hash(tuple(earlier.items()))
        if version not in self._moves:
            self._moves[version] = Moves()
            with suppress(*UNMERGEABLE):
                self._moves[version] = Moves.between(Outline(earlier), Outline(self.files)) if earlier else Moves()
        moves = self._moves[version]
        moves.follow(state, earlier, self.files, ledger)
        return earlier | {to: earlier[name] for name, to in moves.files.items()}

    def _merge_changed(self, state: WorkspaceState, earlier: Files, ledger: Path, result: SyncResult) -> Files:
        """Merge into the files that the attendee has changed. Return the side files for those where that fails."""
        delivered = read_ledger(ledger) if result.kept else {}
        side_files = {}
        for name in [name for name in result.kept if name in self.files]:
            new = self.files[name]
            versions = delivered.get(name, [])
            if digest(new) in versions and not name.endswith(".ipynb"):
                continue
            is_whole = False
            with suppress(*UNMERGEABLE):
                before = _read(state.workspace, name)
                if name.endswith(".ipynb"):
                    after = _merged_notebook(before, new, versions, state.words())
                    is_whole = True
                else:
                    after, is_whole = lines.merge(earlier[name], before, new)
                    # An earlier correction may still be missing.
                    is_whole &= digest(earlier[name]) in versions
                    if is_whole:
                        delivered[name] = [digest(new)]
                        write_atomically(ledger, to_json(delivered))
                if after != before:
                    replace_file(state, name, before, after)
                    result.kept.remove(name)
                    result.changed.append(name)
            if not is_whole and digest(new) not in versions:
                side_files[side_name(name, new)] = new
        return side_files

    def _fill_in_answers(self, state: WorkspaceState, names: list[str]) -> None:
        for name in (name for name in names if name.endswith(".ipynb")) if state.read(CARRIED) else ():
            with suppress(*UNMERGEABLE):
                before = _read(state.workspace, name)
                notebook = json.loads(before)
                fill_in_carried(state, notebook)
                if notebook != json.loads(before):
                    replace_file(state, name, before, to_json(notebook))


def replace_file(state: WorkspaceState, name: str, before: bytes, after: bytes) -> None:
    """Rewrite a file that may be open in an editor. Hold the lock."""
    path = state.workspace / name
    mode = path.stat().st_mode
    with replacing(path) as partial, partial.open("xb") as file:
        file.write(after)
        os.fchmod(file.fileno(), mode & 0o777)
    state.note_rewrite(name, before)


def _read(workspace: Path, name: str) -> bytes:
    if not is_direct(workspace, name):
        raise ValueError("a link is in its way")
    return read_regular(workspace / name, LARGEST_NOTEBOOK)[0]


def _merged_notebook(before: bytes, lesson: bytes, delivered: list[str], say: Words) -> bytes:
    theirs = json.loads(before)
    new = json.loads(lesson)
    if not merge.version_of(new):
        raise ValueError("it is not a lesson")
    if merge.version_of(theirs) == merge.version_of(new):
        return before
    if not merge.version_of(theirs) and digest(to_json(merge.unstamped(new))) in delivered:
        # Format 1 had no stamps, but its ledger shows that the lesson has not changed since.
        theirs["metadata"] = new["metadata"] | theirs["metadata"]
    return (json.dumps(merge.merge(theirs, new, say), indent=1, ensure_ascii=False) + "\n").encode()


def side_name(name: str, content: bytes) -> str:
    stem, ending = posixpath.splitext(name)
    return f"{stem}.corrected-{digest(content)[:6]}{ending}"


def _migrate_image_ledger(state: WorkspaceState) -> None:
    """In format 1, an image's start.sh listed what it had copied as lines of "DIGEST ./NAME"."""
    old = state.workspace / _IMAGE_LEDGER
    if not os.path.lexists(old) or (state.folder / LEDGER).exists():
        return
    entries: dict[str, list[str]] = {}
    for line in read_regular(old, LARGEST_NOTEBOOK)[0].decode(errors="replace").splitlines():
        entries.setdefault(line[65:].removeprefix("./"), []).append(line[:64])
    state.write(LEDGER, entries)
    old.unlink()
