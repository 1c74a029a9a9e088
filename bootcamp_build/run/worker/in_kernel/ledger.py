"""Keep account of the work that a lesson starts, until it ends well or the lesson looks at how it ended."""

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from .errors import describe_exit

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

    @property
    def batch(self) -> tuple[str, int | None, str]:
        """The same for all work of one kind that one line started."""
        return self.cell, self.line, self.problem.partition(" raised ")[0]


class Ledger:
    """Only the lesson's own work counts: that of its cells, and of the files under `root`."""

    def __init__(self, ipython: Any, root: str) -> None:
        self._ipython, self._root = ipython, os.path.join(os.path.realpath(root), "")
        self.cell = ""
        self.failed: list[StartedWork] = []
        self.running: dict[StartedWork, Callable[[], bool]] = {}
        self.cells_with_programs: set[str] = set()
        self.cells_with_handled_failures: set[str] = set()
        self._is_own_file = functools.cache(self._is_under_root)
        ipython.events.register("pre_run_cell", self._note_cell)

    def new_work(self, **facts: Any) -> StartedWork:
        return StartedWork(self.cell, self.current_line(), **facts)

    def is_own_call(self, through: tuple[str, ...], otherwise: bool = False) -> bool:
        """Tell whether the lesson is the caller, looking past the modules in `through`."""
        frame: FrameType | None = sys._getframe(1)
        while frame and _is_in(frame, (_OUR_PACKAGE, *through)):
            frame = frame.f_back
        return self.is_own_frame(frame) if frame else otherwise

    def is_own_frame(self, frame: FrameType) -> bool:
        return frame.f_globals is self._ipython.user_global_ns or self._is_own_file(frame.f_code.co_filename)

    def watch(self, work: StartedWork, is_running: Callable[[], bool] = lambda: True) -> None:
        self.running[work] = is_running

    def end(self, work: StartedWork, problem: str = "") -> None:
        """Note how the work ended, and let go of it, since it may hold a GPU's memory."""
        self.running.pop(work, None)
        if problem and not work.problem:
            work.problem = problem
            self.failed.append(work)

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

    def account(self) -> dict[str, Any]:
        still_running = [is_running() for is_running in list(self.running.values())]
        # A loop over a batch of futures ends at the first that raises.
        seen_batches = {work.batch for work in self.failed if work.is_seen}
        unseen = (work for work in self.failed if not work.is_seen)
        return {
            "is_busy": any(still_running),
            "unseen": [vars(work) for work in unseen if work.command or work.batch not in seen_batches],
            "handled": [*self.cells_with_handled_failures, *(work.cell for work in self.failed if work.is_seen)],
            "programs": list(self.cells_with_programs),
        }

    def _note_cell(self, _: object) -> None:
        self.cell = self._ipython.parent_header["header"]["msg_id"]

    def _is_under_root(self, file: str) -> bool:
        path = os.path.realpath(file)
        is_library = {"labkit", "site-packages"} & set(path.removeprefix(self._root).split(os.sep))
        return path.startswith(self._root) and not file.startswith("<") and not is_library

    def current_line(self) -> int | None:
        """Return the line that the running cell has reached. A thread or a task has no such frame."""
        line = None
        frame: FrameType | None = sys._getframe()
        while frame:
            if frame.f_globals is self._ipython.user_global_ns and frame.f_code.co_name.startswith("<"):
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
