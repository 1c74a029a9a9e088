"""Seats on this machine. A server is known by its number and its start, and all that it starts carries a mark."""

import os
import subprocess
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from bootcamp_build.util.files import write_atomically
from bootcamp_build.util.processes import end_all, is_alive, marked

MARK = "BOOTCAMP_SEAT"
LOG = "server.log"

_PID = "pid"
_GRACE_SECONDS = 15


def start(folder: Path, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
    with open(os.open(folder / LOG, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as log:
        server = subprocess.Popen(
            command,
            cwd=cwd,
            env={**env, MARK: str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    write_atomically(folder / _PID, _identity(psutil.Process(server.pid), folder))


def server_of(folder: Path) -> psutil.Process | None:
    # Not by the mark, which Apptainer clears from its own process.
    with suppress(OSError, ValueError, psutil.Error):
        noted = (folder / _PID).read_bytes()
        server = psutil.Process(int(noted.partition(b" ")[0]))
        return server if _identity(server, folder) == noted and is_alive(server) else None
    return None


def stop(folders: Collection[Path]) -> None:
    """Each server is asked to end its kernels. Then whatever is left of these seats is killed."""
    servers, children, marks = list(filter(None, map(server_of, folders))), [], set(map(str, folders))
    for server in servers:
        with suppress(psutil.Error):
            children += server.children(recursive=True)
    end_all(lambda: filter(is_alive, servers), _GRACE_SECONDS)
    end_all(lambda: filter(is_alive, [*children, *marked(MARK, marks)]), grace_seconds=0)
    for folder in folders:
        (folder / _PID).unlink(missing_ok=True)


def _identity(server: psutil.Process, folder: Path) -> bytes:
    """Numbers are reused, clocks are set, and a copy of the book must not end the original's seats."""
    return os.fsencode(f"{server.pid} {server.create_time() - psutil.boot_time():.2f} {folder}")
