"""A WebSocket to each open browser tab, for the messages of `delivery/editors.py` and for renamed files.

A browser slows the timers of a hidden tab, but not its sockets.
"""

import json
import time
from contextlib import suppress
from typing import Any, ClassVar

from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from jupyter_server.utils import url_path_join
from tornado import web, websocket
from tornado.ioloop import PeriodicCallback

from .._workspace import editors
from .._workspace.state import WorkspaceState

_POLL_MS = 250


class TabSocket(WebSocketMixin, websocket.WebSocketHandler, JupyterHandler):
    """`answered` has the names of the messages that this tab was sent, each with whether it has acted on it."""

    tabs: ClassVar[set["TabSocket"]] = set()

    async def get(self, *arguments: Any, **options: Any) -> None:
        if not self.current_user:
            raise web.HTTPError(403)
        await super().get(*arguments, **options)

    def open(self, *arguments: str, **options: str) -> None:
        super().open(*arguments, **options)
        self.answered: dict[str, bool] = {}
        self.moved: dict[str, str] = {}
        self.tabs.add(self)
        self.write_message({"words": WorkspaceState.own().words().texts})

    def on_message(self, message: str | bytes) -> None:
        self.answered[str(message)] = True

    def on_close(self) -> None:
        self.tabs.discard(self)


class Postman:
    def __init__(self, contents: Any) -> None:
        self._contents = contents
        self._state = WorkspaceState.own()
        self._last_presence = 0.0

    def deliver(self) -> None:
        if not TabSocket.tabs and not self._last_presence:
            return
        with suppress(OSError, websocket.WebSocketClosedError):
            self._show_presence()
            moved = self._contents.moved_files()
            for tab in (tab for tab in TabSocket.tabs if tab.moved != moved):
                tab.moved = moved
                tab.write_message({"moved": moved})
            for path in self._state.folder.glob(editors.MESSAGES):
                self._pass_on(path.name, json.loads(path.read_bytes()))
                if all(tab.answered[path.name] for tab in TabSocket.tabs):
                    path.unlink()

    def _show_presence(self) -> None:
        now = time.time() if TabSocket.tabs else 0
        if abs(now - self._last_presence) > editors.PRESENCE_SECONDS and self._state.folder.is_dir():
            # Not through `write`, whose partial file belongs to whoever holds the lock.
            partial = self._state.folder / f"{editors.PRESENCE}.partial"
            partial.write_text(json.dumps({"time": now}))
            partial.replace(partial.with_suffix(""))
            self._last_presence = now

    def _pass_on(self, name: str, message: dict[str, Any]) -> None:
        paths = list(map(self._contents.path_of, message.get("reload", ())))
        for tab in (tab for tab in TabSocket.tabs if name not in tab.answered):
            tab.answered[name] = False
            tab.write_message(message | {"name": name, "reload": paths})


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    server.web_app.add_handlers(".*$", [(url_path_join(server.base_url, "labkit/live"), TabSocket)])
    PeriodicCallback(Postman(server.contents_manager).deliver, _POLL_MS).start()
