"""Open archives and compressed files, nested or not, so that all of a file can be searched."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

from bootcamp_build.formats.text import as_text

MAX_UNPACKED_BYTES = 250_000_000
_MAX_DEPTH = 8
# What a member costs however small it is, which bounds their number.
_MEMBER_BYTES = 1000

_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"\x5d\0\0\x80\0": lzma.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
}
# By their first bytes: zstd, 7-Zip, RAR, LZ4, compress, lzip, lzop, CAB, SquashFS, deb, RPM, OpenSSL, age and PGP.
_UNKNOWN_FORMAT = re.compile(
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18|7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|\x1f\x9d|LZIP|\x89LZO|MSCF\0"
    rb"|hsqs|!<arch>\ndebian|\xed\xab\xee\xdb|Salted__|age-encryption\.org|-----BEGIN PGP MESSAGE|\x8c\x0d\x04"
)
# These formats have no first bytes of their own.
_UNKNOWN_ENDINGS = (".br", ".gpg", ".pgp", ".enc")
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
)
_UNPRINTABLE = bytes(each for each in range(32) if each not in b"\t\n")
_TO_NEWLINES = bytes.maketrans(_UNPRINTABLE, b"\n" * len(_UNPRINTABLE))


class UnreadableArchive(Exception):
    """The message completes "it is ..."."""


def parts_of(name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the name and bytes of the file, and then of each file inside it. Raise if any cannot be read whole."""
    try:
        yield from _Unpacker(MAX_UNPACKED_BYTES).parts_of(name, data, depth=0)
    except _DAMAGE as error:
        raise UnreadableArchive("an archive that is encrypted or damaged") from error


def readable_parts(data: bytes) -> Iterator[bytes]:
    with suppress(UnreadableArchive):
        yield from (part for _, part in parts_of("", data))


def is_archive(data: bytes) -> bool:
    return next(_members_of(data), None) is not None


def text_in(data: bytes) -> str:
    """Return a text file's text, or the text within binary data. Without its NULs, wide text is among that."""
    text = as_text(data)
    if text is not None and b"\0" not in data:
        return text
    narrow = data.translate(_TO_NEWLINES)
    wide = data.translate(_TO_NEWLINES, delete=b"\0")
    # Binary data may pass for UTF-16.
    return (text or "") + (b"\n" + narrow + b"\n" + wide).decode(errors="replace")


@dataclass
class _Unpacker:
    bytes_left: int

    def parts_of(self, name: str, data: bytes, depth: int) -> Iterator[tuple[str, bytes]]:
        if _UNKNOWN_FORMAT.match(data) or name.lower().endswith(_UNKNOWN_ENDINGS):
            raise UnreadableArchive("compressed or encrypted in a format that bootcamp cannot read")
        if depth > _MAX_DEPTH:
            raise UnreadableArchive(f"an archive that is nested more than {_MAX_DEPTH} deep")
        # An archive's own bytes hold its members' names and owners.
        yield name, data
        for member, stream in _members_of(data):
            content = stream.read(max(0, self.bytes_left) + 1)
            self.bytes_left -= _MEMBER_BYTES + (0 if _is_tar(data) else len(content))
            if self.bytes_left < 0 or stream.read(1):
                raise UnreadableArchive(f"an archive of over {MAX_UNPACKED_BYTES // 10**6} MB when unpacked")
            yield from self.parts_of(f"{name}/{member}" if member else name, content, depth + 1)


def _members_of(data: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the files one level down. The content of a compressed file has no name."""
    opener = next((opener for magic, opener in _STREAMS.items() if data.startswith(magic)), None)
    if opener:
        yield "", opener(io.BytesIO(data))
    elif _is_tar(data):
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:", ignore_zeros=True) as tar:
            for entry in tar:
                if entry.isfile() and (stream := tar.extractfile(entry)):
                    yield entry.name, stream
    elif data.startswith(b"PK\x03\x04") or (b"PK\x03\x04" in data and zipfile.is_zipfile(io.BytesIO(data))):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist():
                yield member.filename, archive.open(member)


def _is_tar(data: bytes) -> bool:
    return data[257:262] == b"ustar"
