"""Enter in the ledger each program that a lesson starts from Python, and each signal that it sends."""

import dis
import os
import shlex
import subprocess
import sys
from asyncio.base_subprocess import BaseSubprocessTransport
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from .exits import output_text
from .ledger import Ledger, StartedWork, called_from, patch
from .orphans import Orphans
from .statuses import ReturnCode, Status

# A pool's thread may call `subprocess.run` with no frame of the lesson's below it.
_PASS_CALLS_ON = ("subprocess", "os", "asyncio", "concurrent", "multiprocessing", "threading", "ipykernel")
_DROPS_A_VALUE = ("POP_TOP", "PRINT_EXPR", "CALL_INTRINSIC_1")


class Programs:
    """`on_command` is told of each of the lesson's commands, before it runs."""

    def __init__(self, ledger: Ledger, on_command: Callable[[str], None] = lambda command: None) -> None:
        self.ledger = ledger
        self.orphans = Orphans(ledger)
        self._on_command = on_command
        self._claimed: StartedWork | None = None

    def install(self) -> None:
        subprocess.Popen.returncode = ReturnCode(self._ended)
        subprocess.CompletedProcess.returncode = ReturnCode()  # type: ignore[assignment]
        patch(subprocess.Popen, "__init__")(self._start)
        patch(subprocess.Popen, "communicate")(_communicate)
        patch(subprocess, "getstatusoutput")(_getstatusoutput)
        patch(BaseSubprocessTransport, "_process_exited")(_transport_exited)
        patch(os._wrap_close, "close")(_close_pipe)
        patch(os, "system")(self._system)
        patch(os, "kill")(self._signal)
        patch(os, "killpg")(self._signal)

    def announce(self, command: str) -> None:
        self._on_command(command)
        if any(word.endswith(("kill", "killall", "scancel")) for word in command.split()):
            self.ledger.note_signal(None)

    @contextmanager
    def on_behalf(self, command: str) -> Iterator[None]:
        """Count the program that a magic starts in the background as the lesson's own."""
        self._claimed = self.ledger.new_work(command=command, is_background=True)
        try:
            yield
        finally:
            self._claimed = None

    def _start(self, start: Any, process: Any, args: Any, *arguments: Any, **options: Any) -> None:
        is_text = isinstance(args, str | bytes | os.PathLike)
        args = args if is_text else list(args)
        command = os.fsdecode(args) if is_text else shlex.join(map(os.fsdecode, args))
        work = self._claimed
        self._claimed = None
        process._bootcamp_cell = self.ledger.cell
        # IPython starts a script cell's program in a loop of its own, with no frame of its own below.
        is_async = called_from(2, "asyncio")
        if not work and not called_from(3, __package__) and self.ledger.is_own_call(_PASS_CALLS_ON, not is_async):
            work = self.ledger.new_work(command=command)
        if not work:
            start(process, args, *arguments, **options)
            return
        stop_adopting = self._begin(work)
        try:
            start(process, args, *arguments, **options)
        except BaseException:
            stop_adopting()
            raise
        work.pid = process.pid
        work.is_captured = bool(process.stdout)
        process._bootcamp_work = work
        process._bootcamp_stop_adopting = stop_adopting
        # asyncio waits for its own processes, and a poll would take the status from it.
        self.ledger.watch(work, lambda: is_async or process.poll() is None)

    def _ended(self, process: Any, status: int | None) -> int | None:
        if status is None or isinstance(status, Status):
            return status
        work = getattr(process, "_bootcamp_work", None)
        if not work:
            # What a library makes of its own failed command is the library's business.
            if status:
                self.ledger.cells_with_handled_failures.add(getattr(process, "_bootcamp_cell", ""))
            return status
        process._bootcamp_stop_adopting()
        self.ledger.end_program(work, status)
        return Status.of(status, work) if status else 0

    def _system(self, system: Any, command: Any) -> int:
        if not self.ledger.is_own_call(_PASS_CALLS_ON, otherwise=True):
            return int(system(command))
        work = self.ledger.new_work(command=os.fsdecode(command))
        stop_adopting = self._begin(work)
        status = system(command)
        stop_adopting()
        self.ledger.end_program(work, os.waitstatus_to_exitcode(status) if status > 0 else status)
        return Status.of(status, work) if status else 0

    def _begin(self, work: StartedWork) -> Callable[[], None]:
        self.announce(work.command)
        self.ledger.cells_with_programs.add(work.cell)
        return self.orphans.adopt(work)

    def _signal(self, send: Any, pid: int, number: int) -> None:
        if number:
            self.ledger.note_signal(pid)
        send(pid, number)


def _communicate(communicate: Any, process: Any, *arguments: Any, **options: Any) -> Any:
    streams = communicate(process, *arguments, **options)
    work = getattr(process, "_bootcamp_work", None)
    if work and work.problem:
        work.output = output_text(*streams)
    return streams


def _getstatusoutput(run: Any, *arguments: Any, **options: Any) -> Any:
    """It checks the status only to hand it on, and `getoutput` then drops it."""
    status, output = run(*arguments, **options)
    if isinstance(status, Status):
        status.work.is_seen = False
    return status, output


def _transport_exited(exited: Any, transport: Any, status: int) -> None:
    transport._proc.returncode = status
    exited(transport, transport._proc.returncode)


def _close_pipe(close: Any, pipe: Any) -> Any:
    """`os.popen` gives None for success, and nothing can note a test such as `is None`."""
    work = getattr(pipe._proc, "_bootcamp_work", None)
    was_seen = bool(work and work.is_seen)
    status = close(pipe)
    if work and status:
        work.is_seen = was_seen or not _drops_result(sys._getframe(2))
    return status


def _drops_result(caller: FrameType) -> bool:
    following = (each for each in dis.get_instructions(caller.f_code) if each.offset > caller.f_lasti)
    return next(following).opname in _DROPS_A_VALUE
