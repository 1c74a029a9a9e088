"""Answer one container's stand-ins, until the process that started us ends."""

import json
import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil

from bootcamp_build.backends import processes
from bootcamp_build.backends.relay import RELAYED_COMMANDS, ContainerSpec
from bootcamp_build.backends.relay.requests import Refused, RelayRequest
from bootcamp_build.labkit._cluster.slurm import relayed
from bootcamp_build.labkit._system.files import Executable, short_temporary_folder, write_atomically
from bootcamp_build.labkit._system.subprocesses import popen

_LARGEST_REQUEST = 2**20
_CANCEL_SECONDS = 5


class _RelayServer(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    spec: ContainerSpec
    parent: int

    def service_actions(self) -> None:
        # A parent-death signal would also come when a seat's process becomes Apptainer, whose first thread then ends.
        if os.getppid() != self.parent:
            sys.exit()


class _RelayHandler(socketserver.BaseRequestHandler):
    server: _RelayServer

    def handle(self) -> None:
        with ExitStack() as stack:
            _, descriptors, *_ = socket.recv_fds(self.request, 1, 2)
            out, err = (stack.enter_context(open(each, "w")) for each in descriptors)
            line = stack.enter_context(self.request.makefile("rb")).readline(_LARGEST_REQUEST)
            request = RelayRequest(**json.loads(line))
            try:
                command, env = request.for_host(self.server.spec)
                process = popen(command, env=env, stdout=out, stderr=err)
            except (Refused, OSError) as error:
                print(f"{request.words[0]}: {error}", file=err)
                return
        if self._wait(process):
            self.request.sendall(str(process.returncode % 256).encode())

    def _wait(self, process: "subprocess.Popen[bytes]") -> bool:
        """Return False if the stand-in ended first, as it does when its cell is interrupted."""
        while process.poll() is None:
            if select.select([self.request], [], [], 0.05)[0]:
                process.terminate()
                process.wait()
                return False
        return True


def main(parent: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    spec = ContainerSpec.from_json(input())
    with tempfile.TemporaryDirectory(prefix="bc-relay-", dir=short_temporary_folder()) as folder:
        client = Executable(Path(__file__).with_name("client.py").read_bytes())
        for name in (*RELAYED_COMMANDS, *[relayed.PROGRAM] * (spec.settings is not None)):
            write_atomically(Path(folder, name), client)
        with _RelayServer(f"{folder}/socket", _RelayHandler) as server:
            server.spec = spec
            server.parent = parent
            print(folder, flush=True)
            try:
                server.serve_forever(0.1)
            finally:
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                processes.terminate_all(psutil.Process().children, _CANCEL_SECONDS)


if __name__ == "__main__":
    main(int(sys.argv[1]))
