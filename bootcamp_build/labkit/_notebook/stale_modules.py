"""Notice that a module which this kernel has imported has been corrected since."""

import os
import sys
from functools import lru_cache

from .._workspace.state import ORIGINALS, WorkspaceState


class StaleModules:
    def __init__(self) -> None:
        self._imported: dict[str, int] = {}
        self._told: dict[str, int] = {}

    def note_imports(self) -> None:
        checksums = _checksums()
        for name in imported_files() & checksums.keys():
            self._imported.setdefault(name, checksums[name])

    def find(self, again: bool) -> list[str]:
        """Name each stale module's file once for each correction, or `again` every time."""
        checksums = _checksums()
        stale = {name: checksums[name] for name, old in self._imported.items() if checksums.get(name, old) != old}
        news = [name for name in stale if again or self._told.get(name) != stale[name]]
        self._told = stale
        return sorted(news)


def imported_files() -> set[str]:
    """Return the paths in the workspace of the imported modules, apart from labkit's."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    names = (_in_the_workspace(file) for file in files if isinstance(file, str) and "-packages/" not in file)
    return {name for name in names if not name.startswith(("../", "labkit/"))}


@lru_cache(maxsize=4096)
def _in_the_workspace(file: str) -> str:
    return os.path.relpath(os.path.realpath(file), WorkspaceState.own().workspace.resolve())


def _checksums() -> dict[str, int]:
    path = WorkspaceState.own().folder / ORIGINALS
    return _checksums_as_of(path.stat().st_mtime_ns) if path.exists() else {}


@lru_cache(maxsize=1)
def _checksums_as_of(time: int) -> dict[str, int]:
    return WorkspaceState.own().checksums()
