"""Read a Jupyter Book's _toc.yml."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from bootcamp_build.book.sources import natural_key
from bootcamp_build.formats import yaml_source

FILE_NAME = "_toc.yml"


class TocPart(NamedTuple):
    title: str
    pages: list[str]


def parts_of(text: str, file: str, paths: Collection[str]) -> list[TocPart]:
    """Return the book's parts, each with those of `paths` that it lists. The root page opens the first."""
    # Slow to import, and `bootcamp test` works without it.
    from sphinx_external_toc.api import FileItem, GlobItem
    from sphinx_external_toc.parsing import MalformedError, parse_toc_data
    from sphinx_external_toc.tools import migrate_jupyter_book

    data = yaml_source.parse_value(text)
    try:
        # Before release 0.11, it had no root.
        site = parse_toc_data(data if "root" in data else migrate_jupyter_book(data))
    except (MalformedError, LookupError, TypeError, ValueError):
        return []
    top = posixpath.dirname(file)

    def pages_of(items: Iterable[object]) -> Iterator[str]:
        for item in items:
            if isinstance(item, GlobItem):
                yield from _matching(posixpath.join(top, item), paths)
            elif isinstance(item, FileItem):
                yield from _named(posixpath.join(top, item), paths)
                yield from pages_of(child for subtree in site[item].subtrees for child in subtree.items)

    parts = [TocPart(each.caption or "", list(pages_of(each.items))) for each in site.root.subtrees]
    parts = [each for each in parts if each.pages] or [TocPart("", [])]
    parts[0].pages[:0] = _named(posixpath.join(top, site.root.docname), paths)
    return parts


def _named(name: str, paths: Collection[str]) -> list[str]:
    name = posixpath.normpath(name)
    return [each for each in (f"{name}.ipynb", f"{name}.md", name, f"{name}.rst") if each in paths][:1]


def _matching(pattern: str, paths: Collection[str]) -> list[str]:
    pages = (path for path in paths if path.endswith((".ipynb", ".md")) and path.count("/") == pattern.count("/"))
    found = (path for path in pages if fnmatchcase(path, pattern) or fnmatchcase(posixpath.splitext(path)[0], pattern))
    return sorted(found, key=natural_key)
