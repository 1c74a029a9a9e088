"""Point a page's links at the site, and note which files they need."""

import html
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from bootcamp_build.formats import markdown
from bootcamp_build.formats.markdown import Link, Span
from bootcamp_build.formats.text import as_text
from bootcamp_build.model.book import START_PAGE
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.notebook import decode_attachment
from bootcamp_build.model.pages import Page, Workspace

MAX_VIEWED_BYTES = 300_000
_SHOWN_BY_BROWSERS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".pdf", ".html")
_FRAME = re.compile(r"<(video|audio|iframe|object)\b.*?</\1>", re.S | re.I)


def document_of(path: str) -> str:
    """Return the Sphinx docname of the page at a workspace path."""
    return "index" if path == START_PAGE else posixpath.splitext(path)[0]


@dataclass
class SiteLinks:
    """Rewrites links. `copied` collects the files that they need, and `viewed` the paths that need a page."""

    workspace: Workspace
    artifacts: Mapping[str, bytes]
    withheld: Mapping[str, str]
    copied: dict[str, bytes] = field(default_factory=dict)
    pictures: set[str] = field(default_factory=set)
    viewed: dict[str, bytes | None] = field(default_factory=dict)

    def edits(self, cell: Cell, page: Page) -> list[tuple[Span, str]]:
        return self._edits(cell.text, markdown.links(cell.text), cell, page)

    def rewrite_html(self, text: str, cell: Cell, page: Page) -> str:
        """Do the same for HTML that the cell has displayed."""
        return markdown.replace(text, self._edits(text, markdown.html_links(text), cell, page))

    def _edits(self, text: str, links: Sequence[Link], cell: Cell, page: Page) -> list[tuple[Span, str]]:
        # A player or a frame would hide a link that stood inside it, so the link replaces it all.
        frames = [each.span() for each in _FRAME.finditer(text)] if any(link.in_html for link in links) else []
        edits = []
        for link in links:
            whole = next((span for span in frames if link.embeds and span[0] <= link.whole[0] < span[1]), link.whole)
            edits.append(self._edit(replace(link, whole=whole), cell, page))
        return list(filter(None, edits))

    def url_of(self, path: str, page: str, anchor: str = "") -> str:
        if path in self.workspace.pages:
            return markdown.url_from(page, f"{document_of(path)}.html", anchor)
        readme = posixpath.normpath(f"{path}/README.md")
        if readme in self.workspace.pages or path == ".":
            return self.url_of(START_PAGE if path == "." else readme, page)
        data = self._copy(path)
        if data is not None and (path.lower().endswith(_SHOWN_BY_BROWSERS) or not _is_viewable(path, data)):
            return markdown.url_from(page, path, anchor)
        self.viewed[path] = data
        return markdown.url_from(page, f"{path}.html")

    def contents_of(self, folder: str) -> list[str]:
        return [
            path for path in (*self.workspace.files, *self.artifacts, *self.withheld) if path.startswith(f"{folder}/")
        ]

    def _copy(self, path: str) -> bytes | None:
        data = self.workspace.files.get(path, self.artifacts.get(path))
        if data is not None:
            self.copied[path] = data
        return data

    def _edit(self, link: Link, cell: Cell, page: Page) -> tuple[Span, str] | None:
        if link.target.startswith("attachment:"):
            return self._attachment(link, cell, page)
        if not link.is_local:
            # The site makes no outside request, so a picture from elsewhere becomes a link to it.
            is_fetched = link.embeds and link.target.lower().startswith(("http:", "https:", "//"))
            return _as_link(link, link.target) if is_fetched else None
        path = link.path_from(page.path)
        if not link.target or not self.workspace.has(path):
            return None
        if not link.embeds:
            return link.retarget(self.url_of(path, page.path, link.anchor))
        if self._copy(path) is None:
            return _as_link(link, self.url_of(path, page.path))
        # Sphinx copies only Markdown's pictures. It would take any other .md or .ipynb for a page.
        if not path.endswith((".md", ".ipynb")):
            self.pictures.add(path)
        return link.retarget(markdown.url_from(page.path, path, link.anchor))

    def _attachment(self, link: Link, cell: Cell, page: Page) -> tuple[Span, str] | None:
        wanted = unquote(link.target.removeprefix("attachment:"))
        for number, (name, bundle) in enumerate(cell.attachments.items()):
            if unquote(name) == wanted and bundle:
                kind, encoded = next(iter(bundle.items()))
                suffix = "".join(filter(str.isalnum, kind.partition("/")[2].removesuffix("+xml")))
                path = f"{document_of(page.path)}.attachments/{cell.id}-{number}.{suffix}"
                self.copied[path] = decode_attachment(encoded)
                self.pictures.add(path)
                return link.retarget(markdown.url_from(page.path, path))
        return None


def _as_link(link: Link, url: str) -> tuple[Span, str]:
    if link.label is None and not link.in_html:
        return link.whole, ""
    return link.whole, f'<a href="{html.escape(url)}">{link.label or html.escape(url)}</a>'


def _is_viewable(path: str, data: bytes) -> bool:
    return len(data) <= MAX_VIEWED_BYTES and not path.endswith(".ipynb") and as_text(data) is not None
