"""Unpack a zip or tar archive that is not to be trusted.

tarfile's data filter cannot do this for us: Debian 12's Python lacks it, and zipfile restores no links.
"""

import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

MAX_MEMBERS = 2_000_000


class ArchiveError(ValueError):
    """The archive is damaged, or unsafe."""


class _Member(NamedTuple):
    """An archive entry. `kind` is file, folder, link or hard link; a link has a `target`."""

    name: str
    kind: str
    size: int
    is_executable: bool
    open: Callable[[], IO[bytes] | None]
    target: str = ""


def unpack(archive: Path, folder: Path, max_bytes: float) -> None:
    """Extract `archive` into `folder`, validating every member before writing any."""
    try:
        with _open_archive(archive) as opened:
            members = _zip_members(opened) if isinstance(opened, zipfile.ZipFile) else _tar_members(opened)
            _extract(_validate(members, max_bytes), folder.resolve())
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise ArchiveError(f"the archive cannot be read ({error})") from error
    except (FileExistsError, NotADirectoryError, IsADirectoryError, FileNotFoundError) as error:
        raise ArchiveError(f"the archive's members clash at {os.path.basename(error.filename)}") from error


def _open_archive(archive: Path) -> zipfile.ZipFile | tarfile.TarFile:
    # Tar first: a tar whose last member is a zip passes for a zip.
    with archive.open("rb") as file:
        is_zip = file.read(2) == b"PK" and zipfile.is_zipfile(file)
    if not is_zip and not tarfile.is_tarfile(archive):
        raise ArchiveError("it is neither a zip nor a tar archive; remove 'unpack'")
    return zipfile.ZipFile(archive) if is_zip else tarfile.open(archive)


def _zip_members(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for each in archive.infolist():
        # Windows tools write backslashes.
        name = each.filename.replace("\\", "/")
        mode = each.external_attr >> 16
        read = partial(archive.open, each)
        if stat.S_ISLNK(mode):
            with read() as link:
                yield _Member(name, "link", 0, False, read, os.fsdecode(link.read(4096)))
        else:
            yield _Member(name, "folder" if name.endswith("/") else "file", each.file_size, bool(mode & 0o100), read)


def _tar_members(archive: tarfile.TarFile) -> Iterator[_Member]:
    for each in archive:
        kinds = {"file": each.isfile(), "folder": each.isdir(), "link": each.issym(), "hard link": each.islnk()}
        kind = next((name for name, fits in kinds.items() if fits), None)
        if not kind:
            raise ArchiveError(f"its member {each.name!r} is a device or a pipe")
        read = partial(archive.extractfile, each)
        yield _Member(each.name, kind, each.size, bool(each.mode & 0o100), read, each.linkname)


def _validate(members: Iterator[_Member], max_bytes: float) -> list[_Member]:
    kept = []
    size = 0
    for count, member in enumerate(members, 1):
        paths = [PurePosixPath(member.name), *([PurePosixPath(member.target)] if member.kind == "hard link" else [])]
        if any(path.is_absolute() or ".." in path.parts for path in paths):
            raise ArchiveError(f"its member {member.name!r} leads outside its folder")
        size = size + member.size
        if size > max_bytes:
            raise ArchiveError(f"it unpacks to more than the limit of {max_bytes / 1e9:g} GB; raise its max_size")
        if count > MAX_MEMBERS:
            raise ArchiveError(f"it has more than the limit of {MAX_MEMBERS:,} members")
        if "__MACOSX" not in paths[0].parts:
            kept.append(member)
    return kept


def _extract(members: list[_Member], folder: Path) -> None:
    # Links come last, so that nothing is written through one.
    links = [member for member in members if member.kind == "link"]
    for member in (member for member in members if member.kind != "link"):
        path = folder / member.name
        (path if member.kind == "folder" else path.parent).mkdir(parents=True, exist_ok=True)
        if member.kind == "folder":
            continue
        path.unlink(missing_ok=True)
        if member.kind == "hard link":
            os.link(folder / member.target, path)
        elif source := member.open():
            with source, path.open("wb") as file:
                shutil.copyfileobj(source, file)
            path.chmod(0o555 if member.is_executable else 0o444)
    for member in links:
        _check_inside((folder / member.name).parent, folder, member)
        (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
        (folder / member.name).symlink_to(member.target)
    # Only now, since a later link can change where an earlier one leads.
    for member in links:
        _check_inside(folder / member.name, folder, member)


def _check_inside(path: Path, folder: Path, member: _Member) -> None:
    if member.target.startswith("/") or not Path(os.path.realpath(path)).is_relative_to(folder):
        raise ArchiveError(f"its member {member.name!r} leads outside its folder")
