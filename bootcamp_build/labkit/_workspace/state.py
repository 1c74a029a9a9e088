"""A workspace's folder `.labkit`: what was delivered to it, and what it reports to the instructor."""

import errno
import fcntl
import io
import json
import os
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from .._system.files import Executable, digest, read_regular, to_json, write_atomically
from .._system.layout import WORDS_FILE, WORKSPACE
from .._system.words import Words

FOLDER = ".labkit"
LOCK = "lock"
LEDGER = "delivered.json"
SIDE_LEDGER = "corrections.json"
ORIGINALS = "course.zip"
CHANGES = "changes.json"
SUBSCRIPTION = "subscription.json"
PROGRESS = "progress.json"
HEARTBEAT = "heartbeat.json"
HANDED_IN = "work.zip"
# In a pod: the version of the course that the class last sent, and the home folder.
FROM_CLASS = "class.json"
HOME = "home"
# Where renamed notebooks now are, and answers whose exercises have gone to another lesson.
MOVED = "moved.json"
CARRIED = "carried.json"
# In a published course.
INBOX = "inbox"
LARGEST_REPORT = 2**20
HEARTBEAT_SECONDS = 20

LARGEST_NOTEBOOK = 2**27
# What a damaged file can raise while it is read or merged.
UNMERGEABLE = (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError)

_LOCK_SECONDS = 5
_DAMAGED = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


class WorkspaceState:
    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        self.folder = workspace / FOLDER

    @classmethod
    def own(cls) -> "WorkspaceState":
        """Return that of the workspace which holds this copy of labkit."""
        return cls(WORKSPACE)

    def words(self) -> Words:
        """Return the words that were delivered to it. This code may be the instructor's, whose own are English."""
        with suppress(*UNMERGEABLE):
            texts = json.loads(read_regular(self.workspace / "labkit" / WORDS_FILE, LARGEST_REPORT)[0])
            return Words({key: str(text) for key, text in texts.items()})
        return Words()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep deliveries, JupyterLab's saves and the kernels' reports from crossing."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.folder.is_symlink():
            raise OSError(f"{self.folder} is a link; move it away")
        lock = os.open(self.folder / LOCK, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
        try:
            deadline = time.monotonic() + _LOCK_SECONDS
            while not _try_lock(lock):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process holds {self.folder / LOCK}")
                time.sleep(0.01)
            yield
        finally:
            os.close(lock)

    def read(self, name: str) -> dict[str, Any]:
        """Read one of its JSON files. One that is missing or damaged is empty."""
        with suppress(OSError, ValueError, RecursionError):
            found = json.loads(read_regular(self.folder / name, LARGEST_REPORT)[0])
            if isinstance(found, dict):
                return found
        return {}

    def write(self, name: str, value: object) -> None:
        write_atomically(self.folder / name, to_json(value))

    def report(self, name: str, value: object) -> None:
        """Write a file for the board. Hold the lock."""
        self.write(name, value)
        # The board may miss a report, but nobody's work may stop for a full inbox.
        with suppress(OSError):
            self.send(name, lambda file: file.write(to_json(value)))

    def send(self, name: str, write: Callable[[BinaryIO], object]) -> bool:
        """Put a file in the instructor's inbox, and return whether this workspace has one.

        Nobody else can list the inbox, so the secret in the file's name keeps it from them.
        """
        subscription = self.read(SUBSCRIPTION)
        if not subscription:
            return False
        path = Path(subscription["source"], INBOX, f"{subscription['secret']}.{name}")
        partial = path.with_name(f"{path.name}.partial")
        with partial.open("wb") as file:
            write(file)
        partial.chmod(0o644)
        partial.replace(path)
        return True

    def note_rewrite(self, name: str, before: bytes) -> None:
        """Remember what an open editor still holds of a file that we have changed, for `server/contents.py`."""
        changes = self.read(CHANGES)
        earlier = changes.get(name)
        if not (isinstance(earlier, list) and len(earlier) == 2 and earlier[0] == digest(before)):
            earlier = ["", digest(before)]
            if not name.endswith(".ipynb"):
                write_atomically(self._copy_of(name), before)
        written = digest(read_regular(self.workspace / name, 2**40)[0])
        self.write(CHANGES, changes | {name: [written, earlier[1]]})

    def before_rewrite(self, name: str) -> bytes:
        return self._copy_of(name).read_bytes()

    def forget_rewrite(self, name: str) -> None:
        changes = self.read(CHANGES)
        if changes.pop(name, None):
            with suppress(OSError):
                self.write(CHANGES, changes)
                self._copy_of(name).unlink()

    def _copy_of(self, name: str) -> Path:
        return self.folder / f"before-{digest(os.fsencode(name))[:16]}"

    def originals(self, limit: int = 2**32) -> dict[str, bytes]:
        """Return the course as it was last delivered, or nothing if that is damaged or has over `limit` bytes."""
        with (
            suppress(*_DAMAGED),
            zipfile.ZipFile(io.BytesIO(read_regular(self.folder / ORIGINALS, limit)[0])) as archive,
        ):
            if sum(member.file_size for member in archive.infolist()) <= limit:
                return {name: unpacked(archive, name) for name in archive.namelist()}
        return {}

    def original(self, name: str) -> bytes | None:
        """Return a file as it was last delivered, or None if the course has none of that name."""
        with suppress(*_DAMAGED), zipfile.ZipFile(self.folder / ORIGINALS) as archive:
            return unpacked(archive, name)
        return None

    def checksums(self) -> dict[str, int]:
        """Return a checksum of each file as it was last delivered."""
        with suppress(*_DAMAGED), zipfile.ZipFile(self.folder / ORIGINALS) as archive:
            return {member.filename: member.CRC for member in archive.infolist()}
        return {}


def unpacked(archive: zipfile.ZipFile, name: str) -> bytes:
    data = archive.read(name)
    return Executable(data) if archive.getinfo(name).external_attr >> 16 & 0o100 else data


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
