"""Make archives, and look into all that a command wrote without the code under test."""

import base64
import gzip
import html
import io
import re
import tarfile
import zipfile
from contextlib import suppress
from urllib.parse import unquote_to_bytes


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files, mode="w"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def views_of(data):
    """Yield the bytes, and all that can be unpacked or decoded from them."""
    yield data
    if data.startswith(b"\x1f\x8b"):
        yield from views_of(gzip.decompress(data))
    elif data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for name in archive.namelist():
                yield from views_of(archive.read(name))
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in (each for each in archive if each.isfile()):
                yield from views_of(archive.extractfile(member).read())
    else:
        yield unquote_to_bytes(data.replace(b"\0", b""))
        yield html.unescape(re.sub(rb"<[^<>]*>|\\u001b\[[\d;]*m", b"", data).decode(errors="replace")).encode()
        for encoded in re.findall(rb"[A-Za-z0-9+/]{24,}", data):
            with suppress(ValueError):
                yield base64.b64decode(encoded + b"==")


def holders(folder, text):
    """List the files under a folder in which the text can be found, in any form."""
    vendors = re.compile(r"_static/(?!sections|bootcamp)|\.state/site/output")
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and not vendors.search(str(path)))
    found = (path for path in paths if any(text.encode() in view for view in views_of(path.read_bytes())))
    return [path.relative_to(folder).as_posix() for path in found]
