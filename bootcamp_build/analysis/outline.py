"""Where a course starts, and the order in which its links lead through the notebooks."""

import posixpath
import re
from collections.abc import Mapping

from bootcamp_build.analysis.tree import Tree
from bootcamp_build.book.model import Page
from bootcamp_build.util import markdown

_MOST_CANDIDATES = 50
_START_NAME = re.compile(r"^[\d_ -]*(start(?!ing)|index\.|contents\.|readme|welcome)|start.?here", re.I)


def linked_from(page: Page) -> list[str]:
    return [link.path_from(page.path) for cell in page.prose for link in markdown.links(cell.text) if link.is_local]


def is_named_like_a_start(path: str) -> bool:
    return bool(_START_NAME.search(posixpath.basename(path)))


def start_page(tree: Tree) -> Page | None:
    """The page from which links reach the most notebooks; of several, the one that is named or placed like a start."""
    pages, notebooks = tree.workspace.pages, {notebook.page.path for notebook in tree.notebooks}
    leads = _leads(tree)

    def looks(path: str) -> tuple[bool, int, int]:
        return is_named_like_a_start(path) and path in notebooks, -path.count("/"), len(leads[path])

    def rank(path: str) -> tuple[object, ...]:
        return len(notebooks & set(_walk(path, leads, set()))), *looks(path)

    likely = [path for path in pages if leads[path] or looks(path)[0]]
    likely.sort(key=lambda path: (is_named_like_a_start(path), *looks(path)[1:]), reverse=True)
    return pages[max(likely[:_MOST_CANDIDATES], key=rank)] if likely else None


def reading_order(tree: Tree) -> tuple[list[str], list[str]]:
    """The notebooks that links reach from the start, and the rest, which also follow their own links."""
    leads, start, seen = _leads(tree), start_page(tree), set[str]()
    notebooks = [notebook.page.path for notebook in tree.notebooks]
    reached = _walk(start.path, leads, seen) if start else []
    linked = {path for page in notebooks for path in leads[page]}
    roots = sorted(notebooks, key=lambda path: (not is_named_like_a_start(path), path in linked))
    rest = [path for root in roots for path in _walk(root, leads, seen)]
    return [path for path in reached if path in notebooks], [path for path in rest if path in notebooks]


def _leads(tree: Tree) -> dict[str, list[str]]:
    pages = tree.workspace.pages
    return {
        path: [each for each in dict.fromkeys(linked_from(page)) if each in pages and each != path]
        for path, page in pages.items()
    }


def _walk(start: str, leads: Mapping[str, list[str]], seen: set[str]) -> list[str]:
    """A page's list keeps its order, and each entry is followed by its own list."""
    order, waiting = [], [start] if start not in seen else []
    seen.add(start)
    while waiting:
        order.append(path := waiting.pop(0))
        listed = [each for each in leads[path] if each not in seen]
        seen.update(listed)
        waiting[:0] = listed
    return order
