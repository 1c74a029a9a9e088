"""Keep account of the work that a lesson starts, until it ends well or the lesson looks at how it ended."""

import functools
import json
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from .every_python.sitecustomize import ACCOUNTS_VARIABLE, is_own_file
from .exits import describe_exit

CELL_VARIABLE = "BOOTCAMP_CELL"
_OUR_PACKAGE = __name__.partition(".")[0]


@dataclass(eq=False)
class StartedWork:
    """`cell` is the id of the request that started it. A program has a `command` and a `status`."""

    cell: str
    line: int | None
    command: str = ""
    pid: int = 0
    is_background: bool = False
    is_captured: bool = False
    status: int = 0
    problem: str = ""
    output: str = ""
    is_seen: bool = False
    may_be_killed: bool = False
    # In a child of the kernel, the file and line that started it.
    file: str = ""
    line_in_file: int = 0

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("problem", "is_seen", "output") and self.problem and self.file:
            Ledger.current.save()

    @property
    def batch(self) -> tuple[object, ...]:
        """The same for all work of one kind that one line started."""
        return self.cell, self.line, self.file, self.line_in_file, self.problem.partition(" raised ")[0]


class Ledger:
    """Only the lesson's own work counts: that of its cells, which run in `namespace`, and of the files under `root`.

    A child of the kernel may be killed at any time, so it saves its account at each change.
    """

    current: "Ledger"

    def __init__(self, root: str, namespace: dict[str, Any] | None = None) -> None:
        Ledger.current = self
        self._namespace = namespace
        self._accounts = os.environ[ACCOUNTS_VARIABLE]
        self._is_own_file = functools.cache(functools.partial(is_own_file, root=root))
        self._saving = threading.RLock()
        self.is_child = namespace is None
        self.failed: list[StartedWork] = []
        self.running: dict[StartedWork, Callable[[], bool]] = {}
        self.cells_with_programs: set[str] = set()
        self.cells_with_handled_failures: set[str] = set()
        os.register_at_fork(after_in_child=self._start_afresh)

    @property
    def cell(self) -> str:
        return os.environ.get(CELL_VARIABLE, "")

    def new_work(self, **facts: Any) -> StartedWork:
        work = StartedWork(self.cell, self.current_line(), **facts)
        if self.is_child:
            own = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if self.is_own_frame(frame))
            frame = next(own, None)
            work.file, work.line_in_file = (frame.f_code.co_filename, frame.f_lineno) if frame else ("<worker>", 0)
        return work

    def is_own_call(self, through: tuple[str, ...], otherwise: bool = False) -> bool:
        """Tell whether the lesson is the caller, looking past the modules in `through`."""
        frame: FrameType | None = sys._getframe(1)
        while frame and _is_in(frame, (_OUR_PACKAGE, *through)):
            frame = frame.f_back
        return self.is_own_frame(frame) if frame else otherwise

    def is_own_frame(self, frame: FrameType) -> bool:
        return frame.f_globals is self._namespace or self._is_own_file(frame.f_code.co_filename)

    def watch(self, work: StartedWork, is_running: Callable[[], bool] = lambda: True) -> None:
        self.running[work] = is_running

    def end(self, work: StartedWork, problem: str = "") -> None:
        """Note how the work ended, and let go of it, since it may hold a GPU's memory."""
        self.running.pop(work, None)
        if problem and not work.problem:
            self.failed.append(work)
            work.problem = problem

    def end_program(self, work: StartedWork, status: int) -> None:
        work.status = status
        self.end(work, describe_exit(work.command, status) if status else "")

    def note_signal(self, pid: int | None) -> None:
        """Work that the lesson stops has not failed. Without a `pid`, the signal may have gone to any of it."""
        running = list(self.running)
        targets = [work for work in running if work.pid == pid]
        for work in targets:
            work.is_seen = True
        for work in () if targets else running:
            work.may_be_killed = True

    def is_busy(self) -> bool:
        """Ask all running work, which lets that which has ended say how."""
        still_running = [is_running() for is_running in list(self.running.values())]
        return any(still_running)

    def save(self) -> None:
        path = Path(self._accounts, f"{os.uname().nodename}-{os.getpid()}.partial")
        with self._saving, suppress(FileNotFoundError):
            path.write_text(json.dumps(self._account()))
            path.replace(path.with_suffix(".json"))

    def _account(self) -> dict[str, Any]:
        # A loop over a batch of futures ends at the first that raises.
        seen_batches = {work.batch for work in self.failed if work.is_seen}
        unseen = (work for work in self.failed if not work.is_seen)
        return {
            "is_child": self.is_child,
            "unseen": [vars(work) for work in unseen if work.command or work.batch not in seen_batches],
            "handled": [*self.cells_with_handled_failures, *(work.cell for work in self.failed if work.is_seen)],
            "programs": list(self.cells_with_programs),
        }

    def _start_afresh(self) -> None:
        self.is_child = True
        self._saving = threading.RLock()
        self.failed = []
        self.running = {}

    def current_line(self) -> int | None:
        """Return the line that the running cell has reached. A thread or a task has no such frame."""
        line = None
        frame: FrameType | None = sys._getframe()
        while frame:
            if frame.f_globals is self._namespace and frame.f_code.co_name.startswith("<"):
                line = frame.f_lineno
            frame = frame.f_back
        return line


def called_from(depth: int, *modules: str) -> bool:
    """Tell whether the frame this far above our caller's is in one of these modules or packages."""
    frame: FrameType | None = sys._getframe(1)
    for _ in range(depth):
        frame = frame and frame.f_back
    return bool(frame and _is_in(frame, modules))


def patch(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace a function with the decorated one, which gets the old one as its first argument."""

    def install(replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def patched(*arguments: Any, **options: Any) -> Any:
            return replacement(original, *arguments, **options)

        # pickle looks a function up in its module, as when a pool is given os.system.
        patched.__module__ = getattr(owner, "__module__", owner.__name__)
        setattr(owner, name, patched)

    return install


def _is_in(frame: FrameType, modules: tuple[str, ...]) -> bool:
    return _is_among(frame.f_globals.get("__name__"), modules)


@functools.cache
def _is_among(name: str | None, modules: tuple[str, ...]) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for module in modules)
