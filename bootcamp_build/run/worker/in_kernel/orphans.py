"""Wait for the background jobs that outlive their shell, whose statuses would otherwise go to nobody."""

import ctypes
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from .ledger import Ledger, StartedWork

_PR_SET_CHILD_SUBREAPER = 36
_AMPERSAND = re.compile(r"(?<![&<>|])&(?![&>])")


class Orphans:
    """The kernel adopts orphans only while a command with `&` runs, so that it is left with no other's zombies."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._shells: set[StartedWork] = set()

    def adopt(
        self, shell: StartedWork, describe: Callable[[int], StartedWork | None] | None = None
    ) -> Callable[[], None]:
        """Start adopting. Call the result once the shell has ended. `describe` gives the work of a job's pid."""
        if sys.platform != "linux" or self._ledger.is_child or not _AMPERSAND.search(shell.command):
            return lambda: None
        before = _children()
        self._shells.add(shell)
        _set_subreaper(True)

        def stop() -> None:
            self._shells.discard(shell)
            _set_subreaper(bool(self._shells))
            for pid in _children() - before - {work.pid for work in list(self._ledger.running)}:
                job = describe(pid) if describe else replace(shell, pid=pid, is_background=True)
                if job:
                    self._ledger.watch(job)
                threading.Thread(target=self._wait, args=(pid, job), daemon=True).start()

        return stop

    def _wait(self, pid: int, job: StartedWork | None) -> None:
        status = 0
        with suppress(ChildProcessError):
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if job:
            self._ledger.end_program(job, status)


def _children() -> set[int]:
    # Only the kernel is sure to have it.
    import psutil

    return {child.pid for child in psutil.Process().children()}


def _set_subreaper(is_on: bool) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(is_on), 0, 0, 0)
