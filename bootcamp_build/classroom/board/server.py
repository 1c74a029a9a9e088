"""Serve the board on loopback, to whoever has its token."""

import hmac
import logging
import threading
from collections.abc import Callable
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
from bootcamp_build.classroom.state import ClassState
from bootcamp_build.diagnostics import BootcampError, MachineError
from bootcamp_build.labkit._cluster.scheduler import SchedulerError

log = logging.getLogger(__name__)
# Asking every seat, and the scheduler, is too slow and too rude to do for each request.
_STATUS_SECONDS = 10
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; connect-src 'self'; script-src 'self'; style-src 'unsafe-inline'",
}


class BoardServer(ThreadingHTTPServer):
    def __init__(self, directory: ClassDirectory, port: int, token: str, page: str, script: str) -> None:
        try:
            super().__init__(("127.0.0.1", port), _BoardHandler)
        except OSError as error:
            raise MachineError(
                f"the board cannot listen on port {port}: {error.strerror}; give another --port"
            ) from None
        self._directory = directory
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
        watcher = threading.Thread(target=self._watch_seats, daemon=True)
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

    def _watch_seats(self) -> None:
        while not self._is_closed.is_set():
            try:
                seats = self._directory.read_state().seats
                self._statuses = dict(zip((seat.id for seat in seats), self._directory.statuses(seats), strict=True))
            except (BootcampError, SchedulerError, OSError):
                log.debug("the seats' states are unknown", exc_info=True)
                self._statuses = {}
            self._is_closed.wait(_STATUS_SECONDS)

    def _cards(self, state: ClassState) -> list[Card]:
        statuses = [self._statuses.get(seat.id, ServerStatus("unknown")) for seat in state.seats]
        return [*self._directory.cards(state, statuses), *self._directory.account_cards(state)]

    def _summary(self) -> bytes:
        state = self._directory.read_state()
        return dumps(summary.summarize(self._cards(state), self._directory.lessons())).encode()

    def _metrics(self) -> bytes:
        return metrics.exposition(self._cards(self._directory.read_state()), self._directory.lessons())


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
