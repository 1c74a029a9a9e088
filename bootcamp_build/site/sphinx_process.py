"""Run Sphinx in a process of its own. Its imports take seconds, and so can pass while we read and run the book."""

import atexit
import json
import shlex
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from bootcamp_build import installation
from bootcamp_build.diagnostics import MachineError

_COMMAND = installation.module("bootcamp_build.site.sphinx_worker")
# Answers come in the order of the requests, so threads must take turns.
_TURN = threading.Lock()


@cache
def start() -> "subprocess.Popen[str]":
    """Start the process, unless it is running. In its own session, Ctrl-C reaches it only through us."""
    process = subprocess.Popen(
        _COMMAND,
        cwd=installation.HOME,
        env=installation.environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )
    atexit.register(_stop, process)
    return process


@contextmanager
def building(**request: object) -> Iterator[dict[str, Any]]:
    """Call `sphinx_worker.build` there while the block runs. After the block, the yielded dict has its result."""
    result: dict[str, Any] = {}
    with _TURN:
        if start().poll() is not None:
            start.cache_clear()
        process = start()
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError):
                print(json.dumps(request), file=process.stdin, flush=True)
            yield result
            answer = process.stdout.readline()
        except BaseException:
            _stop(process)
            raise
    if not answer:
        raise MachineError(f"Sphinx ended with status {process.wait()}; {shlex.join(_COMMAND)} may show why")
    result.update(json.loads(answer))


def _stop(process: "subprocess.Popen[str]") -> None:
    process.kill()
    process.wait()
