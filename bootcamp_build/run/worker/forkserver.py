"""Import papermill once, and fork a worker for each lesson. Kernels are not forked: each is a new Python."""

import json
import os
import signal
import socket
import traceback
from contextlib import suppress
from pathlib import Path

from .protocol import JOB_VARIABLE, Request
from .supervisor import import_executor, supervise

_MOST_DESCRIPTORS = 250


def serve(channel: socket.socket) -> None:
    """Fork for each message. It names a folder, and carries a keep-alive pipe, a log, an exit pipe and GPU leases."""
    # A broken installation fails again in each worker, whose log then says why.
    with suppress(Exception):
        import_executor()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (received := socket.recv_fds(channel, 2**16, _MOST_DESCRIPTORS))[0]:
        message, descriptors, *_ = received
        if os.fork() == 0:
            _run_worker(*json.loads(message), *descriptors[:3])
        for descriptor in descriptors:
            os.close(descriptor)


def _run_worker(folder: str, token: str, secrets: dict[str, str], keep_alive: int, log: int, exit_pipe: int) -> None:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setsid()
        for descriptor, stream in ((keep_alive, 0), (log, 1), (log, 2)):
            os.dup2(descriptor, stream)
        os.environ.update(secrets)
        os.environ[JOB_VARIABLE] = token
        request = Request.read(Path(folder))
        if request:
            supervise(Path(folder), request, keep_alive=[0])
        os.write(exit_pipe, b"clean")
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=0))
