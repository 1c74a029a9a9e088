"""Run the lesson in a child, and end every process that it started, however the lesson or our caller ends."""

import logging
import os
import select
import signal
import tempfile
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from bootcamp_build import installation
from bootcamp_build.backends import processes
from bootcamp_build.backends.sandbox import find_runtime
from bootcamp_build.diagnostics import CRASH_STATUS
from bootcamp_build.labkit._system.files import remove_tree, short_temporary_folder

from .protocol import Request, SupervisorResult, WorkerResult
from .sampling import GpuSampler

# The child keeps the lesson's own deadline. This much later, the supervisor assumes that the child is stuck.
_STUCK_AFTER_SECONDS = 300
_STOPPING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def supervise(folder: Path, request: Request, keep_alive: Sequence[int] = ()) -> bool:
    """Run the lesson, until a signal comes or a `keep_alive` pipe closes. Return False if one of those stopped it."""
    if request.debug:
        logging.basicConfig(format="  %(name)s: %(message)s")
        logging.getLogger("bootcamp_build").setLevel(logging.DEBUG)
    processes.adopt_orphans()
    scratch = tempfile.mkdtemp(prefix="bc-", dir=short_temporary_folder())
    sampler = GpuSampler(request.gpus)
    child_ended, child_alive = os.pipe()
    child = os.fork()
    if child == 0:
        _run_child(folder, request, Path(scratch))
    os.close(child_alive)
    stopped, stop = os.pipe()
    for number in _STOPPING_SIGNALS:
        signal.signal(number, lambda *_: os.write(stop, b"x"))
    try:
        sampler.start()
        limit = min(request.timeout, 1e8) + _STUCK_AFTER_SECONDS
        ready, _, _ = select.select([child_ended, stopped, *keep_alive], [], [], limit)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child_ended in ready else 0
    finally:
        usage = sampler.stop() if request.gpus else None
        # Before, so that the engine can tidy up, and after, in case it was still starting.
        remove_container(request)
        processes.terminate_all(lambda: psutil.Process().children(recursive=True))
        remove_container(request)
        with suppress(OSError):
            remove_tree(Path(scratch))
    for number in _STOPPING_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    # A scheduler signals all of a job's processes at once, and the child's end may be seen before our own signal.
    if select.select([stopped], [], [], 0)[0] or (ready and child_ended not in ready):
        return False
    SupervisorResult(status, not ready, usage).write(folder)
    return True


def remove_container(request: Request | None) -> None:
    if request and request.container:
        find_runtime(request.container["engine"]).remove(request.container["name"])


def import_executor() -> Callable[[Path, Request, Path], WorkerResult]:
    installation.skip_unused_imports()
    from .execute import execute

    return execute


def _run_child(folder: Path, request: Request, scratch: Path) -> None:
    status = 1
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        processes.signal_when_parent_ends(signal.SIGKILL)
        import_executor()(folder, request, scratch).write(folder)
        status = 0
    except BaseException as error:
        traceback.print_exc()
        status = 1 if isinstance(error, OSError | ImportError | MemoryError | KeyboardInterrupt) else CRASH_STATUS
    finally:
        # The supervisor ends the kernel; waiting here for its threads would only cost time.
        os._exit(status)
