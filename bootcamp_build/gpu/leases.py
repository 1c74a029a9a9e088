"""Lease GPUs to lessons, across all `bootcamp` processes and users of a machine."""

import fcntl
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bootcamp_build.labkit._system.machine import Gpu

# Not under TMPDIR, which differs between the processes that must agree.
_DEFAULT_FOLDER = "/tmp/bootcamp-gpu-leases"

# Each GPU's lock. It is held until every copy of the descriptor is closed, so a crash releases it too.
Lease = dict[Gpu, int]


def try_lease(candidates: Sequence[Gpu], count: int) -> Lease | None:
    """Lease all `count` GPUs or none: holding some while waiting for the rest could deadlock."""
    held: Lease = {}
    for gpu in candidates:
        if len(held) == count:
            break
        descriptor = _open_lock(gpu)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held[gpu] = descriptor
        except BlockingIOError:
            os.close(descriptor)
    if len(held) == count:
        return held
    close(held)
    return None


def close(lease: Lease) -> None:
    for descriptor in lease.values():
        os.close(descriptor)


def _open_lock(gpu: Gpu) -> int:
    folder = Path(os.environ.get("BOOTCAMP_LEASE_DIR") or _DEFAULT_FOLDER)
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o1777)
    path = folder / re.sub(r"[^\w-]", "_", gpu.uuid)
    # Create and open apart: Linux refuses O_CREAT on another user's file in a sticky folder.
    with suppress(FileExistsError):
        created = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o444)
        return created
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
