"""Serve the board on loopback, to whoever has its token."""

import hmac
import logging
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import dumps
from typing import Any
from urllib.parse import parse_qs, urlsplit

from prometheus_client import CONTENT_TYPE_LATEST

from bootcamp_build.classroom.board import metrics, summary
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.handouts import Card
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.diagnostics import BootcampError, MachineError

log = logging.getLogger(__name__)
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; connect-src 'self'; script-src 'self'; style-src 'unsafe-inline'",
}


class BoardServer(ThreadingHTTPServer):
    """`cards` returns everyone's, given the seats' statuses by id. `watch` keeps those fresh until its event is set."""

    def __init__(
        self,
        directory: ClassDirectory,
        cards: Callable[[Mapping[str, ServerStatus]], list[Card]],
        watch: Callable[[dict[str, ServerStatus], threading.Event], None],
        port: int,
        token: str,
        page: str,
        script: str,
    ) -> None:
        try:
            super().__init__(("127.0.0.1", port), _BoardHandler)
        except OSError as error:
            raise MachineError(
                f"the board cannot listen on port {port}: {error.strerror}; give another --port"
            ) from None
        self._directory = directory
        self._cards = cards
        self._watch = watch
        self.token = token
        self._statuses = dict[str, ServerStatus]()
        self._is_closed = threading.Event()
        self.routes: dict[str, tuple[str, Callable[[], bytes]]] = {
            "/": ("text/html; charset=utf-8", page.encode),
            "/board.js": ("text/javascript; charset=utf-8", script.encode),
            "/board.json": ("application/json", self._summary),
            "/metrics": (CONTENT_TYPE_LATEST, self._metrics),
        }

    def serve(self) -> None:
        watcher = threading.Thread(target=self._watch, args=(self._statuses, self._is_closed), daemon=True)
        try:
            watcher.start()
            self.serve_forever()
        finally:
            self._is_closed.set()
            # A thread that still works when Python exits can abort the process. One that waits for Slurm is left.
            if watcher.is_alive():
                watcher.join(timeout=5)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a request failed", exc_info=True)

    def _summary(self) -> bytes:
        return dumps(summary.summarize(self._cards(self._statuses), self._directory.lessons())).encode()

    def _metrics(self) -> bytes:
        return metrics.exposition(self._cards(self._statuses), self._directory.lessons())


class _BoardHandler(BaseHTTPRequestHandler):
    server: BoardServer
    timeout = 30

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        given = parse_qs(url.query).get("token", [self.headers.get("Authorization", "").rpartition(" ")[2]])[0]
        if not hmac.compare_digest(given.encode(errors="replace"), self.server.token.encode()):
            self._reply(HTTPStatus.FORBIDDEN, b"Open the address that `bootcamp class board` printed.\n")
        elif not (route := self.server.routes.get(url.path)):
            self._reply(HTTPStatus.NOT_FOUND, b"There is no such page.\n")
        else:
            try:
                self._reply(HTTPStatus.OK, route[1](), route[0])
            except (BootcampError, PermissionError) as error:
                self._reply(HTTPStatus.SERVICE_UNAVAILABLE, str(error).encode(errors="replace"))

    def _reply(self, status: HTTPStatus, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since an address holds the token."""
