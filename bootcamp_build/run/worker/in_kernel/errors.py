"""Report what IPython only prints, and give each error its line in the cell."""

import functools
import io
import re
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from IPython.core.error import UsageError

from . import WARNING
from .exits import output_text

# These magics print their complaint and return as if they had worked.
_COMPLAINTS = re.compile(r"^(\[Errno \d+\]|no stored variable).*", re.M)
_QUIET_FAILURES = ("cd", "pushd", "popd", "store")


def install(ipython: Any) -> None:
    session = ipython.kernel.session
    kernel = ipython.kernel
    send = session.send
    parent = ipython.parent_header

    def send_with_line(socket: Any, message: Any, *arguments: Any, **options: Any) -> Any:
        if message == "error":
            content = arguments[0] if arguments else options["content"]
            content.update(line=_line_in_cell(ipython), output=_output_of_command())
        return send(socket, message, *arguments, **options)

    def report(name: str, text: str) -> None:
        content = {"ename": name, "evalue": text, "traceback": [f"{name}: {text}"]}
        session.send(kernel.iopub_socket, "error", content, parent=parent)

    def before_cell(_: object) -> None:
        nonlocal parent
        parent = ipython.parent_header

    def after_cell(_: object) -> None:
        if ipython.exit_now:
            report("KernelExit", "the cell shuts the kernel down")

    def thread_failed(failure: threading.ExceptHookArgs) -> None:
        threading.__excepthook__(failure)
        if failure.exc_type is not SystemExit:
            report(failure.exc_type.__name__, f"{failure.exc_value} (in a thread)")

    def set_next_input(*arguments: Any, **options: Any) -> None:
        offer_code(*arguments, **options)
        warn(ipython, "it puts code in a cell without running it, so that code is not proven; use %run, or paste it in")

    offer_code = ipython.set_next_input
    ipython.set_next_input = set_next_input
    session.send = send_with_line
    ipython.show_usage_error = lambda error: report("UsageError", str(error))
    ipython.events.register("pre_run_cell", before_cell)
    ipython.events.register("post_run_cell", after_cell)
    threading.excepthook = thread_failed
    for name in _QUIET_FAILURES:
        magic = ipython.find_line_magic(name)
        if magic:
            ipython.magics_manager.magics["line"][name] = _raising_complaints(magic)


def warn(ipython: Any, problem: str) -> None:
    """Tell the client that the running line leaves something unproven."""
    content = {"problem": problem, "line": _line_in_cell(ipython)}
    ipython.kernel.session.send(ipython.kernel.iopub_socket, WARNING, content, parent=ipython.parent_header)


def _output_of_command() -> str:
    """Return what the command behind the current error printed, which the cell may have captured."""
    error = sys.exc_info()[1]
    if not isinstance(error, subprocess.CalledProcessError):
        return ""
    return output_text(error.output, error.stderr)


def _raising_complaints(magic: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(magic)
    def checked(*arguments: Any, **options: Any) -> Any:
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
            result = magic(*arguments, **options)
        complaint = _COMPLAINTS.search(printed.getvalue())
        if complaint:
            raise UsageError(complaint[0])
        print(printed.getvalue(), end="")
        return result

    return checked


def _line_in_cell(ipython: Any) -> int | None:
    """Find the deepest line of the running cell that the current error passed through."""
    _, error, trace = sys.exc_info()
    line = getattr(error, "line_in_cell", None)
    if line:
        return int(line)
    frames = [*reversed(list(traceback.walk_stack(sys._getframe()))), *traceback.walk_tb(trace)]
    files = [frame.f_code.co_filename for frame, _ in frames if frame.f_globals is ipython.user_global_ns]
    if files:
        return [line for frame, line in frames if frame.f_code.co_filename == files[0]][-1]
    return error.lineno if isinstance(error, SyntaxError) else None
