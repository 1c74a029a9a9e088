"""Lease GPUs to lessons, across all `bootcamp` processes and users of a machine."""

import fcntl
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bootcamp_build.labkit.machine import Gpu

# Not under TMPDIR, which differs between the processes that must agree.
_DEFAULT_FOLDER = "/tmp/bootcamp-gpu-leases"


@dataclass(frozen=True)
class Lease:
    """The GPUs stay leased until every copy of `descriptors` is closed, so a crash releases them too."""

    gpus: tuple[Gpu, ...] = ()
    descriptors: tuple[int, ...] = ()

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


def try_lease(candidates: Sequence[Gpu], count: int) -> Lease | None:
    """Lease all `count` GPUs or none: holding some while waiting for the rest could deadlock."""
    held: dict[Gpu, int] = {}
    for gpu in candidates:
        if len(held) == count:
            break
        descriptor = _open_lock(gpu)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held[gpu] = descriptor
        except BlockingIOError:
            os.close(descriptor)
    lease = Lease(tuple(held), tuple(held.values()))
    if len(held) == count:
        return lease
    lease.close()
    return None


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
