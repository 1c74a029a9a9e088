"""Read a Jupyter Book's _toc.yml."""

import posixpath
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from bootcamp_build.book.sources import natural_key
from bootcamp_build.formats import yaml_source

FILE_NAME = "_toc.yml"
_CHILDREN = ("chapters", "sections", "entries", "subtrees", "parts")


class TocPart(NamedTuple):
    title: str
    pages: list[str]


def parts_of(text: str, file: str, paths: Collection[str]) -> list[TocPart]:
    """Return the book's parts, each with those of `paths` that it lists. The root page opens the first."""
    toc, top = yaml_source.parse_value(text), posixpath.dirname(file)
    # Before release 0.11 it was a list.
    if isinstance(toc, list):
        groups = [each for each in toc if isinstance(each, dict) and "part" in each]
        toc = {"chapters": [each for each in toc if each not in groups], "parts": groups}
    if not isinstance(toc, dict):
        return []
    groups = [each for each in toc.get("parts") or toc.get("subtrees") or () if isinstance(each, dict)]
    opening = list(_pages({**toc, "file": toc.get("root"), "parts": (), "subtrees": ()}, top, paths))
    parts = [
        TocPart(str(each.get("caption") or each.get("part") or ""), list(_pages(each, top, paths))) for each in groups
    ]
    parts = [each for each in parts if each.pages] or [TocPart("", [])]
    parts[0].pages[:0] = opening
    return parts


def _pages(entry: Any, top: str, paths: Collection[str]) -> Iterator[str]:
    if not isinstance(entry, dict):
        return
    if entry.get("file"):
        name = posixpath.normpath(posixpath.join(top, str(entry["file"])))
        yield from [each for each in (f"{name}.ipynb", f"{name}.md", name, f"{name}.rst") if each in paths][:1]
    if entry.get("glob"):
        pattern = posixpath.join(top, str(entry["glob"]))
        pages = (path for path in paths if path.endswith((".ipynb", ".md")) and path.count("/") == pattern.count("/"))
        found = (
            path for path in pages if fnmatchcase(path, pattern) or fnmatchcase(posixpath.splitext(path)[0], pattern)
        )
        yield from sorted(found, key=natural_key)
    for children in (entry[key] for key in _CHILDREN if isinstance(entry.get(key), list)):
        for child in children:
            yield from _pages(child, top, paths)
