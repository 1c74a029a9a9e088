"""The fork server and its workers, as the local runner sees them."""

import json
import os
import socket
import subprocess
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bootcamp_build.labkit.scheduling.scheduler import read_shared
from bootcamp_build.labkit.subprocesses import popen
from bootcamp_build.run.worker import container, protocol
from bootcamp_build.util import installation, processes


class Worker:
    """It is readable, for `select`, once it has ended. It stops when its keep-alive pipe closes, even by a crash."""

    def __init__(self, folder: Path, token: str, keep_alive: int, exit_pipe: int) -> None:
        self.folder, self._token = folder, token
        self._keep_alive, self._exit_pipe = os.fdopen(keep_alive, "wb"), os.fdopen(exit_pipe, "rb")

    def fileno(self) -> int:
        return self._exit_pipe.fileno()

    def read_log(self) -> str:
        return read_shared(self.folder / protocol.LOG).decode(errors="replace")

    def stop(self) -> None:
        self._keep_alive.close()

    def wait(self) -> None:
        self.stop()
        with self._exit_pipe:
            if not self._exit_pipe.read():
                # Its supervisor was killed before it could end the lesson's processes.
                container.remove(protocol.Request.read(self.folder))
                processes.terminate_all(lambda: processes.find_marked(protocol.JOB_VARIABLE, [self._token]))


class ForkServer:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, folder: Path, leases: Sequence[int]) -> Worker:
        """Fork a worker for a staged folder. It holds the `leases` for as long as it lives."""
        if not self._process or self._process.poll() is not None:
            self._open()
        token, (its_keep_alive, keep_alive), (exit_pipe, its_exit_pipe) = uuid.uuid4().hex, os.pipe(), os.pipe()
        worker = Worker(folder, token, keep_alive, exit_pipe)
        with open(its_keep_alive), open(its_exit_pipe, "w"), (folder / protocol.LOG).open("wb") as log:
            descriptors = [its_keep_alive, log.fileno(), its_exit_pipe, *leases]
            # If the server has just been killed, the worker shows as one that was.
            with suppress(ConnectionError):
                socket.send_fds(self._channel, [json.dumps([str(folder), token]).encode()], descriptors)
        return worker

    def close(self) -> None:
        if self._process:
            self._channel.close()
            self._process.kill()
            self._process.wait()

    def _open(self) -> None:
        self.close()
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            # Its own session, so that a signal to our process group cannot kill a worker before it has cleaned up.
            self._process = popen(
                installation.module("bootcamp_build.run.worker.forkserver"),
                cwd=installation.HOME,
                env=installation.environment(),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=None,
                start_new_session=True,
            )
