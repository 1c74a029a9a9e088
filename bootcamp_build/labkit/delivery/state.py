"""A workspace's folder `.labkit`: what was delivered to it, and what it reports to the instructor."""

import errno
import fcntl
import json
import os
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..files import Executable, read_regular, to_json, write_atomically

FOLDER = ".labkit"
LEDGER, SIDE_LEDGER, ORIGINALS, CHANGES = "delivered.json", "corrections.json", "course.zip", "changes.json"
SUBSCRIPTION, PROGRESS, HEARTBEAT, HANDED_IN = "subscription.json", "progress.json", "heartbeat.json", "work.zip"
# In a published course.
INBOX = "inbox"
LARGEST_REPORT = 2**20
HEARTBEAT_SECONDS = 20

_LOCK_SECONDS = 5


class WorkspaceState:
    def __init__(self, workspace: Path) -> None:
        self.workspace, self.folder = workspace, workspace / FOLDER

    @classmethod
    def own(cls) -> "WorkspaceState":
        """Return that of the workspace which holds this copy of labkit."""
        return cls(Path(__file__).absolute().parents[2])

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep deliveries, JupyterLab's saves and the kernels' reports from crossing."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.folder.is_symlink():
            raise OSError(f"{self.folder} is a link; move it away")
        lock = os.open(self.folder / "lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
        try:
            deadline = time.monotonic() + _LOCK_SECONDS
            while not _try_lock(lock):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process holds {self.folder / 'lock'}")
                time.sleep(0.01)
            yield
        finally:
            os.close(lock)

    def read(self, name: str) -> dict[str, Any]:
        """Read one of its JSON files. One that is missing or damaged is empty."""
        with suppress(OSError, ValueError, RecursionError):
            if isinstance(found := json.loads(read_regular(self.folder / name, LARGEST_REPORT)[0]), dict):
                return found
        return {}

    def write(self, name: str, value: object) -> None:
        write_atomically(self.folder / name, to_json(value))

    def report(self, name: str, value: object) -> None:
        """Write a file for the board. Hold the lock."""
        self.write(name, value)
        self.send(name, to_json(value))

    def send(self, name: str, data: bytes) -> bool:
        """Put a file in the instructor's inbox, and return whether this workspace has one.

        Nobody else can list the inbox, so the secret in the file's name keeps it from them.
        """
        if not (subscription := self.read(SUBSCRIPTION)):
            return False
        path = Path(subscription["source"], INBOX, f"{subscription['secret']}.{name}")
        (partial := path.with_name(f"{path.name}.partial")).write_bytes(data)
        partial.chmod(0o644)
        partial.replace(path)
        return True

    def original(self, name: str) -> bytes | None:
        """Return a file as it was last delivered, or None if the course has none of that name."""
        with (
            suppress(OSError, KeyError, zipfile.BadZipFile, zlib.error),
            zipfile.ZipFile(self.folder / ORIGINALS) as archive,
        ):
            data = archive.read(name)
            return Executable(data) if archive.getinfo(name).external_attr >> 16 & 0o100 else data
        return None


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        # Lustre and NFS can be mounted without locks.
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    return True
