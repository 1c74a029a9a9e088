"""Find processes that we started, end them, and tie their lives to ours."""

import ctypes
import os
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# A process that is stuck in a driver outlives even SIGKILL.
_KILLING_SECONDS = 30


def find_marked(variable: str, values: Collection[str]) -> list[psutil.Process]:
    """Find the processes whose environment has one of these values, even if they have left their parent."""
    found = psutil.process_iter(["environ"]) if values else ()
    return [each for each in found if (each.info["environ"] or {}).get(variable) in values]


def is_alive(process: psutil.Process) -> bool:
    # psutil takes a zombie for alive, and not every container's first process reaps them.
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def terminate_all(find: Callable[[], Iterable[psutil.Process]], grace_seconds: float = 0.5) -> None:
    """Send SIGTERM, so that shared memory is released, then SIGKILL. `find` is repeated, as a process may fork."""
    started = time.monotonic()
    asked = set()
    # We may be among them, as when a class is ended from one of its own terminals.
    while found := [process for process in find() if process.pid != os.getpid()]:
        waited = time.monotonic() - started
        if waited > grace_seconds + _KILLING_SECONDS:
            return
        for process in found:
            with suppress(psutil.Error):
                if waited >= grace_seconds:
                    process.kill()
                elif process not in asked:
                    asked.add(process)
                    process.terminate()
        psutil.wait_procs(found, timeout=0.02)


def adopt_orphans() -> None:
    """Become a subreaper, so that a daemon or torchrun's own session stays among our descendants."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def signal_when_parent_ends(number: int) -> None:
    """Set the parent-death signal, which lasts through `exec`."""
    _prctl(_PR_SET_PDEATHSIG, number)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, int(value), 0, 0, 0)
