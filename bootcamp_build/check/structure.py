"""Find files that are named but not linked, and notebooks that are orphans, invalid or have no footer."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from bootcamp_build.answers.twin_names import pairs_by_name
from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.folder import outline
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats import markdown
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.pages import Page

_FILE_NAME = re.compile(r"(?<![\w./:@~$-])(?:\.\.?/)*[\w-]+(?:[./][\w-]+)*\.[A-Za-z]\w{0,8}(?![\w/(-]|\.\w)")


@rule({"unlinked-file": "warning"})
def find_unlinked_files(tree: Tree) -> Iterator[Diagnostic]:
    shipped = tree.authors_files
    counts = Counter(map(posixpath.basename, shipped))
    unique = {posixpath.basename(path): path for path in shipped if counts[posixpath.basename(path)] == 1}
    for page in (notebook.page for notebook in tree.notebooks):
        seen = {page.path, *page.linked_paths}
        for cell in filter(tree.is_authors, page.prose):
            words = {word.rstrip(".") for word in re.findall(r"[\w.-]+", cell.text)}
            if not (words & counts.keys()) - set(map(posixpath.basename, seen)):
                continue
            # Code counts only if it is just the name: `python train.py` is a command.
            spans = [(span[0], code) for span, code in markdown.unlinked_code_spans(cell.text)]
            bare = markdown.replace(markdown.prose_only(cell.text), _mask_links(cell.text))
            for start, name in sorted([*spans, *((each.start(), each[0]) for each in _FILE_NAME.finditer(bare))]):
                path = posixpath.normpath(posixpath.join(posixpath.dirname(page.path), name))
                path = path if path in tree.workspace.files else unique.get(name, "")
                if path and "." in name and path not in seen and (not page.lab or path.startswith(f"{page.lab.id}/")):
                    seen.add(path)
                    fix = f"write [{name}]({markdown.url_from(page.path, path)})"
                    problem = f"{name} is named, but not linked"
                    yield replace(cell.finding(problem, fix, "unlinked-file", cell.index_at(start)), target=name)


@rule({"orphan-notebook": "warning"}, scope="folder")
def find_orphans(tree: Tree) -> Iterator[Diagnostic]:
    if len(tree.notebooks) < 2:
        return
    pages = tree.workspace.pages
    linked = {path for page in pages.values() for path in tree.linked_paths(page) if path != page.path}
    linked |= {path for parts in tree.tocs.values() for part in parts for path in part.pages}
    # Attendees are not meant to be led to a solution.
    linked |= set(pairs_by_name(notebook.page.path for notebook in tree.notebooks).values())
    start = outline.start_page(tree)
    for path in (notebook.page.path for notebook in tree.notebooks):
        if path not in linked and pages[path] is not start and not outline.is_named_like_a_start(path):
            yield Diagnostic(path, 1, "no page links to this notebook", "link to it, or remove it", "orphan-notebook")


@rule({"no-footer": "warning"}, scope="folder")
def find_missing_footers(tree: Tree) -> Iterator[Diagnostic]:
    pages = [notebook.page for notebook in tree.notebooks]
    footers = [_find_footer(page) for page in pages]
    repeated = {footer for footer, count in Counter(footers).items() if footer and count > max(1, len(pages) // 2)}
    for page, footer in zip(pages, footers, strict=True):
        if footer not in repeated and not re.search(r"licen[cs]|copyright|©|&copy;", footer, re.I):
            last = page.cells[-1] if page.cells else Cell("markdown", page.path, ())
            yield last.finding("the notebook has no footer", "end it with its licence and copyright", "no-footer")


def _find_footer(page: Page) -> str:
    """Return the page's closing Markdown cell, or the one before it if that holds the licence."""
    filled = [cell for cell in page.cells if cell.text.strip()][-2:]
    prose = [cell.text.strip() for cell in filled if cell.kind == "markdown" and filled[-1].kind == "markdown"]
    return next((text for text in prose if re.search(r"licen[cs]|copyright|©", text, re.I)), "".join(prose[-1:]))


def _mask_links(text: str) -> list[tuple[markdown.Span, str]]:
    spans = [link.whole for link in markdown.links(text)]
    spans += [each.span() for each in re.finditer(r"<a\s.*?</a>|<[^<>]*>|^#{1,6} .*", text, re.I | re.M)]
    return [(span, "\0" * (span[1] - span[0])) for span in spans]


@rule({"unreadable-notebook": "error", "invalid-notebook": "warning"}, scope="folder")
def find_invalid_notebooks(tree: Tree) -> Iterator[Diagnostic]:
    yield from (replace(fault, rule="unreadable-notebook") for fault in tree.unreadable.values())
    for path, notebook in tree.json.items():
        fault = _validate(notebook)
        if fault:
            index, problem = fault
            place = Cell("raw", path, ()) if index is None else tree.workspace.pages[path].cells[index]
            yield place.finding(f"invalid nbformat: {problem}", "open and save it in JupyterLab", "invalid-notebook")


def _validate(notebook: Mapping[str, Any]) -> tuple[int | None, str] | None:
    """Return the first problem, after the index of its cell if it has one."""
    import nbformat  # slow to import, and a book does not need it

    minor = notebook.get("nbformat_minor")
    if not isinstance(minor, int) or minor < 0:
        return None, "it has no nbformat_minor"
    if minor > nbformat.current_nbformat_minor:
        return None
    # Unlike validate(), this does not repair cell ids in place.
    error = next(nbformat.validator.iter_validate(notebook, version=4, version_minor=minor), None)
    if error:
        path = list(error.relative_path)
        where = f"in format 4.{minor}, {'.'.join(map(str, path)) or 'the notebook'}"
        return path[1] if path[:1] == ["cells"] else None, f"{where}: {error.message:.200}"
    ids = [cell.get("id") for cell in notebook["cells"]]
    return next(((n, f"two cells have the id '{id}'") for n, id in enumerate(ids) if id and id in ids[:n]), None)
