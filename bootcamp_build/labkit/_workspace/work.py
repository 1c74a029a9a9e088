"""Find a person's own work in their workspace, and pack it."""

import hashlib
import os
import re
import shutil
import stat
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .._system.files import open_regular, read_ledger
from .state import FOLDER, LEDGER, WorkspaceState

# What `labkit.download` makes.
ARCHIVE = "my-workspace.zip"
# What one person may put into the instructor's inbox.
LARGEST_HAND_IN = 2 * 10**9

# Programs make these again.
_NOT_WORK = {FOLDER, "__pycache__", ".ipynb_checkpoints", ".bootcamp-partial", ARCHIVE}


@dataclass
class Contents:
    """`links` are those that stay in the workspace, with their targets. `left_out` says why, by name."""

    files: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


def contents_of(workspace: Path, with_hidden: bool = True) -> Contents:
    """List all that is there. No link is followed, and those to the course's data are passed over."""
    found = Contents()
    top = workspace.resolve()
    for path in _walk(top, found, with_hidden):
        name = path.relative_to(top).as_posix()
        if not path.is_symlink() and path.is_file():
            found.files.append(name)
        elif not path.is_symlink():
            found.left_out[name] = "it is not a plain file"
        elif (target := Path(os.path.realpath(path))).is_relative_to(top):
            found.links[name] = os.path.relpath(target, path.parent)
        elif not _is_our_link(path, top):
            found.left_out[name] = f"it is a link to {os.readlink(path)}"
    return found


def own_work(workspace: Path) -> Contents:
    """List what was added or changed, notebooks first."""
    found = contents_of(workspace)
    delivered = read_ledger(WorkspaceState(workspace).folder / LEDGER)
    changed = [
        name for name in found.files if name not in delivered or _digest(workspace / name) not in delivered[name]
    ]
    changed = [name for name in changed if not _is_fetched(workspace, name)]
    found.links = {name: to for name, to in found.links.items() if not _leads_to_data(workspace, name)}
    found.files = sorted(changed, key=lambda name: (name not in delivered, not name.endswith(".ipynb"), name))
    return found


def add_to_zip(archive: zipfile.ZipFile, workspace: Path, found: Contents, top: str = "", room: float = 2**60) -> None:
    """Add the files and links under `top`, and note in `found` each that cannot be added."""
    for name in list(found.files):
        try:
            with open_regular(workspace / name, room) as file:
                status = os.fstat(file.fileno())
                with archive.open(zip_member(top + name, status.st_mode), "w", force_zip64=True) as member:
                    shutil.copyfileobj(file, member)
                room -= status.st_size
        except OSError as error:
            found.files.remove(name)
            found.left_out[name] = str(error)
    for name, target in found.links.items():
        archive.writestr(zip_member(top + name, stat.S_IFLNK | 0o777), target)


def zip_member(name: str, mode: int) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(
        os.fsencode(name).decode(errors="backslashreplace").replace("\\", "%"), time.localtime()[:6]
    )
    member.external_attr = mode << 16
    member.compress_type = zipfile.ZIP_DEFLATED
    return member


def _walk(top: Path, found: Contents, with_hidden: bool) -> Iterator[Path]:
    def note(error: OSError) -> None:
        found.left_out[os.path.relpath(error.filename, top)] = str(error.strerror)

    for parent, folders, files in os.walk(top, onerror=note):
        skipped = _NOT_WORK if with_hidden else _NOT_WORK | {name for name in (*folders, *files) if name[0] == "."}
        folders[:] = sorted(set(folders) - skipped)
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (Path(parent, name) for name in sorted({*files, *links} - skipped))


def _is_our_link(path: Path, workspace: Path) -> bool:
    """`data/NAME` leads to a data set, and a lab's links lead there too."""
    target = os.path.realpath(path)
    named = re.fullmatch(r"(.+)-[0-9a-f]{12}", os.path.basename(target))
    return bool(named and os.path.realpath(workspace / "data" / named[1]) == target)


def _leads_to_data(workspace: Path, name: str) -> bool:
    return (workspace / name).resolve().parent == workspace.resolve() / "data" and (workspace / name).is_dir()


def _is_fetched(workspace: Path, name: str) -> bool:
    """A pod fetches data sets into its workspace, where they are read-only."""
    with suppress(OSError):
        return name.startswith("data/") and not (workspace / name).lstat().st_mode & 0o222
    return False


def _digest(path: Path) -> str:
    found = hashlib.sha256()
    # No delivered file is this large.
    with suppress(OSError), open_regular(path, 2**32) as file:
        while chunk := file.read(2**20):
            found.update(chunk)
        return found.hexdigest()
    return ""
