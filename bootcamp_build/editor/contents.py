"""JupyterLab's view of a book's files."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import nbformat
from jupyter_server.services.contents.largefilemanager import LargeFileManager
from tornado.web import HTTPError

from bootcamp_build.book.labs import is_lesson
from bootcamp_build.editor import AS_NOTEBOOK, ipynb, text
from bootcamp_build.editor.pictures import with_pictures_saved
from bootcamp_build.formats.text import as_text
from bootcamp_build.labkit._system.files import replacing

_Model = dict[str, Any]


class SourceContents(LargeFileManager):
    """Offers each text lesson as a notebook too. Saving a notebook writes its cells, and never its outputs."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._opened: dict[str, str] = {}

    def _get_os_path(self, path: str) -> str:
        found = str(super()._get_os_path(path))
        return found.removesuffix(".ipynb") if found.endswith(AS_NOTEBOOK) and not os.path.exists(found) else found

    def _dir_model(self, path: str, content: bool = True) -> _Model:
        model: _Model = super()._dir_model(path, content)
        if content and path.startswith("labs/"):
            texts = (each for each in list(model["content"]) if each["name"].endswith(".md"))
            lessons = [each for each in texts if is_lesson(Path(self._get_os_path(each["path"])))]
            model["content"] += [self.get(f"{each['path']}.ipynb", content=False) for each in lessons]
        return model

    def rename_file(self, old_path: str, new_path: str) -> None:
        old, new = (self._get_os_path(path.strip("/")) for path in (old_path, new_path))
        endings = {Path(old).suffix, Path(new).suffix}
        if endings == {".md", ".ipynb"}:
            ending = AS_NOTEBOOK if old.endswith(".md") else f".ipynb, and not in {AS_NOTEBOOK}"
            raise HTTPError(400, f"a new name does not change a lesson's format; end the name in {ending}")
        super().rename_file(old_path, new_path)

    def _read_notebook(self, os_path: str, *_: Any, raw: bool = False, **__: Any) -> Any:
        data = Path(os_path).read_bytes()
        self._opened[os_path] = as_text(data) or ""
        try:
            notebook = (text if os_path.endswith(".md") else ipynb).to_notebook(self._opened[os_path])
        except (ValueError, KeyError, TypeError) as error:
            raise HTTPError(400, f"this is not a notebook of format 4: {error}") from error
        node = nbformat.v4.rwbase.rejoin_lines(nbformat.from_dict(notebook))
        return (node, data) if raw else node

    def _save_notebook(self, os_path: str, nb: Any, capture_validation_error: Any = None) -> None:
        path = Path(os_path)
        is_text = os_path.endswith(".md")
        if not path.exists() and not is_text:
            super()._save_notebook(os_path, nb, capture_validation_error)
            return
        if not path.exists():
            path.touch()
        data = path.read_bytes()
        now = as_text(data) or ""
        if is_text:
            new = text.to_text([with_pictures_saved(cell, path.parent) for cell in nb["cells"]])
        else:
            new = ipynb.to_text(nb, self._opened.get(os_path, now))
        if new.strip() != now.strip():
            encoding = json.detect_encoding(data)
            with replacing(path.resolve()) as partial:
                partial.write_text(new, encoding, "surrogateescape", "\r\n" if b"\r" in data else "\n")
                shutil.copymode(path, partial)
