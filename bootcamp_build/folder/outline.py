"""Infer a course's start page and reading order from its links."""

import posixpath
import re
from collections.abc import Mapping

from bootcamp_build.book.sources import natural_key
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats import markdown
from bootcamp_build.formats.numerals import with_digits
from bootcamp_build.model.pages import Page

_MAX_CANDIDATES = 50
_ITEM = r"(?:[-*]|\d+\.) +"
_NO_LINK = r"(?!.*(?:\]\(|<a\s))"
# A heading below the title, or an item that has a list under it. Neither holds a link.
_TITLE = re.compile(
    rf"^#{{2,6}} +{_NO_LINK}(?P<heading>.+)$|^{_ITEM}{_NO_LINK}(?P<item>[^\[\n]+).*\n+(?=[ \t]+{_ITEM})", re.M
)
_OLD = re.compile(r"(^|/)_?(archived?s?|old|deprecated|legacy|obsolete)/", re.I)
_START_NAME = re.compile(r"^[\d_ -]*(start(?!ing)|index\.|contents\.|readme|welcome)|start.?here", re.I)


def is_named_like_a_start(path: str) -> bool:
    return bool(_START_NAME.search(posixpath.basename(path)))


def is_archived(path: str) -> bool:
    return bool(_OLD.search(path))


def start_page(tree: Tree) -> Page | None:
    """Find the page whose links reach the most notebooks. A tie goes to one named or placed like a start page."""
    pages = tree.workspace.pages
    notebooks = {notebook.page.path for notebook in tree.notebooks}
    notebooks = {path for path in notebooks if not is_archived(path)} or notebooks
    graph = _build_link_graph(tree)

    def resemblance(path: str) -> tuple[bool, int, int]:
        return is_named_like_a_start(path) and path in notebooks, -path.count("/"), len(graph[path])

    def rank(path: str) -> tuple[object, ...]:
        return len(notebooks & set(_walk(path, graph, set()))), *resemblance(path)

    likely = [path for path in pages if graph[path] or resemblance(path)[0]]
    likely = [path for path in likely if not is_archived(path)] or likely
    likely.sort(key=lambda path: (is_named_like_a_start(path), *resemblance(path)[1:]), reverse=True)
    return pages[max(likely[:_MAX_CANDIDATES], key=rank)] if likely else None


def reading_order(tree: Tree) -> tuple[list[str], list[str]]:
    """Return the notebooks that links reach from the start page, then the others, each in the order of their links."""
    graph = _build_link_graph(tree)
    start = start_page(tree)
    seen = set[str]()
    notebooks = [notebook.page.path for notebook in tree.notebooks]
    if any(with_digits(path) != path for path in notebooks):
        notebooks.sort(key=lambda path: natural_key(with_digits(path)))
    reached = _walk(start.path, graph, seen) if start else []
    linked = {path for page in notebooks for path in graph[page]}
    roots = sorted(notebooks, key=lambda path: (not is_named_like_a_start(path), path in linked))
    rest = [path for root in roots for path in _walk(root, graph, seen)]
    return [path for path in reached if path in notebooks], [path for path in rest if path in notebooks]


def sections(tree: Tree) -> dict[str, str]:
    """Map each page that the start page lists to the heading, or the item of a list, that it stands under."""
    start = start_page(tree)
    if not start:
        return {}
    text = "\n\n".join(cell.text for cell in start.prose)
    titles = list(_TITLE.finditer(markdown.prose_only(text)))
    found: dict[str, str] = {}
    for link in markdown.links(text):
        above = [each["heading"] or each["item"] for each in titles if each.start() < link.span[0]]
        for path in tree.targets(link, start) if above else ():
            found.setdefault(path, above[-1].strip(" *_:#\r"))
    return found


def _build_link_graph(tree: Tree) -> dict[str, list[str]]:
    pages = tree.workspace.pages
    return {
        path: [each for each in dict.fromkeys(tree.linked_paths(page)) if each in pages and each != path]
        for path, page in pages.items()
    }


def _walk(start: str, graph: Mapping[str, list[str]], seen: set[str]) -> list[str]:
    """List the pages reachable from `start`, depth first, keeping each page's own links in their order."""
    order = []
    waiting = [start] if start not in seen else []
    seen.add(start)
    while waiting:
        path = waiting.pop(0)
        order.append(path)
        listed = [each for each in graph[path] if each not in seen]
        seen.update(listed)
        waiting[:0] = listed
    return order
