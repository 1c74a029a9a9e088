"""Run one batch script, and follow its output until it ends."""

import codecs
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import commands
from .commands import FILE_LAG_SECONDS, SCRIPT, SlurmError

_LAST_LINE = "labkit: end of job\n"


def follow(
    head: str,
    body: str,
    jobs: Path,
    show: Callable[[str], None],
    on_progress: Callable[[str], None],
    env: dict[str, str] | None = None,
) -> None:
    """`show` gets the job's output and `on_progress` its state. Raises unless it completes; an interrupt cancels it.

    `jobs` is a folder that the compute nodes can see.
    """
    name = commands.unique_name("labkit")
    (folder := jobs / name).mkdir(parents=True)
    (folder / SCRIPT).write_text(f"{head}trap 'echo {_LAST_LINE.strip()}' EXIT\n{body}\n", encoding="utf-8")
    log, pace, entry = _Log(folder, show), commands.Pace(), None
    try:
        entry = commands.submit(folder, name, on_progress, env)
        on_progress(str(entry))
        while not entry.has_ended and not entry.fault:
            time.sleep(0.2)
            if log.read_on():
                pace.hurry()
            if pace.is_due():
                before = entry
                entry = commands.retry(commands.queue, on_progress).get(name) or commands.recalled(name, entry.id)
                if str(entry) != str(before) and entry.state == "PENDING":
                    on_progress(str(entry))
        deadline = time.monotonic() + {"COMPLETED": FILE_LAG_SECONDS, "FAILED": 5}.get(entry.state, 0)
        while not log.read_on() and time.monotonic() < deadline:
            time.sleep(0.2)
    finally:
        if entry is None or not entry.has_ended:
            with suppress(SlurmError):
                commands.cancel([name])
        shutil.rmtree(folder, ignore_errors=True)
    if entry.fault:
        unseen = f"; it left no output, so check that the nodes can write to {jobs}"
        raise SlurmError(entry.fault + (unseen if entry.state == "FAILED" and not log.size else ""))


class _Log:
    def __init__(self, folder: Path, show: Callable[[str], None]) -> None:
        self.size = 0
        self._folder, self._show = folder, show
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished, self._is_whole = "", False

    def read_on(self) -> bool:
        """Show the lines that are new. True once the last has been seen."""
        data = commands.read_log(self._folder, self.size)
        self.size += len(data)
        lines, newline, self._unfinished = (self._unfinished + self._decoder.decode(data)).rpartition("\n")
        self._is_whole |= _LAST_LINE in lines + newline
        if text := (lines + newline).replace(_LAST_LINE, ""):
            self._show(text)
        return self._is_whole
