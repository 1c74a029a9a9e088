"""Answer the kernel's requests for scripts with checks. It must ask, since `!{command}` is known only when it runs."""

import json
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, UnixStreamServer

from .instrument import instrument


class _ScriptHandler(StreamRequestHandler):
    def handle(self) -> None:
        if request := self.rfile.readline():
            self.wfile.write(json.dumps(instrument(**json.loads(request))).encode())


@contextmanager
def serving(path: str) -> Iterator[None]:
    """Listen on a Unix socket, which a kernel can reach from a container, a thread or a forked child."""
    is_open = True

    def serve() -> None:
        while is_open:
            server.handle_request()

    with UnixStreamServer(path, _ScriptHandler) as server:
        (thread := threading.Thread(target=serve, daemon=True)).start()
        try:
            yield
        finally:
            is_open = False
            # A last connection wakes the thread at once, where `shutdown` would wait for its next poll.
            with suppress(OSError), socket.socket(socket.AF_UNIX) as last:
                last.connect(path)
                last.shutdown(socket.SHUT_WR)
                thread.join(timeout=1)
            with suppress(FileNotFoundError):
                os.unlink(path)
