"""Let the instructor reach this workspace by the seat's address and token. `classroom/remote/` is the other end."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jupyter_server.base.handlers import APIHandler
from jupyter_server.utils import url_path_join
from tornado import web

from .._system.files import read_regular
from .._workspace import editors, work
from .._workspace.backups import reset_lesson
from .._workspace.course import INDEX_FILE, parse_index
from .._workspace.packing import pack_for_the_instructor
from .._workspace.parcel import Parcel, version_in
from .._workspace.state import HEARTBEAT, HOME, LARGEST_REPORT, PROGRESS, WorkspaceState

# One change at a time, and off the server's loop, which must go on passing messages to the browser.
_IN_TURN = ThreadPoolExecutor(1)


class SeatHandler(APIHandler):
    # The instructor's requests are not the attendee's activity.
    _track_activity = False

    def initialize(self, state: WorkspaceState) -> None:
        self.state = state

    async def reply_with(self, act: Callable[[], dict[str, Any]]) -> None:
        try:
            reply = await asyncio.get_running_loop().run_in_executor(_IN_TURN, act)
        except OSError as error:
            reply = {"error": str(error)}
        await self.finish(reply)


class StatusHandler(SeatHandler):
    @web.authenticated
    def get(self) -> None:
        last_activity = self.application.last_activity().isoformat()  # type: ignore[attr-defined]
        self.finish(status_of(self.state, len(self.kernel_manager.list_kernel_ids()), last_activity))


class CourseHandler(SeatHandler):
    @web.authenticated
    async def put(self) -> None:
        await self.reply_with(lambda: Parcel.unpack(self.request.body).deliver_to(self.state))


class ResetHandler(SeatHandler):
    @web.authenticated
    async def post(self) -> None:
        await self.reply_with(self._reset)

    def _reset(self) -> dict[str, Any]:
        files = self.state.originals()
        lessons = {each.id: each for each in parse_index(files[f"labkit/{INDEX_FILE}"])}
        lesson = lessons[self.request.body.decode()]
        backup, moved = reset_lesson(self.state, lesson, files)
        return {"backup": str(backup), "moved": moved}


class SaveHandler(SeatHandler):
    @web.authenticated
    async def post(self) -> None:
        await self.reply_with(lambda: {"is_saved": editors.save_all(self.state)})


class WorkHandler(SeatHandler):
    @web.authenticated
    async def get(self, part: str) -> None:
        """Send the archive while it is packed, since a proxy gives up on a long silence."""
        loop = asyncio.get_running_loop()
        reading, writing = os.pipe()
        packing = loop.run_in_executor(None, self._pack, part, writing)
        with open(reading, "rb", buffering=0) as pipe:
            while chunk := await loop.run_in_executor(None, pipe.read, 2**20):
                self.write(chunk)
                await self.flush()
        await packing

    def _pack(self, part: str, descriptor: int) -> None:
        with open(descriptor, "wb") as pipe:
            folder = self.state.folder / HOME if part == "home" else self.state.workspace
            if part == "work":
                found = work.own_work(folder)
            else:
                found = work.contents_of(folder, with_hidden=False) if folder.is_dir() else work.Contents()
            pack_for_the_instructor(folder, found, pipe)


def status_of(state: WorkspaceState, kernels: int, last_activity: str) -> dict[str, Any]:
    reports = {name: _report(state, name) for name in (PROGRESS, HEARTBEAT)}
    return {"version": version_in(state), "kernels": kernels, "last_activity": last_activity, "reports": reports}


def _report(state: WorkspaceState, name: str) -> tuple[str, float] | None:
    """Return its text and its time. The instructor's side judges whether it is sound."""
    try:
        data, status = read_regular(state.folder / name, LARGEST_REPORT)
    except FileNotFoundError:
        return None
    except OSError:
        return "", 0
    return data.decode(errors="replace"), status.st_mtime


def _handlers(base_url: str, state: WorkspaceState) -> list[Any]:
    kinds = {
        "status": StatusHandler,
        "course": CourseHandler,
        "reset": ResetHandler,
        "save": SaveHandler,
        "(work|home)": WorkHandler,
    }
    return [(url_path_join(base_url, "labkit", name), kind, {"state": state}) for name, kind in kinds.items()]


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    routes = _handlers(server.base_url, WorkspaceState.own())
    # People type a seat's address without its last slash.
    if server.base_url != "/":
        routes.append((server.base_url.rstrip("/"), web.RedirectHandler, {"url": server.base_url}))
    server.web_app.add_handlers(".*$", routes)
