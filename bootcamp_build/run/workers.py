"""Workers on this machine, as the runner sees them."""

import json
import os
import socket
import subprocess
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bootcamp_build.run.worker import container, protocol
from bootcamp_build.util import interpreter


class Worker:
    """It is readable, for `select`, once it has ended."""

    def __init__(self, folder: Path, token: str, lifeline: int, ending: int) -> None:
        self.folder, self._token = folder, token
        self._lifeline, self._ending = os.fdopen(lifeline, "wb"), os.fdopen(ending, "rb")

    def fileno(self) -> int:
        return self._ending.fileno()

    def cut_lifeline(self) -> None:
        self._lifeline.close()

    def end(self) -> None:
        self.cut_lifeline()
        with self._ending:
            if not self._ending.read():
                self._end_orphans()

    def _end_orphans(self) -> None:
        """The supervisor was killed before it could end the lesson's processes."""
        from bootcamp_build.util import processes

        container.remove(protocol.Request.read(self.folder))
        processes.end_all(lambda: processes.marked(protocol.JOB_VARIABLE, [self._token]))


class ForkServer:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, folder: Path, leases: Sequence[int]) -> Worker:
        """The worker holds the `leases` for as long as it lives."""
        if not self._process or self._process.poll() is not None:
            self._open()
        token, (its_lifeline, lifeline), (ending, its_ending) = uuid.uuid4().hex, os.pipe(), os.pipe()
        worker = Worker(folder, token, lifeline, ending)
        with open(its_lifeline), open(its_ending, "w"), (folder / protocol.LOG).open("wb") as log:
            descriptors = [its_lifeline, log.fileno(), its_ending, *leases]
            # If the forkserver has just been killed, the worker shows as one that was.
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
            # Its own session, so that a signal to our process group cannot kill a worker before it has tidied up.
            self._process = subprocess.Popen(
                interpreter.module("bootcamp_build.run.worker.forkserver"),
                cwd=interpreter.HOME,
                env=interpreter.environment(),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
