"""Jupyter's file manager, changed so that saving a file which was corrected while it was open loses neither side."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from jupyter_server.services.contents.largefilemanager import LargeFileManager
from tornado.ioloop import IOLoop

from .._system.files import digest, write_atomically
from .._workspace import editors
from .._workspace.delivery import lines, merge, side_name
from .._workspace.delivery.cells import Notebook
from .._workspace.delivery.moves import ANY_VERSION, fill_in_carried
from .._workspace.state import CHANGES, MOVED, UNMERGEABLE, WorkspaceState
from . import heartbeat

Model = dict[str, Any]


class MergingContentsManager(LargeFileManager):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._state = WorkspaceState.own()
        # Wait for the loop: were nvidia-smi forked while Jupyter tries its port, it would keep that port in use.
        IOLoop.current().add_callback(heartbeat.start, self._state, self.log)

    def get(
        self, path: str, content: bool = True, type: Any = None, format: Any = None, require_hash: bool = False
    ) -> Model:
        """JupyterLab compares hashes before it saves. Hide our own rewrites from it, since `save` deals with them."""
        path = self._follow_folder(path)
        name = self._name_of(path) if require_hash else ""
        if not name:
            return dict(super().get(path, content, type, format, require_hash))
        with self._locked():
            model = dict(super().get(path, content, type, format, require_hash))
            written, known = self._state.read(CHANGES).get(name) or ("", "")
            if content and model["type"] != "notebook":
                self._state.forget_rewrite(name)
            elif model.get("hash") == written:
                model |= {"hash": known, "is_corrected": self._was_text(name)}
        if model["type"] == "notebook":
            lesson = self._lesson(name)
            if lesson:
                model["course_version"] = merge.version_of(lesson)
        return model

    def save(self, model: Model, path: str = "") -> Model:
        name = self._name_of(path)
        if not name:
            return dict(super().save(model, path))
        with self._locked():
            typed = model.get("content")
            try:
                if model.get("type") == "notebook":
                    name = self._state.read(MOVED).get(f"{merge.version_of(model['content'])} {name}", name)
                    path = self.path_of(name)
                    model = self._with_corrected_cells(name, model)
                elif model.get("format") == "text" and "chunk" not in model:
                    model = self._with_corrected_lines(name, model)
            except UNMERGEABLE:
                self.log.exception("labkit could not merge %s, so it is saved as it is", name)
            saved = dict(super().save(model, path))
            self._state.forget_rewrite(name)
            # The editor lacks the correction until it loads the file, and may save again before that.
            if isinstance(typed, str) and typed != model["content"]:
                self._state.note_rewrite(name, typed.encode())
        return saved

    def path_of(self, name: str) -> str:
        """Return the path by which a browser knows a file of the workspace."""
        return os.path.relpath(self._state.workspace.resolve() / name, os.path.realpath(self.root_dir))

    def moved_files(self) -> dict[str, str]:
        """Map the version and old path of each renamed file to its new path."""
        moved = {}
        for key, new in self._state.read(MOVED).items():
            version, _, old = key.partition(" ")
            # Only a notebook's version tells it from another file that has taken its name.
            if old != new and not (version == ANY_VERSION and (self._state.workspace / old).exists()):
                moved[f"{version} {self.path_of(old)}"] = self.path_of(new)
        return moved

    def _follow_folder(self, path: str) -> str:
        """List a renamed lab under its old name too, or the file browser would cover the page with an error."""
        if self.exists(path):
            return path
        for key, new in self.moved_files().items():
            if os.path.dirname(key.partition(" ")[2]) == path.strip("/"):
                return os.path.dirname(new)
        return path

    def _with_corrected_cells(self, name: str, model: Model) -> Model:
        lesson = self._lesson(name)
        if not lesson or merge.version_of(model["content"]) in ("", merge.version_of(lesson)):
            return model
        merged = merge.merge(model["content"], lesson, self._state.words())
        fill_in_carried(self._state, merged)
        return model | {"content": merged}

    def _with_corrected_lines(self, name: str, model: Model) -> Model:
        change = self._state.read(CHANGES).get(name)
        if not change:
            return model
        corrected = (self._state.workspace / name).read_bytes()
        if digest(corrected) != change[0]:
            return model
        text = model["content"]
        is_whole = False
        with suppress(OSError, ValueError):
            merged, is_whole = lines.merge(self._state.before_rewrite(name), text.encode(), corrected)
            text = merged.decode()
        if not is_whole:
            beside = side_name(name, corrected)
            write_atomically(self._state.workspace / beside, corrected)
            editors.tell_of_side_file(self._state, beside)
        return model | {"content": text}

    def _was_text(self, name: str) -> bool:
        """A viewer of pictures must not be asked to save what it holds."""
        with suppress(OSError, UnicodeError):
            return "\0" not in self._state.before_rewrite(name).decode()
        return False

    def _lesson(self, name: str) -> Notebook | None:
        with suppress(*UNMERGEABLE):
            lesson: Notebook = json.loads(self._state.original(name) or b"")
            return lesson if merge.version_of(lesson) else None
        return None

    def _name_of(self, path: str) -> str:
        """Return a file's path in the workspace, or "" if it lies outside, as it may under a wider root."""
        full = Path(os.path.realpath(self._get_os_path(path.strip("/"))))
        workspace = self._state.workspace.resolve()
        is_inside = full.is_relative_to(workspace) and self._state.folder.is_dir()
        return full.relative_to(workspace).as_posix() if is_inside else ""

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            # Their work must be saved even if a delivery has hung.
            with suppress(OSError):
                stack.enter_context(self._state.locked())
            yield
