"""Write a tar.gz that has the same bytes every time."""

import gzip
import io
import tarfile
from collections.abc import Mapping
from pathlib import Path

from bootcamp_build.gate.clearance import Cleared
from bootcamp_build.labkit._system.files import Executable, replacing
from bootcamp_build.model.book import Book

ENDING = ".tar.gz"


def write_archive(path: Path, files: Cleared, book: Book, data: Mapping[str, Path]) -> None:
    """Pack `files` and `data` under one folder, named like the archive. Labs get symlinks to their data sets."""
    top = path.name.removesuffix(ENDING)
    with (
        replacing(path) as partial,
        partial.open("wb") as raw,
        gzip.GzipFile("", "wb", 6, raw, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as archive,
    ):
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size = len(content)
            member.mode = 0o755 if isinstance(content, Executable) else 0o644
            archive.addfile(_reset_metadata(member), io.BytesIO(content))
        for name, folder in sorted(data.items()):
            archive.add(folder, f"{top}/data/{name}", filter=_reset_metadata)
        links = (
            (lab.id, name, place) for lab in book.labs for name in lab.data for place in book.config.places_of(name)
        )
        for lab_id, name, place in links:
            member = tarfile.TarInfo(f"{top}/{lab_id}/{place}")
            member.type = tarfile.SYMTYPE
            member.linkname = "../" * (place.count("/") + 1) + f"data/{name}"
            archive.addfile(_reset_metadata(member))


def _reset_metadata(member: tarfile.TarInfo) -> tarfile.TarInfo:
    # 2020, since some tools complain of 1970.
    member.mtime = 1_577_836_800
    member.uid = 0
    member.gid = 0
    member.uname = ""
    member.gname = ""
    member.mode = 0o755 if member.isdir() else member.mode
    return member
