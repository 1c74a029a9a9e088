"""The one writer: atomic, only what changed, and never over a file that a person has changed."""

import hashlib
import io
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO


class Executable(bytes):
    """The content of a file that gets its execute bits."""


class Private(bytes):
    """The content of a file that only its owner may read."""


Files = Mapping[str, bytes]

_LARGEST_LEDGER = 2**26


@dataclass
class SyncResult:
    """What a sync did. Paths are relative to `folder`. `replaced` has the digests of what was overwritten."""

    folder: Path
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    replaced: dict[str, str] = field(default_factory=dict)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_of(value: object) -> str:
    """Hash JSON-like data, treating a set as its sorted list."""
    return digest(json.dumps(value, default=sorted).encode())[:32]


def to_json(value: object) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode(errors="replace")


def read_tree(folder: Path, wanted: Callable[[str], bool] = lambda name: True) -> dict[str, bytes]:
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
    return {name: path.read_bytes() for name, path in paths.items() if wanted(name) and path.is_file()}


@contextmanager
def open_regular(path: Path, limit: float) -> Iterator[BinaryIO]:
    """Open a file that someone else controls. Raise OSError for a link, a pipe, or more than `limit` bytes."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
            raise OSError(f"{path} is not a plain file of at most {limit:,.0f} bytes")
        yield file


def read_regular(path: Path, limit: int) -> tuple[bytes, os.stat_result]:
    with open_regular(path, limit) as file:
        status = os.fstat(file.fileno())
        return file.read(status.st_size), status


def holds(path: Path, data: bytes) -> bool:
    with suppress(OSError):
        return read_regular(path, len(data))[0] == data
    return False


def is_direct(folder: Path, name: str) -> bool:
    """Tell whether a name leads through no link. In someone's workspace, one may lead to what they must not reach."""
    return os.path.realpath(folder / name) == str(folder.resolve() / name)


def zip_of(files: Files) -> bytes:
    # Not at the top, since every kernel and every rank imports this module.
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in sorted(files.items()):
            # ZipInfo's default date is fixed, so the archive is the same on every build.
            member = zipfile.ZipInfo(path)
            member.external_attr = (0o100755 if isinstance(data, Executable) else 0o100644) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def write_tree(folder: Path, files: Files) -> None:
    """Fill a scratch folder of our own, replacing whatever it held."""
    remove_tree(folder)
    folder.mkdir(parents=True)
    for parent in set(map(os.path.dirname, files)):
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        _write(os.path.join(folder, name), data)


def short_temporary_folder() -> str:
    """Return where to make a scratch folder that will hold sockets, whose paths may have only about 100 bytes."""
    return tempfile.gettempdir() if len(os.fsencode(tempfile.gettempdir())) <= 30 else "/tmp"


def remove_tree(folder: Path) -> None:
    """Remove a folder of our own, even where a lesson has made parts of it read-only. Raise if any of it stays."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        folder.chmod(0o700)
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    path.chmod(0o700)
        shutil.rmtree(folder)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        _write(str(partial), data)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is fixed, so that the next write replaces what a killed one left.
    partial = path.with_name(".bootcamp-partial")
    try:
        partial.unlink(missing_ok=True)
        yield partial
        partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def sync(folder: Path, files: Files, ledger: Path, owns: Callable[[str], bool] = lambda name: True) -> SyncResult:
    """Make `folder` hold `files`, and remove what we wrote earlier that `owns` accepts and `files` lacks.

    `ledger` remembers the digests that we wrote. A file with any other content is a person's, and is kept.
    """
    before = read_ledger(ledger)
    wanted = {name: digest(data) for name, data in files.items()}
    # Both versions count as ours until the sync ends, or a kill would make our files look like a person's.
    during = before | {name: sorted({*before.get(name, []), new}) for name, new in wanted.items()}
    if during != before:
        write_atomically(ledger, to_json(during))

    result = SyncResult(folder)
    after = dict(before)
    for name in filter(owns, sorted(before.keys() - wanted.keys())):
        found = _digest_on_disk(folder, name)
        if found is not None and found not in before[name]:
            result.kept.append(name)
            continue
        del after[name]
        if found is not None:
            _remove(folder, name)
            result.removed.append(name)
    for name, data in files.items():
        found = _digest_on_disk(folder, name)
        if found is not None and found not in during[name]:
            result.kept.append(name)
            continue
        after[name] = [wanted[name]]
        if found != wanted[name] or (isinstance(data, Executable) and not os.access(folder / name, os.X_OK)):
            write_atomically(folder / name, data)
            result.changed.append(name)
            if found:
                result.replaced[name] = found
    if after != during:
        write_atomically(ledger, to_json(after))
    return result


def _write(path: str, data: bytes) -> None:
    mode = 0o777 if isinstance(data, Executable) else 0o600 if isinstance(data, Private) else 0o666
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(data)


def read_ledger(ledger: Path) -> dict[str, list[str]]:
    # With no ledger every file that differs counts as a person's, which loses nothing.
    with suppress(OSError, ValueError, RecursionError):
        found = json.loads(read_regular(ledger, _LARGEST_LEDGER)[0])
        if isinstance(found, dict):
            return {name: digests for name, digests in found.items() if _is_entry(name, digests)}
    return {}


def _is_entry(name: str, digests: object) -> bool:
    """A workspace's ledger is in its owner's hands, so no name in it may lead outside."""
    is_inside = "\0" not in name and not {"", ".", ".."} & set(name.split("/"))
    return is_inside and isinstance(digests, list) and all(isinstance(each, str) for each in digests)


def _digest_on_disk(folder: Path, name: str) -> str | None:
    """Hash a file. Return None if it is absent, and "blocked" if a link, folder or file is in its way."""
    path = str(folder)
    parts = name.split("/")
    for depth, part in enumerate(parts, 1):
        try:
            path = f"{path}/{part}"
            mode = os.lstat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not (stat.S_ISREG if depth == len(parts) else stat.S_ISDIR)(mode):
            return "blocked"
    with open(path, "rb", buffering=0) as file:
        return digest(file.readall())


def _remove(folder: Path, name: str) -> None:
    (folder / name).unlink()
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()
