"""Render one edition of a book."""

from functools import cache
from pathlib import Path

from bootcamp_build import labkit
from bootcamp_build.labkit._system.files import Files, to_json
from bootcamp_build.labkit._system.layout import DATA_FILE, LESSONS_FILE, SETTINGS_FILE, WORDS_FILE
from bootcamp_build.labkit._workspace.delivery.merge import stamped
from bootcamp_build.model.book import Book
from bootcamp_build.model.cells import Edition
from bootcamp_build.model.notebook import notebook_of
from bootcamp_build.model.pages import Page, Workspace
from bootcamp_build.render import exercises, links, pages


def render(book: Book, edition: Edition, whole: Workspace | None = None) -> Workspace:
    """Render one edition in memory. If `book` is a part of `whole`, its links to the rest become plain text."""
    files = {f"{lab.id}/{name}": data for lab in book.labs for name, data in lab.files[edition].items()}
    files |= _labkit()
    files[f"labkit/{WORDS_FILE}"] = to_json(book.say.texts)
    tiers = {lesson.id: [tier.for_labkit() for tier in lesson.tiers] for lesson in book.lessons}
    files[f"labkit/{LESSONS_FILE}"] = to_json(tiers)
    used = {name: book.config.data[name].model_dump() for lab in book.labs for name in lab.data + lab.optional_data}
    if used:
        files[f"labkit/{DATA_FILE}"] = to_json(used)
    outputs = frozenset(f"{lesson.lab_id}/{path}" for lesson in book.lessons for path in lesson.outputs)

    drafts = {page.path: page for page in pages.assemble(book, edition)}
    layout = Workspace(drafts, files | dict.fromkeys(drafts, b""), outputs)
    absent = links.absent_files(book)
    finished = {path: links.linked(page, layout, whole, absent, book.say) for path, page in drafts.items()}
    if edition == "attendee":
        files |= exercises.index_file(book, finished)
    return Workspace(finished, files | {path: _content(page) for path, page in finished.items()}, outputs)


def site_pages(book: Book, layout: Workspace, whole: Workspace | None) -> dict[str, Page]:
    """Make the attendee's pages of another form of the book that was rendered as `layout`."""
    drafts = pages.assemble(book, "attendee", has_sidebar=True)
    absent = links.absent_files(book)
    return {page.path: links.linked(page, layout, whole, absent, book.say) for page in drafts}


def cluster_settings(book: Book, preferred: str | None = None) -> Files:
    """Return the settings for attendees' own jobs. They are one site's, so images and the website lack them."""
    settings = book.attendee_settings(preferred)
    return {} if settings is None else {f"labkit/{SETTINGS_FILE}": to_json(settings)}


def _content(page: Page) -> bytes:
    if page.path.endswith(".ipynb"):
        return to_json(stamped(notebook_of(page.cells)))
    return ("\n\n".join(cell.text for cell in page.cells) + "\n").encode(errors="replace")


@cache
def _labkit() -> Files:
    folder = Path(labkit.__file__).parent
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".py", ".js", ".json"))
    return {f"labkit/{path.relative_to(folder).as_posix()}": path.read_bytes() for path in paths}
