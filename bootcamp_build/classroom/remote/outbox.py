"""The course as the seats should have it, kept with the class so that a seat can catch up at any time."""

import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bootcamp_build.gate.clearance import Cleared
from bootcamp_build.labkit._system.files import Private, write_atomically
from bootcamp_build.labkit._workspace.parcel import Parcel

_FILE = "outbox.zip"
_MOST_PACKED = 8


class Outbox:
    def __init__(self, folder: Path) -> None:
        self._path = folder / _FILE
        self._parcel = Parcel(0, {}, {})
        self._stamp = (0, 0)
        self._packed: dict[tuple[str, ...], bytes] = {}

    @property
    def version(self) -> int:
        """It is 0 if nothing is kept. Another command may have put a new one here."""
        with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile):
            status = self._path.stat()
            if self._stamp != (status.st_ino, status.st_mtime_ns):
                self._parcel = Parcel.unpack(self._path.read_bytes())
                self._stamp = (status.st_ino, status.st_mtime_ns)
                self._packed.clear()
        return self._parcel.version

    @contextmanager
    def sending(self, files: Cleared) -> Iterator[None]:
        """Make a new version. It is stored last, or a running board would deliver it first, and keep the receipts."""
        # By the clock, so that a class whose folder was restored does not fall behind its own seats.
        self._parcel = Parcel.of(max(self.version + 1, time.time_ns() // 10**6), files)
        self._packed.clear()
        try:
            yield
        finally:
            write_atomically(self._path, Private(self._parcel.pack(files)))

    def pack(self, names: tuple[str, ...]) -> bytes:
        """Most seats ask for the same files."""
        if self.version and names not in self._packed:
            if len(self._packed) >= _MOST_PACKED:
                self._packed.clear()
            self._packed[names] = self._parcel.pack(self._parcel.files.keys() & set(names))
        return self._packed[names]
