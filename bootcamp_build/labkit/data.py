"""The book's data sets: one copy of each, which every lab that uses it sees as data/NAME."""

import hashlib
import os
import string
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from ._system.archives import ArchiveError, unpack
from ._system.layout import WORKSPACE, data_sets_of, link_data

SCHEMES = ("https", "http", "file")
TIMEOUT_SECONDS = 60

# A data set's keys in book.yml, with max_size in GB.
Spec = Mapping[str, Any]
Progress = Callable[[int, int], None]


class DataError(RuntimeError):
    """What was fetched is not what the book describes."""


def fetch_data(names: Iterable[str] | None = None) -> None:
    """Fetch the data sets that this workspace lacks, or just those named. It needs only Python."""
    from http.client import HTTPException

    specs = data_sets_of(WORKSPACE)
    for name in specs if names is None else names:
        folder = WORKSPACE / "data" / name
        if not folder.exists():
            print(f"Fetching data/{name} from {specs[name]['url']}", flush=True)
            try:
                _fetch(specs[name], folder)
            except (OSError, HTTPException, DataError) as error:
                raise DataError(f"data/{name} could not be fetched: {error}") from None


def provide(names: Iterable[str]) -> None:
    """Fetch and link the data sets that a lesson lacks. The working directory must be its lab."""
    for name in names:
        if not Path("data", name).exists():
            fetch_data([name])
            link_data(Path.cwd(), name, WORKSPACE / "data" / name)
        place = data_sets_of(WORKSPACE).get(name, {}).get("path")
        if place:
            lab = next(each for each in (Path.cwd(), *Path.cwd().parents) if (each.parent / "labkit").exists())
            link_data(lab, name, WORKSPACE / "data" / name, place)


def download(spec: Spec, path: Path, on_progress: Progress) -> None:
    """Download a data set to `path`, and check its size and checksum. The caller removes `path` on failure."""
    # Not at the top, since every kernel and every rank imports this module.
    import ssl
    from urllib.request import Request, urlopen

    if spec["url"].partition(":")[0].lower() not in SCHEMES:
        raise DataError("its url must start with https:// or file://")
    # Sites with a certificate authority of their own name it in this variable, for pip and conda.
    tls = ssl.create_default_context()
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE", "")
    if os.path.isfile(bundle):
        tls.load_verify_locations(bundle)
    # urllib rejects spaces and accents in a URL, and some hosts reject urllib's own User-Agent.
    request = Request(quote(spec["url"], safe=string.punctuation), headers={"User-Agent": "bootcamp"})
    name = spec.get("secret")
    if name:
        # Not on a redirect, which may lead to another host.
        request.add_unredirected_header("Authorization", f"Bearer {_token(name, spec['url'])}")
    with urlopen(request, timeout=TIMEOUT_SECONDS, context=tls) as source, path.open("wb") as file:
        done = 0
        total = int(source.headers.get("Content-Length") or 0)
        checksum = hashlib.sha256()
        while chunk := source.read(2**20):
            done += len(chunk)
            if max(done, total) > spec["max_size"] * 1e9:
                raise DataError(f"it is larger than the limit of {spec['max_size']:g} GB; raise its max_size")
            file.write(chunk)
            checksum.update(chunk)
            on_progress(done, total)
    if done < total:
        raise ConnectionError(f"the download was cut off after {done:,} of {total:,} bytes")
    if checksum.hexdigest() != spec["sha256"]:
        raise DataError(f"wrong checksum: its sha256 is {checksum.hexdigest()}, where the book says {spec['sha256']}")


def install(spec: Spec, downloaded: Path, folder: Path) -> None:
    """Turn a verified download into the data set's folder: whole, or not at all."""
    with _scratch_beside(folder) as scratch:
        # The name is random, so that no link in the archive can leave the folder and come back in by it.
        partial = Path(scratch, uuid.uuid4().hex)
        partial.mkdir()
        if spec["unpack"]:
            try:
                unpack(downloaded, partial, spec["max_size"] * 1e9)
            except ArchiveError as error:
                raise DataError(str(error)) from error
        else:
            name = os.path.basename(unquote(urlsplit(spec["url"]).path)).lstrip(".") or "data"
            os.link(downloaded, partial / name)
            (partial / name).chmod(0o444)
        if folder.is_symlink():
            folder.unlink()
        try:
            partial.rename(folder)
        except OSError:
            # Another notebook got there first.
            if not folder.is_dir():
                raise


def fingerprint(folder: Path) -> str:
    """Hash the names, sizes and modification times under `folder`, without reading any file."""
    found = hashlib.sha256()
    for parent, folders, files in os.walk(folder):
        folders.sort()
        for name in [*folders, *sorted(files)]:
            path = os.path.join(parent, name)
            status = os.lstat(path)
            stamp = (status.st_size, status.st_mtime_ns) if name not in folders else ()
            found.update(os.fsencode(f"{path.removeprefix(str(folder))} {stamp}\n"))
    return found.hexdigest()


def _token(name: str, url: str) -> str:
    address = urlsplit(url)
    if address.scheme != "https" and address.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise DataError(f"{name} would be sent unencrypted; give an https:// address")
    token = os.environ.get(name, "").strip()
    if not token:
        raise DataError(f"it needs the secret {name}; set that variable")
    return token


def _fetch(spec: Spec, folder: Path) -> None:
    def show_progress(done: int, total: int) -> None:
        print(f"\r{done / 1e6:,.0f}{f' of {total / 1e6:,.0f}' if total else ''} MB", end="", flush=True)

    with _scratch_beside(folder) as scratch:
        downloaded = Path(scratch, "download")
        try:
            download(spec, downloaded, show_progress)
        finally:
            print()
        install(spec, downloaded, folder)


def _scratch_beside(folder: Path) -> TemporaryDirectory[str]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(prefix=".partial-", dir=folder.parent)
