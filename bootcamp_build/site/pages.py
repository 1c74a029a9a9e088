"""Make all that Jupyter Book reads, and the files that the site serves beside its pages."""

import base64
import html
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, replace

from bootcamp_build.book import languages
from bootcamp_build.book.model import GUIDE_PAGE, RECORDED_CELL, Book, Cell, Page, Workspace
from bootcamp_build.book.notebook import notebook_of
from bootcamp_build.book.reference import DRIFT
from bootcamp_build.book.results import CellRun
from bootcamp_build.book.sources import decode
from bootcamp_build.labkit.files import Files, to_json, zip_of
from bootcamp_build.site.jupyter_book import SIDEBAR, Contents
from bootcamp_build.site.links import SiteLinks, document_of
from bootcamp_build.site.outputs import LessonRuns, shown_outputs
from bootcamp_build.site.standalone import DOWNLOADS, StandaloneNotebooks
from bootcamp_build.site.status import status_rows
from bootcamp_build.util import markdown, quoting

_ARCHIVE = f"{DOWNLOADS}/workspace.zip"


@dataclass(frozen=True)
class SiteSource:
    """The input to a site build. `runs` and `artifacts` come from executions, by page and by path."""

    documents: Files
    contents: Contents
    served: Files
    runs: Mapping[str, Mapping[str, CellRun]]
    artifacts: Files


def site_source(
    book: Book, attendee: Workspace, solved: Workspace, runs: Mapping[str, LessonRuns], containers: Files
) -> SiteSource:
    executions = {id: each.shown for id, each in runs.items() if each.shown}
    artifacts = {
        f"{id.partition('/')[0]}/{path}": data
        for id, each in executions.items()
        for path, data in each.artifacts.items()
    }
    links = SiteLinks(attendee, artifacts)
    documents, shown, standalone = {}, {}, StandaloneNotebooks(book, attendee, links)
    folders = {"workspace": attendee.files, "containers": containers}
    archive = zip_of({f"{top}/{path}": data for top, files in folders.items() for path, data in files.items()})
    served = {_ARCHIVE: archive, ".nojekyll": b""}
    for path, page in attendee.pages.items():
        execution = executions.get(page.lesson.id) if page.lesson else None
        shown[path] = shown_outputs(page, solved.pages[path], execution) if execution else {}
        cells = [_for_site(cell, page, links) for cell in page.cells if not cell.id.startswith(RECORDED_CELL)]
        if path.endswith(".ipynb"):
            served[f"{DOWNLOADS}/{path}"] = notebook = standalone.notebook(page)
            own_runs = runs[page.lesson.id] if page.lesson else None
            cells.insert(1, _banner(book, page, notebook, own_runs, standalone.colab_url(page)))
        documents[f"{document_of(path)}.ipynb"] = to_json(notebook_of(cells, shown[path]))

    # A folder's page links to its files, which may need pages in turn.
    while pending := [path for path in links.viewed if f"{path}.md" not in documents]:
        documents |= {f"{path}.md": _file_page(book, path, links) for path in pending}
    documents["status.md"] = _render(book, "status.md", rows=status_rows(book, runs), drift=DRIFT)
    documents[SIDEBAR] = _render(book, "sidebar.html")
    documents |= {f"_static/{name}": _render(book, name) for name in ("bootcamp.css", "bootcamp.js")}
    documents |= {path: links.copied[path] for path in sorted(links.pictures)}
    published = {path: data for path, data in artifacts.items() if path in links.copied}
    return SiteSource(documents, _contents(book), links.copied | served | standalone.archives, shown, published)


def _for_site(cell: Cell, page: Page, links: SiteLinks) -> Cell:
    if cell.id in ("bootcamp-setup", "bootcamp-parameters"):
        prompts = {"code_prompt_show": "Show the set-up cell", "code_prompt_hide": "Hide the set-up cell"}
        return replace(cell, metadata={"tags": ["hide-input"], "mystnb": prompts})
    if cell.kind != "markdown":
        return cell
    text = links.rewrite(cell, page)
    lines = text.split("\n")
    # Links name a heading as JupyterLab does. Sphinx has ids of its own, so add JupyterLab's.
    for heading in reversed(markdown.headings(text)):
        if not heading.nested:
            anchor = f'<div class="heading-anchor" id="{html.escape(heading.jupyter_id)}"></div>'
            lines.insert(heading.lines[1], f"\n{anchor}\n")
    # MyST would take a rule at the very start for front matter.
    text = "\n".join(["<hr>\n" if lines[0].strip() == "---" else lines[0], *lines[1:]])
    return replace(cell.with_text(text), attachments={})


def _banner(book: Book, page: Page, notebook: bytes, runs: LessonRuns | None, colab: str) -> Cell:
    result = runs.shown.result if runs and runs.shown else None
    quoted_from = []
    if page.lab and page.lesson and result:
        higher = page.lesson.tiers[: page.lesson.rank(result.tier)]
        figures = page.lab.figures(page.lesson).values()
        quoted_from = sorted({each.hardware for each in figures if each.tier in (tier.name for tier in higher)})
    text = book.template(
        "site/banner.md",
        lesson=page.lesson,
        result=result,
        runs=runs,
        quoted_from=quoted_from,
        notebook=markdown.url_from(page.path, f"{DOWNLOADS}/{page.path}"),
        colab=colab,
        content=base64.b64encode(notebook).decode(),
        archive=markdown.url_from(page.path, _ARCHIVE),
        status=markdown.url_from(page.path, "status.html"),
    )
    return Cell.of("markdown", "", text, "bootcamp-banner")


def _file_page(book: Book, path: str, links: SiteLinks) -> bytes:
    data = links.viewed[path]
    text = None if data is None else decode(data, "replace")
    lab = next((lab for lab in book.labs if path.startswith(f"{lab.id}/")), None)
    return _render(
        book,
        "file.md",
        name=path.removeprefix(f"{lab.id}/") if lab else path,
        lab=lab,
        lab_url=links.url_of(lab.readme, path) if lab else None,
        download=markdown.url_from(path, path),
        listing=None if text is None else quoting.fenced(text, languages.of_file(path, text)),
        entries={posixpath.relpath(each, path): links.url_of(each, path) for each in links.contents_of(path)},
    )


def _contents(book: Book) -> Contents:
    labs = [
        (lab.title, {document_of(lab.readme): "Overview", **{each.id: each.title for each in lab.lessons}})
        for lab in book.labs
    ]
    return [*labs, ("About", {document_of(GUIDE_PAGE): "Set up this course", "status": "Status"})]


def _render(book: Book, template: str, /, **context: object) -> bytes:
    return book.template(f"site/{template}", **context).encode(errors="replace")
