"""A version of the course on its way over the network, from the instructor to a seat whose disk they cannot reach."""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .._system.files import Executable, Files, digest, to_json, zip_of
from .delivery import Delivery
from .state import FROM_CLASS, WorkspaceState, unpacked

_MANIFEST = ".manifest.json"


@dataclass(frozen=True)
class Parcel:
    """`fingerprints` lists every file of the course, but `files` may lack those that the seat has already.

    A later version has a higher number.
    """

    version: int
    fingerprints: Mapping[str, str]
    files: Files

    @classmethod
    def of(cls, version: int, files: Files) -> "Parcel":
        return cls(version, {name: _fingerprint(data) for name, data in files.items()}, files)

    @classmethod
    def unpack(cls, data: bytes) -> "Parcel":
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = {name: unpacked(archive, name) for name in archive.namelist()}
        manifest = json.loads(files.pop(_MANIFEST))
        return cls(manifest["version"], manifest["fingerprints"], files)

    def pack(self, names: Iterable[str]) -> bytes:
        manifest = to_json({"version": self.version, "fingerprints": self.fingerprints})
        return zip_of({name: self.files[name] for name in names} | {_MANIFEST: manifest})

    def deliver_to(self, state: WorkspaceState) -> dict[str, Any]:
        """Return what was done, or the names of the files that must be sent first."""
        # The board and a command may both be sending.
        if self.version < version_in(state):
            return {}
        at_hand = {**state.originals(), **self.files}
        lacks = [name for name, wanted in self.fingerprints.items() if _fingerprint(at_hand.get(name)) != wanted]
        if lacks:
            return {"lacks": lacks}
        result, beside = Delivery({name: at_hand[name] for name in self.fingerprints}).to(state.workspace)
        with state.locked():
            state.write(FROM_CLASS, {"version": self.version})
        return {"changed": result.changed, "beside": beside}


def version_in(state: WorkspaceState) -> int:
    """Return 0 for a workspace that has had no parcel."""
    version = state.read(FROM_CLASS).get("version")
    return version if isinstance(version, int) else 0


def _fingerprint(data: bytes | None) -> str:
    return "" if data is None else digest(data)[:20] + "x" * isinstance(data, Executable)
