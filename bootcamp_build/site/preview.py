"""Watch a book's sources, and serve its latest good site on loopback, in pages that reload themselves."""

import json
import mimetypes
import os
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self
from urllib.parse import parse_qs, unquote, urlsplit

import watchfiles

from bootcamp_build.book.sources import SOURCE_NAMES, is_junk
from bootcamp_build.diagnostics import MachineError
from bootcamp_build.gate.clearance import Cleared
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.templating.templates import Templates

DEFAULT_PORT = 8000
_STATE = "/.bootcamp-preview"
_NOTHING_YET = b"<!doctype html><title>bootcamp preview</title><body><p>There is no such page yet.</p></body>"


class PreviewServer(ThreadingHTTPServer):
    def __init__(self, port: int | None) -> None:
        """Listen on `port`. By default try DEFAULT_PORT, and then any free port."""
        try:
            super().__init__(("127.0.0.1", DEFAULT_PORT if port is None else port), _Handler)
        except OSError:
            if port is not None:
                raise
            super().__init__(("127.0.0.1", 0), _Handler)
        self.files: Files = {}
        self.state: dict[str, object] = {"id": "", "site": "", "faults": []}
        self.changed = threading.Condition()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    def show(self, files: Cleared | None, faults: Sequence[str]) -> None:
        """Publish a build's files and errors to the open pages. With no files, keep the last good site."""
        with self.changed:
            id = uuid.uuid4().hex
            is_new = files is not None and files != self.files
            self.files = self.files if files is None else files
            self.state = {"id": id, "site": id if is_new else self.state["site"], "faults": list(faults)}
            self.changed.notify_all()


class _Handler(BaseHTTPRequestHandler):
    server: PreviewServer

    def do_GET(self) -> None:
        # A page elsewhere could point its own name at this machine.
        if self.headers.get("Host", "").rsplit(":", 1)[0] not in ("127.0.0.1", "localhost"):
            return self._send(403, "text/plain", b"Use 127.0.0.1 or localhost")
        address = urlsplit(self.path)
        server = self.server
        with server.changed:
            if address.path == _STATE:
                seen = parse_qs(address.query).get("seen", [""])[0]
                server.changed.wait_for(lambda: server.state["id"] != seen, timeout=25)
            files = server.files
            state = server.state
        if address.path == _STATE:
            return self._send(200, "application/json", json.dumps(state).encode())
        path = unquote(address.path).lstrip("/") + ("index.html" if address.path.endswith("/") else "")
        content_type = mimetypes.guess_type(path)[0] if path in files else "text/html"
        content = files.get(path, _NOTHING_YET)
        if content_type == "text/html":
            script = Templates({}).render("site/preview.js", address=_STATE, site=state["site"])
            content += f"<script>{script}</script>".encode()
        return self._send(200 if path in files else 404, content_type or "application/octet-stream", content)

    def log_message(self, *_: object) -> None: ...

    def _send(self, status: int, content_type: str, content: bytes) -> None:
        is_theme_asset = status == 200 and self.path.startswith("/_static/") and "bootcamp." not in self.path
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Cache-Control", "max-age=600" if is_theme_asset else "no-cache")
            self.end_headers()
            self.wfile.write(content)


class Saves:
    """Watches a book's sources. `has_new` is set when the watching starts, and after each change."""

    def __init__(self, root: Path) -> None:
        self.has_new = threading.Event()
        self._root = root
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def __iter__(self) -> Iterator[None]:
        while self._thread.is_alive():
            if self.has_new.wait(1):
                self.has_new.clear()
                yield
        raise MachineError(f"{self._root} can no longer be watched for changes")

    def _watch(self) -> None:
        changes = watchfiles.watch(
            self._root,
            watch_filter=self._is_source,
            step=30,
            rust_timeout=200,
            yield_on_timeout=True,
            ignore_permission_denied=True,
            stop_event=self._stop,
        )
        for count, changed in enumerate(changes):
            if changed or count == 0:
                self.has_new.set()

    def _is_source(self, _: object, path: str) -> bool:
        parts = Path(os.path.relpath(path, self._root)).parts
        return bool(parts) and (parts[0] in SOURCE_NAMES or parts[0].endswith(".bib")) and not any(map(is_junk, parts))
