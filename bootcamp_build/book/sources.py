"""Read an author's files in any common encoding, and never from outside the book."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from bootcamp_build.book.tracked import TrackedFiles
from bootcamp_build.diagnostics import Diagnostic, SourceError, UsageError
from bootcamp_build.formats.names import KEEP_FILE, MAX_FILE_BYTES
from bootcamp_build.formats.text import as_text, clean_name, decode
from bootcamp_build.gate.credentials import is_credentials
from bootcamp_build.installation import TEMPLATE_FOLDERS
from bootcamp_build.labkit._system.files import Executable
from bootcamp_build.model.book import BUILD_FOLDER

SOURCE_NAMES = ("book.yml", "book.local.yml", "words.yml", "labs", *TEMPLATE_FOLDERS)

PathTest = Callable[[Path], bool]

_JUNK = re.compile(
    r"\.DS_Store|\._.*|__MACOSX|Thumbs\.db|desktop\.ini|.*:Zone\.Identifier|\.nfs[0-9a-f]+|\.bootcamp-partial"
    r"|\.git|\.gitkeep|\.svn|\.idea|\.vscode|\.venv|\.\w+_cache|\.ipynb_checkpoints|__pycache__|\.virtual_documents"
    r"|.*~|~\$.*|\.~.*|\.#.*|#.*#|.*\.(pyc|sw[nop]|bak|orig|rej|tmp)",
    re.I,
)


def root_above(start: Path) -> Path | None:
    found = (folder / "book.yml" for folder in (start.resolve(), *start.resolve().parents))
    return next((path.parent for path in found if path.is_symlink() or path.is_file()), None)


def find_root(start: Path) -> Path:
    start = start.resolve()
    root = root_above(start)
    if root:
        return root
    fix = "go to the book's folder, pass -C DIR, or start one with `bootcamp new book DIR`"
    if (start / "book.yaml").exists():
        fix = "rename book.yaml to book.yml"
    raise UsageError(f"no book.yml in {start} or above it; {fix}")


def is_junk(name: str) -> bool:
    return bool(_JUNK.fullmatch(name))


def natural_key(name: str) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _any_path(path: Path) -> bool:
    return True


class SourceReader:
    """The files of one book. A fault in listing is added to `faults`; a fault in reading is raised."""

    def __init__(self, root: Path, faults: list[Diagnostic]) -> None:
        self.root = root.resolve()
        self._faults = faults
        self.tracked = TrackedFiles(self.root)

    def name(self, path: Path) -> str:
        return clean_name(path.relative_to(self.root).as_posix())

    def children(self, folder: Path, is_wanted: PathTest = _any_path) -> list[Path]:
        if not folder.is_dir() or not self._is_allowed(folder):
            return []
        found = (path for path in folder.iterdir() if not is_junk(path.name) and is_wanted(path))
        return sorted(filter(self._is_allowed, found), key=lambda path: natural_key(clean_name(path.name)))

    def walk(self, folder: Path, is_wanted: PathTest = _any_path, inside: tuple[Path, ...] = ()) -> Iterator[Path]:
        children = self.children(folder, is_wanted)
        # It is junk beside other files, but a lesson may need the empty folder that it stands for.
        if inside and not children and (folder / KEEP_FILE).is_file():
            yield folder / KEEP_FILE
        inside = (*inside, folder.resolve())
        for path in children:
            if not path.is_dir():
                yield path
            elif any(above.is_relative_to(path.resolve()) for above in inside):
                self._faults.append(Diagnostic(self.name(path), 1, "this link leads in a circle", "remove it"))
            else:
                yield from self.walk(path, is_wanted, inside)

    def read_bytes(self, path: Path) -> bytes:
        fault = self._check_path(path)
        if fault:
            raise SourceError(fault)
        try:
            status = path.stat()
            if status.st_size > MAX_FILE_BYTES:
                problem = f"the file is over the limit of {MAX_FILE_BYTES // 10**6} MB"
                raise SourceError(Diagnostic(self.name(path), 1, problem, "have the lesson make or fetch it"))
            data = path.read_bytes()
        except OSError as error:
            problem = f"cannot read the file: {error.strerror}"
            raise SourceError(Diagnostic(self.name(path), 1, problem, "check its permissions")) from error
        return Executable(data) if status.st_mode & 0o100 else data

    def read_text(self, path: Path) -> str:
        data = self.read_bytes(path)
        try:
            text = decode(data)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            problem = f"the text is not UTF-8 or UTF-16 (byte 0x{error.object[error.start]:02x})"
            raise SourceError(Diagnostic(self.name(path), line, problem, "save the file as UTF-8")) from error
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise SourceError(Diagnostic(self.name(path), line, "the file is binary", "save it as UTF-8 text"))
        return text

    def read_named(self, folder: Path, name: str) -> str | None:
        """Read a text file that an author names. Return None if there is none among the sources."""
        path = Path(os.path.realpath(folder / name.replace("\0", "")))
        is_source = path.is_relative_to(self.root) and not path.is_relative_to(self.root / BUILD_FOLDER)
        is_private = is_source and (self.tracked.is_ignored(path) or is_credentials(self.name(path)))
        return as_text(self.read_bytes(path)) if is_source and not is_private and os.path.isfile(path) else None

    def _is_allowed(self, path: Path) -> bool:
        fault = self._check_path(path)
        if fault:
            self._faults.append(fault)
        return fault is None

    def _check_path(self, path: Path) -> Diagnostic | None:
        if re.search("[\0-\x1f\ud800-\udfff]", path.name):
            problem = "the name holds a control character or is not UTF-8"
            return Diagnostic(ascii(self.name(path)).strip("'"), 1, problem, "rename the file")
        if path.is_symlink():
            real = Path(os.path.realpath(path))
            if not real.is_relative_to(self.root):
                return Diagnostic(self.name(path), 1, "this link leads outside the book", "copy the file in")
            if real.is_relative_to(self.root / BUILD_FOLDER):
                return Diagnostic(self.name(path), 1, f"this link leads into {BUILD_FOLDER}/", "link to a source")
            if not real.exists():
                return Diagnostic(self.name(path), 1, "this link leads nowhere", "fix or remove it")
        if path.exists() and not (path.is_file() or path.is_dir()):
            return Diagnostic(self.name(path), 1, "this is not a plain file or folder", "remove it")
        return None
