"""Answer the kernel's requests for scripts with checks. It must ask, since `!{command}` is known only when it runs."""

import json
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, UnixStreamServer
from typing import Any


@contextmanager
def serving(path: str, answer: Callable[..., dict[str, Any]]) -> Iterator[None]:
    """Listen on a Unix socket, which a kernel can reach from a container, a thread or a forked child."""

    class Handler(StreamRequestHandler):
        def handle(self) -> None:
            request = self.rfile.readline()
            if request:
                self.wfile.write(json.dumps(answer(**json.loads(request))).encode())

    is_open = True

    def serve() -> None:
        while is_open:
            server.handle_request()

    with UnixStreamServer(path, Handler) as server:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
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
