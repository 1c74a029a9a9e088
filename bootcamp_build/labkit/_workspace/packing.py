"""Pack a workspace into one archive that runs on another machine."""

import zipfile
from pathlib import Path
from typing import BinaryIO

from .._system.files import Executable
from .._system.layout import SETTINGS_FILE, data_sets_of
from . import work
from .state import FOLDER, LEDGER, ORIGINALS, WorkspaceState

_TOP = work.ARCHIVE.removesuffix(".zip") + "/"
# These are one site's.
_CLUSTER_SETTINGS = f"labkit/{SETTINGS_FILE}"


def pack_for_home(state: WorkspaceState, file: BinaryIO) -> work.Contents:
    """Write the archive. Of our own records it has only those that `labkit.reset` needs."""
    found = work.contents_of(state.workspace)
    found.files = [name for name in found.files if name != _CLUSTER_SETTINGS]
    found.files += [f"{FOLDER}/{name}" for name in (ORIGINALS, LEDGER) if (state.folder / name).exists()]
    # The set-up cell links each lab to its data again.
    found.links = {name: target for name, target in found.links.items() if Path(name).parent.name != "data"}
    with zipfile.ZipFile(file, "w") as archive:
        for name in _data_to_carry(state.workspace):
            folder = state.workspace / "data" / name
            if folder.is_symlink() and folder.is_dir():
                work.add_to_zip(archive, folder, work.contents_of(folder), f"{_TOP}data/{name}/")
        work.add_to_zip(archive, state.workspace, found, _TOP)
        _complete_build_contexts(archive, state)
    return found


def pack_for_the_instructor(folder: Path, found: work.Contents, file: BinaryIO) -> None:
    """The archive's comment names what it lacks, for `bootcamp class collect`."""
    with zipfile.ZipFile(file, "w") as archive:
        work.add_to_zip(archive, folder, found, room=work.LARGEST_HAND_IN)
        archive.comment = "\n".join(found.left_out).encode(errors="replace")[:60_000]


def _data_to_carry(workspace: Path) -> list[str]:
    """Lessons fetch the other data sets again, from their public addresses."""
    specs = data_sets_of(workspace)
    return [name for name, spec in specs.items() if spec["url"].startswith("file:") or spec.get("secret")]


def _complete_build_contexts(archive: zipfile.ZipFile, state: WorkspaceState) -> None:
    """An image is built from its recipes and a copy of the course, which a workspace does not keep twice."""
    originals = state.originals()
    contexts = [name.removesuffix("Dockerfile") for name in originals if Path(name).match("containers/*/Dockerfile")]
    for context in (each for each in contexts if each.startswith("containers/")):
        for name, data in originals.items():
            if not name.startswith("containers/") and name != _CLUSTER_SETTINGS:
                mode = 0o100755 if isinstance(data, Executable) else 0o100644
                archive.writestr(work.zip_member(f"{_TOP}{context}workspace/{name}", mode), data)
