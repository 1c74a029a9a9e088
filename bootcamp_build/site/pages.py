"""Make all that Jupyter Book reads, and the files that the site serves beside its pages."""

import base64
import html
import io
import posixpath
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace

from bootcamp_build.book import languages
from bootcamp_build.book.model import GUIDE_PAGE, Book, Cell, Lesson, Page, Workspace
from bootcamp_build.book.notebook import notebook_of
from bootcamp_build.book.reference import Figure
from bootcamp_build.book.results import CellRun, Claim, Execution, LessonResult
from bootcamp_build.book.sources import decode
from bootcamp_build.site.jupyter_book import SIDEBAR, Contents
from bootcamp_build.site.links import SiteLinks, document_of
from bootcamp_build.util import markdown, quoting
from bootcamp_build.util.files import Executable, Files, to_json

_DRIFT = 0.10
_DOWNLOADS = "_notebooks"
_ARCHIVE = f"{_DOWNLOADS}/workspace.zip"
_FAILED_HERE = {"output_type": "stream", "name": "stderr", "text": "The run failed at this cell.\n"}


@dataclass(frozen=True)
class SiteSource:
    """The input to a site build. `runs` and `artifacts` come from executions, by page and by path."""

    documents: Files
    contents: Contents
    served: Files
    runs: Mapping[str, Mapping[str, CellRun]]
    artifacts: Files


@dataclass(frozen=True)
class ClaimRow:
    claim: Claim
    recorded: Figure | None
    result: LessonResult

    @property
    def change(self) -> float | None:
        """Return the relative change from the recorded figure, or None if the two cannot be compared."""
        recorded, value = self.recorded, self.claim.value
        ran_on = (self.result.tier, self.result.hardware)
        if recorded is None or value is None or (recorded.tier, recorded.hardware) != ran_on:
            return None
        return (value - recorded.value) / (abs(recorded.value) or abs(value) or 1)

    @property
    def has_drifted(self) -> bool:
        return abs(self.change or 0) > _DRIFT


@dataclass(frozen=True)
class LessonRow:
    lesson: Lesson
    url: str
    result: LessonResult | None
    claims: list[ClaimRow]


def site_source(
    book: Book, attendee: Workspace, solved: Workspace, executions: Mapping[str, Execution], containers: Files
) -> SiteSource:
    artifacts = {
        f"{id.partition('/')[0]}/{path}": data
        for id, each in executions.items()
        for path, data in each.artifacts.items()
    }
    links = SiteLinks(attendee, artifacts)
    documents, shown = {}, {}
    folders = {"workspace": attendee.files, "containers": containers}
    archive = _zip({f"{top}/{path}": data for top, files in folders.items() for path, data in files.items()})
    served = {_ARCHIVE: archive, ".nojekyll": b""}
    for path, page in attendee.pages.items():
        execution = executions.get(page.lesson.id) if page.lesson else None
        shown[path] = _shown_runs(page, solved.pages[path], execution) if execution else {}
        cells = [_for_site(cell, page, links) for cell in page.cells]
        if path.endswith(".ipynb"):
            served[f"{_DOWNLOADS}/{path}"] = attendee.files[path]
            cells.insert(1, _banner(book, page, attendee.files[path], execution))
        documents[f"{document_of(path)}.ipynb"] = to_json(notebook_of(cells, shown[path]))

    # A folder's page links to its files, which may need pages in turn.
    while pending := [path for path in links.viewed if f"{path}.md" not in documents]:
        documents |= {f"{path}.md": _file_page(book, path, links) for path in pending}
    documents["status.md"] = _render(book, "status.md", rows=_status_rows(book, executions), drift=_DRIFT)
    documents[SIDEBAR] = _render(book, "sidebar.html")
    documents |= {f"_static/{name}": _render(book, name) for name in ("bootcamp.css", "bootcamp.js")}
    documents |= {path: links.copied[path] for path in sorted(links.pictures)}
    published = {path: data for path, data in artifacts.items() if path in links.copied}
    return SiteSource(documents, _contents(book), links.copied | served, shown, published)


def _shown_runs(attendee: Page, solved: Page, execution: Execution) -> dict[str, CellRun]:
    """Return the outputs that the site may show. They come from the solutions edition."""
    runs = execution.runs_by_cell(solved)
    # A traceback quotes the solved code.
    if not execution.result.ran:
        for cell in solved.code:
            raised = any(output["output_type"] == "error" for output in runs.get(cell.id, {}).get("outputs", ()))
            if cell.id in runs and (raised or cell.text == execution.result.cell):
                runs[cell.id] = {**runs[cell.id], "outputs": [_FAILED_HERE]}
    # Under a stub, the solved cell's output would be the answer.
    return {cell.id: runs[cell.id] for cell in attendee.code if cell.id in runs and "exercise" not in cell.tags}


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


def _banner(book: Book, page: Page, notebook: bytes, execution: Execution | None) -> Cell:
    text = book.template(
        "site/banner.md",
        lesson=page.lesson,
        result=execution.result if execution else None,
        notebook=markdown.url_from(page.path, f"{_DOWNLOADS}/{page.path}"),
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


def _status_rows(book: Book, executions: Mapping[str, Execution]) -> list[LessonRow]:
    """List each lesson's result, and each claim against its bound and its recorded figure."""
    found = []
    for lesson in book.lessons:
        result = executions[lesson.id].result if lesson.id in executions else None
        figures = book.lab_of(lesson).reference.lessons.get(lesson.name, {})
        claims = [ClaimRow(claim, figures.get(claim.name), result) for claim in result.claims] if result else []
        found.append(LessonRow(lesson, markdown.url_from("", f"{lesson.id}.html"), result, claims))
    return found


def _contents(book: Book) -> Contents:
    labs = [
        (lab.title, {document_of(lab.readme): "Overview", **{each.id: each.title for each in lab.lessons}})
        for lab in book.labs
    ]
    return [*labs, ("About", {document_of(GUIDE_PAGE): "Set up this course", "status": "Status"})]


def _zip(files: Files) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in sorted(files.items()):
            # ZipInfo's default date is fixed, so the archive is the same on every build.
            member = zipfile.ZipInfo(path)
            member.external_attr = (0o100755 if isinstance(data, Executable) else 0o100644) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _render(book: Book, template: str, /, **context: object) -> bytes:
    return book.template(f"site/{template}", **context).encode(errors="replace")
