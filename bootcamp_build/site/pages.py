"""Make all that Jupyter Book reads, and the files that the site serves beside its pages."""

import base64
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats import languages, markdown, quoting
from bootcamp_build.formats.text import decode
from bootcamp_build.gate import WITHHELD
from bootcamp_build.gate.clearance import HOLDS_AN_ANSWER, NAMES_THE_AUTHOR
from bootcamp_build.history.store import History
from bootcamp_build.labkit._system.files import Files, to_json, zip_of
from bootcamp_build.model.book import GUIDE_PAGE, Book
from bootcamp_build.model.cells import RECORDED_CELL, Cell
from bootcamp_build.model.notebook import notebook_of
from bootcamp_build.model.pages import Page, Workspace
from bootcamp_build.model.reference import DRIFT
from bootcamp_build.site import plots
from bootcamp_build.site.cells import for_site, outputs_for_site, title_first
from bootcamp_build.site.jupyter_book import BIB_FOLDER, SIDEBAR, Complaint, Contents
from bootcamp_build.site.links import SiteLinks, document_of
from bootcamp_build.site.outputs import LessonRuns, shown_outputs
from bootcamp_build.site.standalone import DOWNLOADS, StandaloneNotebooks
from bootcamp_build.site.status import status_rows

_ARCHIVE = f"{DOWNLOADS}/workspace.zip"


@dataclass(frozen=True)
class SiteSource:
    """The input to a site build. `cells` are those of each document, and `findings` say what the site cannot show."""

    documents: Files
    contents: Contents
    loose: Files
    archived: Files
    cells: Mapping[str, Sequence[Cell]]
    findings: Sequence[Diagnostic]

    def served(self) -> Files:
        """Return what lies beside the pages. The archive is slow to pack, and Sphinx need not wait for it."""
        return {**self.loose, _ARCHIVE: zip_of(self.archived)}

    def locate(self, complaint: Complaint, rule: str = "") -> Diagnostic:
        """Put what Sphinx says at the author's own file and line."""
        problem = f"Jupyter Book: {complaint.message}"
        cells = self.cells.get(complaint.document, ())
        if 0 < complaint.cell <= len(cells):
            cell = cells[complaint.cell - 1]
            if cell.file:
                return cell.finding(problem, "", rule, max(0, complaint.line - 1))
        file = next((cell.file for cell in cells if cell.file.startswith("labs/")), "book.yml")
        return Diagnostic(file, 1, problem, rule=rule)


def site_source(
    book: Book,
    attendee: Workspace,
    myst: Mapping[str, Page],
    solved: Workspace,
    runs: Mapping[str, LessonRuns],
    containers: Files,
    withheld: Mapping[str, str],
) -> SiteSource:
    """`myst` has the attendee's pages as Sphinx should read them. `withheld` says why a shipped file is not offered."""
    executions = {id: each.shown for id, each in runs.items() if each.shown}
    artifacts = {
        f"{id.partition('/')[0]}/{path}": data
        for id, each in executions.items()
        for path, data in each.artifacts.items()
    }
    withheld = dict(withheld)
    for id, each in executions.items():
        withheld |= {f"{id.partition('/')[0]}/{path}": reason for path, reason in each.withheld.items()}
    links = SiteLinks(attendee, artifacts, withheld)
    documents = {}
    shown = {}
    standalone = StandaloneNotebooks(book, attendee, links)
    placed = {}
    findings = list[Diagnostic]()
    folders = {"workspace": attendee.files, "containers": containers}
    archived = {f"{top}/{path}": data for top, files in folders.items() for path, data in files.items()}
    served = {".nojekyll": b""}
    for path, page in attendee.pages.items():
        execution = executions.get(page.lesson.id) if page.lesson else None
        shown[path] = shown_outputs(page, solved.pages[path], execution) if execution else {}
        # A directive's picture is seen as a link only once it is plain Markdown.
        for cell in (cell for cell in page.prose if not cell.id.startswith(RECORDED_CELL)):
            links.edits(cell, page)
        cells = [
            for_site(cell, page, links, book.say) for cell in myst[path].cells if not cell.id.startswith(RECORDED_CELL)
        ]
        outputs = {
            cell.id: outputs_for_site(shown[path][cell.id], cell, page, links, findings)
            for cell in page.code
            if cell.id in shown[path]
        }
        if path.endswith(".ipynb"):
            served[f"{DOWNLOADS}/{path}"] = notebook = standalone.notebook(page)
            own_runs = runs[page.lesson.id] if page.lesson else None
            cells = title_first(cells, _banner(book, page, notebook, own_runs, standalone.colab_url(page)))
        name = f"{document_of(path)}.ipynb"
        placed[name] = cells
        documents[name] = to_json(notebook_of(cells, outputs))

    # A folder's page links to its files, which may need pages in turn.
    while pending := [path for path in links.viewed if f"{path}.md" not in documents]:
        documents |= {f"{path}.md": _file_page(book, path, links) for path in pending}
    history = History(book.root)
    documents["status.md"] = _status_page(book, runs, history)
    families = [{each.variant_name: each.id for each in own} for own in attendee.families.values()]
    documents[SIDEBAR] = _render(book, "sidebar.html", families=families)
    documents |= {f"_static/{name}": _render(book, name, families=families) for name in ("bootcamp.css", "bootcamp.js")}
    served["_static/schedule.js"] = _render(book, "schedule.js", last=history.last_scheduled, due=history.overdue_at)
    served["_static/searchtools.js"] = _render(book, "search.js")
    documents |= {path: links.copied[path] for path in sorted(links.pictures)}
    documents |= {f"{BIB_FOLDER}{number}.bib": data for number, data in enumerate(book.bib_files.values())}
    # The run has warned of the other reasons.
    for path in (path for path in links.viewed if withheld.get(path) in (HOLDS_AN_ANSWER, NAMES_THE_AUTHOR)):
        findings.append(Diagnostic(f"labs/{path}", 0, f"the site withholds this, since {withheld[path]}", "", WITHHELD))
    served = links.copied | served | standalone.archives
    return SiteSource(documents, _contents(book), served, archived, placed, findings)


def _status_page(book: Book, runs: Mapping[str, LessonRuns], history: History) -> bytes:
    return _render(
        book,
        "status.md",
        rows=status_rows(book, runs, history),
        drift=DRIFT,
        strips=plots.strips_by_machine(history, book.lessons),
        size={"runs": plots.SHOWN_RUNS, "width": plots.LINE_WIDTH, "height": plots.LINE_HEIGHT},
    )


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
        content=base64.b64encode(data or b"").decode(),
        withheld=links.withheld.get(path),
        listing=None if text is None else quoting.fenced(text, languages.of_file(path, text)),
        entries={posixpath.relpath(each, path): links.url_of(each, path) for each in links.contents_of(path)},
    )


def _contents(book: Book) -> Contents:
    labs = [
        (
            lab.title,
            {document_of(lab.readme): book.say("page.overview"), **{each.id: each.title for each in lab.lessons}},
        )
        for lab in book.labs
    ]
    about = {document_of(GUIDE_PAGE): book.say("page.guide"), "status": book.say("page.status")}
    return [*labs, (book.say("page.about"), about)]


def _render(book: Book, template: str, /, **context: object) -> bytes:
    return book.template(f"site/{template}", **context).encode(errors="replace")
