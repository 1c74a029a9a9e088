"""Read the files inside zip and tar archives and compressed files, nested or not, with a bound on the work."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

# How much is read of one archive. Shipped files get less, since every command reads them.
OUTPUT_BYTES, SHIPPED_BYTES = 32_000_000, 4_000_000
_MAX_DEPTH = 8
# What a member costs however small it is, which bounds their number.
_MEMBER_BYTES = 2048
# Passing over a tar's member is far cheaper than searching it.
_SKIP_DISCOUNT = 32

_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
# zstd, 7-Zip and RAR.
_UNREADABLE = re.compile(rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a")
_DAMAGED = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
)

Member = tuple[str, bytes | None]


def unpack(name: str, data: bytes, limit: int) -> Iterator[Member]:
    """Yield the name and bytes of each file in an archive, or of the file itself if it is none.

    A name with None is something that was not read to its end: too large, damaged, encrypted or of another format.
    """
    return _Unpacker(limit, limit // 4).unpack(name, data, 0)


@dataclass
class _Unpacker:
    left: int
    member_limit: int

    def unpack(self, name: str, data: bytes, depth: int) -> Iterator[Member]:
        opener = next((opener for magic, opener in _STREAMS.items() if data.startswith(magic)), None)
        is_zip = data.startswith(b"PK\x03\x04")
        if not (opener or is_zip or _is_tar(data)):
            yield name, None if _UNREADABLE.match(data) else data
            return
        try:
            if depth == _MAX_DEPTH:
                yield name, None
            elif is_zip:
                yield from self._unzip(name, data, depth)
            else:
                stream = opener(io.BytesIO(data)) if opener else io.BytesIO(data)
                is_tar = _is_tar(stream.read(512))
                stream.seek(0)
                yield from self._untar(name, stream, depth) if is_tar else self._read(name, stream, depth)
        except _DAMAGED:
            yield name, None

    def _unzip(self, name: str, data: bytes, depth: int) -> Iterator[Member]:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # Sources are small, so they are read before the limit is reached.
            for member in sorted(archive.infolist(), key=lambda member: member.file_size):
                if self.left <= 0:
                    yield name, None
                    return
                yield from self._read(f"{name}/{member.filename}", archive.open(member), depth)

    def _untar(self, name: str, stream: IO[bytes], depth: int) -> Iterator[Member]:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield from self._read(f"{name}/{member.name}", content, depth)
                self.left -= _MEMBER_BYTES + member.size // _SKIP_DISCOUNT
                if self.left <= 0:
                    yield name, None
                    return

    def _read(self, name: str, stream: IO[bytes], depth: int) -> Iterator[Member]:
        data = stream.read(self.member_limit)
        self.left -= _MEMBER_BYTES + len(data)
        yield from self.unpack(name, data, depth + 1)
        if stream.read(1):
            yield name, None


def _is_tar(data: bytes) -> bool:
    return data[257:262] == b"ustar"
