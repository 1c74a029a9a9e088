"""Let an attendee's work follow a lesson, a file or an exercise that the author has renamed or moved."""

import json
import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..._system.files import Files, holds, is_direct, read_ledger, read_regular, to_json, write_atomically
from ..state import CARRIED, LARGEST_NOTEBOOK, MOVED, UNMERGEABLE, WorkspaceState
from . import merge
from .cells import Notebook
from .identity import match_lists
from .outline import Outline

# In the list of moved files, in place of a notebook's version.
ANY_VERSION = "file"
_MOST_OPEN = 1000

Place = tuple[str, int]


@dataclass(frozen=True)
class Moves:
    """`files` and `labs` map old names to new. `starters` has each cell that is now in another lesson."""

    files: Mapping[str, str] = field(default_factory=dict)
    labs: Mapping[str, str] = field(default_factory=dict)
    starters: Mapping[Place, Place] = field(default_factory=dict)

    @classmethod
    def between(cls, old: Outline, new: Outline) -> "Moves":
        pairs = match_lists(list(map(old.describe_lesson, old.lessons)), list(map(new.describe_lesson, new.lessons)))
        lessons = {old.lessons[before].path: new.lessons[after].path for after, before in pairs.items()}
        lessons = {before: after for before, after in lessons.items() if before != after}
        labs = {_lab_of(before): _lab_of(after) for before, after in lessons.items()}
        files = dict(_moved_files(old.files, new.files, labs)) | lessons
        kept_labs = set(map(_lab_of, new.files))

        before = old.starters()
        after = new.starters()
        places = list(before), list(after)
        cells = match_lists(list(before.values()), list(after.values()))
        starters = {places[0][earlier]: places[1][later] for later, earlier in cells.items()}
        return cls(
            files,
            {lab: labs[lab] for lab in labs.keys() - kept_labs},
            {place: to for place, to in starters.items() if lessons.get(place[0], place[0]) != to[0]},
        )

    def follow(self, state: WorkspaceState, old: Files, new: Files, ledger: Path) -> None:
        """Move the workspace's files, before the new version is delivered to it."""
        self._keep_answers(state, old, new)
        names = {**dict(self._own_files(state.workspace, old)), **self.files}
        moved = _rename_all(state.workspace, names, old)
        if not moved:
            return
        for lab in self.labs:
            _remove_empty_folders(state.workspace, lab)
        delivered = read_ledger(ledger)
        arrived = {to: delivered.pop(name) for name, to in moved.items() if name in delivered}
        write_atomically(ledger, to_json(delivered | arrived))
        # A notebook that is open will be saved under its old name.
        homes = {key: moved.get(name, name) for key, name in state.read(MOVED).items()}
        for name in moved.keys() & old.keys():
            with suppress(*UNMERGEABLE):
                homes[f"{merge.version_of(json.loads(old[name]))} {name}"] = moved[name]
        scripts = sorted(moved, key=lambda name: name not in old)[:_MOST_OPEN]
        state.write(MOVED, homes | {f"{ANY_VERSION} {name}": moved[name] for name in scripts})

    def _keep_answers(self, state: WorkspaceState, old: Files, new: Files) -> None:
        carried = state.read(CARRIED)
        for (name, at), (to, position) in self.starters.items():
            with suppress(*UNMERGEABLE):
                theirs = json.loads(read_regular(state.workspace / name, LARGEST_NOTEBOOK)[0])
                is_current = merge.version_of(theirs) == merge.version_of(json.loads(old[name]))
                if is_current and is_direct(state.workspace, name):
                    answer = merge.changed_cells(theirs)[at]
                    carried.setdefault(merge.version_of(json.loads(new[to])), {})[str(position)] = answer
                    state.write(CARRIED, carried)

    def _own_files(self, workspace: Path, delivered: Files) -> Iterator[tuple[str, str]]:
        for lab, to in self.labs.items():
            for parent, _, files in os.walk(workspace / lab):
                names = (Path(parent, file).relative_to(workspace).as_posix() for file in files)
                yield from ((name, to + name.removeprefix(lab)) for name in names if name not in delivered)


def fill_in_carried(state: WorkspaceState, notebook: Notebook) -> None:
    """Give a notebook the answers that were written while their exercises were in another lesson."""
    answers = state.read(CARRIED).get(merge.version_of(notebook), {})
    merge.fill_in(notebook, {int(at): text for at, text in answers.items()})


def _lab_of(name: str) -> str:
    return name.partition("/")[0]


def _moved_files(old: Files, new: Files, labs: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """A file has moved if it went along with a lesson, or if one new file has just its content."""
    added = sorted(new.keys() - old.keys())
    for name in sorted(old.keys() - new.keys()):
        along = posixpath.join(labs.get(_lab_of(name), ""), name.partition("/")[2])
        found = [along] if along in added else [each for each in added if new[each] == old[name]]
        if len(found) == 1:
            added.remove(found[0])
            yield name, found[0]


def _rename_all(workspace: Path, names: Mapping[str, str], delivered: Files) -> dict[str, str]:
    """Two files may swap names, so each steps aside first. A file that is in the way keeps a name beside it."""
    moved = {
        name: to
        for name, to in names.items()
        if is_direct(workspace, name) and is_direct(workspace, to) and (workspace / name).is_file()
    }
    done: list[tuple[Path, Path]] = []

    def rename(path: Path, to: Path) -> Path:
        to.parent.mkdir(parents=True, exist_ok=True)
        done.append((path.replace(to), path))
        return to

    try:
        aside = {name: rename(workspace / name, _name_beside(workspace / name)) for name in moved}
        for name, to in moved.items():
            path = workspace / to
            if path.exists() and not (to in delivered and holds(path, delivered[to])):
                rename(path, _name_beside(path))
            rename(aside[name], path)
    except OSError:
        for path, before in reversed(done):
            path.replace(before)
        raise
    return moved


def _name_beside(path: Path) -> Path:
    """The name is cut short, since it may already be as long as a name can be."""
    return path.with_name(f"{path.stem[:40]}.earlier-{os.urandom(3).hex()}{path.suffix[:10]}")


def _remove_empty_folders(workspace: Path, lab: str) -> None:
    for parent, _, _ in os.walk(workspace / lab, topdown=False) if is_direct(workspace, lab) else ():
        with suppress(OSError):
            os.rmdir(parent)
