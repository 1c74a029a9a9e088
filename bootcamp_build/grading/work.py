"""Read a folder that `class collect` wrote. Attendees made all that is in it, so nothing is trusted."""

import csv
import io
import json
import re
import zipfile
import zlib
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bootcamp_build.diagnostics import UsageError
from bootcamp_build.formats.text import as_text
from bootcamp_build.labkit._system.files import is_direct, read_regular
from bootcamp_build.labkit._workspace.delivery.merge import version_of
from bootcamp_build.labkit._workspace.state import LARGEST_NOTEBOOK, UNMERGEABLE

RESULTS = "results.csv"
_SEAT = re.compile(r"(\d{3,4})-.+")
_DAMAGED = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Person:
    """`path` is a folder or a zip file, and None if their work is missing. `reported` is their row of results.csv."""

    id: str
    name: str
    path: Path | None
    reported: Mapping[str, str]

    @cached_property
    def files(self) -> list[str]:
        """List what they added or changed. Raise OSError if it cannot be read."""
        assert self.path
        if self.path.is_dir():
            found = (each for each in self.path.rglob("*") if each.is_file() and not each.is_symlink())
            return sorted(each.relative_to(self.path).as_posix() for each in found)
        try:
            with zipfile.ZipFile(self.path) as archive:
                return sorted(name for name in archive.namelist() if not {"", ".", ".."} & set(name.split("/")))
        except _DAMAGED as error:
            raise OSError(f"{self.path.name} cannot be read ({error})") from error

    def read(self, name: str, limit: int) -> bytes:
        """Raise OSError for a file that is damaged, or has over `limit` bytes."""
        assert self.path
        try:
            if self.path.is_dir() and is_direct(self.path, name):
                return read_regular(self.path / name, limit)[0]
            with zipfile.ZipFile(self.path) as archive, archive.open(name) as file:
                data = file.read(limit + 1)
                if len(data) <= limit:
                    return data
        except _DAMAGED:
            pass
        raise OSError(f"{name} is damaged, or has over {limit / 1e6:.0f} MB")


def people_in(folder: Path) -> list[Person]:
    """Return everyone who is in the results, and then anyone else who has work there."""
    unclaimed = dict(_work_in(folder))
    people = []
    for row in _rows(folder / RESULTS):
        key = row.get("seat") or row["name"]
        path = unclaimed.pop(key, None)
        people.append(Person(_id_of(path) if path else key, row["name"], path, row))
    people += [Person(_id_of(path), _id_of(path), path, {}) for path in unclaimed.values()]
    if not people:
        raise UsageError(f"{folder} holds nobody's work; name a folder that `bootcamp class collect` wrote")
    return people


def _work_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield each seat's number or account's login, with its work. A seat's home has a longer name, and comes first."""
    for path in sorted(folder.iterdir(), key=lambda path: (-len(path.name), path.name)):
        seat = _SEAT.fullmatch(path.name)
        if path.suffix == ".zip" and path.is_file():
            yield path.stem, path
        elif seat and path.is_dir():
            yield str(int(seat[1])), path


def _id_of(path: Path) -> str:
    return path.name.removesuffix(".zip")


def _rows(path: Path) -> list[dict[str, str]]:
    text = as_text(path.read_bytes()) if path.exists() else ""
    table = csv.DictReader(io.StringIO(text or "", newline=""), restval="")
    if path.exists() and "name" not in (table.fieldnames or ()):
        raise UsageError(f"{path} has no column 'name'; put back the file that `class collect` wrote, or remove it")
    return [row for row in table if row["name"]]


def strays(people: Sequence[Person], known: Container[str]) -> Iterator[str]:
    """Yield each copy of a lesson that is not under a `known` name, as after a renaming, and so is not graded."""
    for person in (person for person in people if person.path):
        with suppress(OSError):
            for name in person.files:
                if name.endswith(".ipynb") and name not in known and not name.startswith("backup-"):
                    with suppress(*UNMERGEABLE):
                        if version_of(json.loads(person.read(name, LARGEST_NOTEBOOK))):
                            yield f"{person.id}/{name if name.isprintable() else ascii(name)}"
