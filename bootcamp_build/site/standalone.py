"""Make the notebooks that the site offers for download run alone, on Colab or a laptop."""

import posixpath
from dataclasses import dataclass, field
from urllib.parse import quote, urljoin

from bootcamp_build.formats import markdown
from bootcamp_build.formats.markdown import Link, Span
from bootcamp_build.formats.names import slug
from bootcamp_build.labkit._system.files import digest, to_json, zip_of
from bootcamp_build.model.book import Book
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.notebook import notebook_of
from bootcamp_build.model.pages import Page, Workspace
from bootcamp_build.site.links import SiteLinks

DOWNLOADS = "_notebooks"


@dataclass
class StandaloneNotebooks:
    """`archives` collects what the notebooks fetch, by path on the site."""

    book: Book
    attendee: Workspace
    links: SiteLinks
    archives: dict[str, bytes] = field(default_factory=dict)

    def notebook(self, page: Page) -> bytes:
        if not self.book.config.site_url:
            return self.attendee.files[page.path]
        cells = [self._linked_to_site(cell, page) if cell.kind == "markdown" else cell for cell in page.cells]
        if page.code:
            cells.insert(page.cells.index(page.code[0]), self._fetch_cell(page))
        return to_json(notebook_of(cells))

    def colab_url(self, page: Page) -> str:
        folder = self.book.config.notebooks_url
        if not folder:
            return ""
        owner, repository, _, path = folder.removeprefix("https://github.com/").strip("/").split("/", 3)
        return f"https://colab.research.google.com/github/{owner}/{repository}/blob/{path}/{quote(page.path)}"

    def _fetch_cell(self, page: Page) -> Cell:
        tops = ("labkit/", f"{page.lab.id}/") if page.lab else ("labkit/",)
        path = f"{DOWNLOADS}/{tops[-1][:-1]}.zip"
        if path not in self.archives:
            files = {name: data for name, data in self.attendee.files.items() if name.startswith(tops)}
            self.archives[path] = zip_of(files)
        checksum = digest(self.archives[path])
        code = self.book.template(
            "site/fetch.py",
            url=self._on_site(quote(path)),
            sha256=checksum,
            top=f"{slug(self.book.config.title)}-{checksum[:8]}",
            folder=posixpath.dirname(page.path),
            labkit=posixpath.relpath("labkit", posixpath.dirname(page.path) or "."),
        )
        return Cell.of("code", "", code, "bootcamp-fetch", ["setup"])

    def _linked_to_site(self, cell: Cell, page: Page) -> Cell:
        """Alone, a notebook has no neighbours, and its lab lands in a folder of another name."""

        def edit(link: Link) -> tuple[Span, str] | None:
            if not link.is_local or link.target[:1] in ("", "#"):
                return None
            path = link.path_from(page.path)
            if not self.attendee.has(path):
                return None
            return link.retarget(
                urljoin(self._on_site(quote(page.path)), self.links.url_of(path, page.path, link.anchor))
            )

        return cell.with_text(markdown.rewrite_links(cell.text, edit))

    def _on_site(self, path: str) -> str:
        return f"{(self.book.config.site_url or '').rstrip('/')}/{path}"
