"""_build/data: each data set, fetched once with pooch, verified, and kept as it was unpacked."""

import logging
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from bootcamp_build.book.model import Book
from bootcamp_build.diagnostics import Diagnostic, MachineError, SourceError
from bootcamp_build.labkit import data
from bootcamp_build.labkit.data import DataError, Progress, Spec
from bootcamp_build.util.files import digest, write_atomically

_BAR_WIDTH = 20


class DataStore:
    def __init__(self, book: Book, progress: Callable[[str, str], None]) -> None:
        self._book, self._progress, self._folder = book, progress, book.build_dir / "data"

    def folder_of(self, name: str) -> Path:
        spec = self._book.config.data[name]
        # A file that is not unpacked takes its name from the address.
        content = spec.sha256 + ("" if spec.unpack else spec.url.rpartition("/")[2])
        return self._folder / f"{name}-{digest(content.encode(errors='replace'))[:12]}"

    def is_intact(self, name: str) -> bool:
        note = self._note_of(name)
        return note.exists() and self.folder_of(name).is_dir() and note.read_text() == self._fingerprint(name)

    def fetch(self, names: Iterable[str]) -> None:
        """Those that are absent, or that someone has changed. Every fault is reported, and not just the first."""
        faults, is_the_networks = [], False
        for name in (name for name in names if not self.is_intact(name)):
            from http.client import HTTPException
            from urllib.error import URLError

            spec = self._book.config.data[name].model_dump()
            place = self._book.places.get(("data", name), ("book.yml", 1))
            try:
                self._fetch(name, spec)
            except DataError as error:
                faults.append(Diagnostic(*place, f"data set '{name}' is refused: {error}"))
            except (OSError, HTTPException) as error:
                if not isinstance(error, URLError) and getattr(error, "errno", None):
                    raise
                is_the_networks |= not spec["url"].startswith("file:")
                cause = getattr(error, "reason", None) or error
                problem = f"data set '{name}' could not be downloaded whole from {spec['url']}: {cause}"
                faults.append(Diagnostic(*place, problem, "check the address, and run `bootcamp data` where it works"))
            finally:
                self._progress(f"data/{name}", "")
        if faults:
            raise (MachineError if is_the_networks else SourceError)(*faults)

    def link_into(self, workspace: Path) -> None:
        """Each data set that has been fetched, for the labs that `workspace` holds."""
        for lab in (lab for lab in self._book.labs if (workspace / lab.id).is_dir()):
            for name in (name for name in lab.data if self.folder_of(name).is_dir()):
                data.link(workspace, name, self.folder_of(name))
                data.link(workspace / lab.id, name, workspace / "data" / name)

    def prune(self) -> None:
        """Remove downloaded archives, and data sets that the book no longer has."""
        kept = {path for name in self._book.config.data for path in (self.folder_of(name), self._note_of(name))}
        for path in set(self._folder.glob("*")) - kept:
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _fetch(self, name: str, spec: Spec) -> None:
        def show(done: int, total: int) -> None:
            data.check_size(spec, max(done, total))
            filled = _BAR_WIDTH * done // total if total else 0
            self._progress(f"data/{name}", f"[{'#' * filled:{_BAR_WIDTH}}] {done / 1e6:,.0f} MB")

        for leftover in self._folder.glob(".partial-*"):
            shutil.rmtree(leftover)
        download = _download(spec, self._folder / "downloads", show)
        self._progress(f"data/{name}", "unpacking")
        self._note_of(name).unlink(missing_ok=True)
        shutil.rmtree(self.folder_of(name), ignore_errors=True)
        try:
            data.install(spec, download, self.folder_of(name))
        except DataError:
            download.unlink()
            raise
        write_atomically(self._note_of(name), self._fingerprint(name).encode())

    def _note_of(self, name: str) -> Path:
        return Path(f"{self.folder_of(name)}.fingerprint")

    def _fingerprint(self, name: str) -> str:
        return data.fingerprint(self.folder_of(name))


def _download(spec: Spec, folder: Path, show: Progress) -> Path:
    import pooch

    def download(url: str, path: str, _: object) -> None:
        if url.startswith(("https:", "http:")):
            pooch.HTTPDownloader(progressbar=_Bar(show), timeout=data.TIMEOUT_SECONDS, chunk_size=2**20)(
                url, path, None
            )
        else:
            data.copy_url(spec, Path(path), show)
        # Before pooch does, so that both kinds of fetch refuse in the same words.
        data.check_sum(spec, Path(path))

    pooch.get_logger().setLevel(logging.WARNING)
    name = re.sub(r"\W", "_", spec["sha256"])[:64] or "_"
    return Path(pooch.retrieve(spec["url"], f"sha256:{name}", name, folder, downloader=download))


class _Bar:
    """What pooch expects of a progress bar."""

    def __init__(self, show: Progress) -> None:
        self.total, self._done, self._show = 0, 0, show

    def update(self, size: int) -> None:
        # Pooch counts a whole chunk even for the last, short one.
        self._done = min(self._done + size, self.total) if self.total else self._done + size
        self._show(self._done, self.total)

    def reset(self, *_: Any) -> None:
        self._done = 0

    def close(self) -> None: ...
