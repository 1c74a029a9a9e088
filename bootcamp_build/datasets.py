"""_build/data: each data set, fetched once, verified, and kept as it was unpacked."""

import hashlib
import re
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from bootcamp_build.diagnostics import Diagnostic, MachineError, SourceError
from bootcamp_build.labkit import data
from bootcamp_build.labkit._system.files import digest, is_direct, remove_tree, replacing, write_atomically
from bootcamp_build.labkit._system.layout import link_data
from bootcamp_build.labkit.data import DataError, Spec
from bootcamp_build.model.book import Book

_BAR_WIDTH = 20


class DataStore:
    def __init__(self, book: Book, progress: Callable[[str, str], None], folder: Path | None = None) -> None:
        self._book = book
        self._progress = progress
        self._folder = folder or book.build_dir / "data"

    def folder_of(self, name: str) -> Path:
        spec = self._book.config.data[name]
        # A file that is not unpacked takes its name from the address.
        content = spec.sha256 + ("" if spec.unpack else spec.url.rpartition("/")[2])
        return self._folder / f"{name}-{digest(content.encode(errors='replace'))[:12]}"

    def folders(self) -> dict[str, Path]:
        """Return the folder of each data set that runs get: those that labs need, and optional ones that are here."""
        optional = (name for lab in self._book.labs for name in lab.optional_data if self.folder_of(name).is_dir())
        return {name: self.folder_of(name) for name in (*self._book.data_names, *optional)}

    def is_intact(self, name: str) -> bool:
        folder = self.folder_of(name)
        stamp = self._stamp_of(name)
        return stamp.exists() and folder.is_dir() and stamp.read_text() == data.fingerprint(folder)

    def fetch(self, names: Iterable[str]) -> None:
        """Fetch the data sets that are missing or modified, and report all failures together."""
        errors = []
        is_network_error = False
        for name in (name for name in names if not self.is_intact(name)):
            from http.client import HTTPException
            from ssl import SSLError
            from urllib.error import HTTPError, URLError

            spec = self._book.config.data[name].model_dump()
            place = self._book.place_of("data", name)
            try:
                self._fetch(name, spec)
            except DataError as error:
                errors.append(Diagnostic(*place, f"data set '{name}' is refused: {error}"))
            except (URLError, HTTPException, ConnectionError, TimeoutError, SSLError, ValueError) as error:
                is_network_error |= not spec["url"].startswith("file:")
                cause = error.reason if isinstance(error, URLError) and not isinstance(error, HTTPError) else error
                problem = f"data set '{name}' could not be downloaded whole from {spec['url']}: {cause}"
                errors.append(Diagnostic(*place, problem, "check the address, and run `bootcamp data` where it works"))
            finally:
                self._progress(f"data/{name}", "")
        if errors:
            raise (MachineError if is_network_error else SourceError)(*errors)

    def link_into(self, workspace: Path) -> None:
        """Symlink each fetched data set into `workspace`, and into its labs that use it."""
        with_data = (lab for lab in self._book.labs if lab.data or lab.optional_data)
        for lab in (lab for lab in with_data if (workspace / lab.id).is_dir() and is_direct(workspace, lab.id)):
            for name in (name for name in lab.data + lab.optional_data if self.folder_of(name).is_dir()):
                link_data(workspace, name, self.folder_of(name))
                for place in self._book.config.places_of(name):
                    link_data(workspace / lab.id, name, workspace / "data" / name, place)

    def prune(self) -> None:
        """Remove downloaded archives, and data sets that the book no longer has."""
        kept = {path for name in self._book.config.data for path in (self.folder_of(name), self._stamp_of(name))}
        for path in set(self._folder.glob("*")) - kept:
            remove_tree(path) if path.is_dir() else path.unlink()

    def _fetch(self, name: str, spec: Spec) -> None:
        def show_progress(done: int, total: int) -> None:
            filled = _BAR_WIDTH * done // total if total else 0
            self._progress(f"data/{name}", f"[{'#' * filled:{_BAR_WIDTH}}] {done / 1e6:,.0f} MB")

        for leftover in self._folder.glob(".partial-*"):
            remove_tree(leftover)
        download = self._folder / "downloads" / (re.sub(r"\W", "_", spec["sha256"])[:64] or "_")
        if not download.exists() or _sha256(download) != spec["sha256"]:
            with replacing(download) as partial:
                data.download(spec, partial, show_progress)
        self._progress(f"data/{name}", "unpacking")
        self._rescue_saved_files(name)
        self._stamp_of(name).unlink(missing_ok=True)
        remove_tree(self.folder_of(name))
        try:
            data.install(spec, download, self.folder_of(name))
        except DataError:
            download.unlink()
            raise
        write_atomically(self._stamp_of(name), data.fingerprint(self.folder_of(name)).encode())

    def _rescue_saved_files(self, name: str) -> None:
        """Someone who works in `_build/workspace` may have saved a file through its link to the data set."""
        folder = self.folder_of(name)
        stamp = self._stamp_of(name)
        workspace = self._book.build_dir / "workspace"
        if not stamp.exists():
            return
        saved = workspace / "data" / f"{name}.saved-{time.strftime('%Y-%m-%d-%H%M%S')}"
        for path in list(folder.rglob("*")):
            if path.is_file() and path.lstat().st_mtime_ns > stamp.stat().st_mtime_ns:
                target = saved / path.relative_to(folder)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, target)

    def _stamp_of(self, name: str) -> Path:
        return Path(f"{self.folder_of(name)}.fingerprint")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
