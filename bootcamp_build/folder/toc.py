"""Read a Jupyter Book's table of contents: _toc.yml, or the myst.yml of version 2."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from bootcamp_build.book.sources import natural_key
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats import yaml_source

# Of two in one folder, the later counts.
FILE_NAMES = ("myst.yml", "_toc.yml")
_ENTRY = re.compile(r"""[ -]*(?:file|root): *["']?([^"'#{]+?)["']? *(?:#.*)?""")


class TocPart(NamedTuple):
    title: str
    pages: list[str]


def parts_of(text: str, file: str, paths: Collection[str]) -> list[TocPart]:
    """Return the book's parts, each with those of `paths` that it lists. The root page opens the first."""
    data = yaml_source.parse_value(text)
    read = _myst_parts if file.endswith("myst.yml") else _sphinx_parts
    return read(data, posixpath.dirname(file), paths)


def dead_entries(text: str, file: str, paths: Collection[str]) -> Iterator[Diagnostic]:
    stems = {posixpath.splitext(path)[0] for path in paths}
    for number, line in enumerate(text.split("\n"), 1):
        entry = _ENTRY.fullmatch(line)
        path = posixpath.normpath(posixpath.join(posixpath.dirname(file), entry[1].lstrip("/"))) if entry else ""
        if entry and path not in paths and path not in stems and not path.startswith(".."):
            problem = f"dead link: '{entry[1]}' does not exist"
            yield Diagnostic(file, number, problem, "correct or remove it", "dead-link")


def _myst_parts(data: Any, top: str, paths: Collection[str]) -> list[TocPart]:
    """An entry with a title and children is a part. Other pages join the part above them, or else the first."""

    def pages_of(entries: Iterable[Any]) -> Iterator[str]:
        for entry in entries:
            if "file" in entry:
                yield from _named(posixpath.join(top, entry["file"]), paths)
            if "pattern" in entry:
                yield from _matching(posixpath.join(top, entry["pattern"]), paths)
            yield from pages_of(entry.get("children", ()))

    parts = [TocPart("", [])]
    try:
        for entry in data["project"]["toc"]:
            if "title" in entry and "children" in entry:
                opening = [] if parts[-1].title else parts.pop().pages
                parts.append(TocPart(str(entry["title"]), opening))
            parts[-1].pages.extend(pages_of([entry]))
    except (LookupError, TypeError, AttributeError):
        return []
    return [each for each in parts if each.pages]


def _sphinx_parts(data: Any, top: str, paths: Collection[str]) -> list[TocPart]:
    # Slow to import, and `bootcamp test` works without it.
    from sphinx_external_toc.api import FileItem, GlobItem
    from sphinx_external_toc.parsing import MalformedError, parse_toc_data
    from sphinx_external_toc.tools import migrate_jupyter_book

    try:
        # Before release 0.11, it had no root.
        site = parse_toc_data(data if "root" in data else migrate_jupyter_book(data))
    except (MalformedError, LookupError, TypeError, ValueError):
        return []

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
