"""The steps that the commands in `pipeline` share. Here the products meet."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bootcamp_build.backends.engines import BuildOptions, Image
from bootcamp_build.book import prose
from bootcamp_build.book.datasets import DataStore
from bootcamp_build.book.load import load
from bootcamp_build.book.model import Book, Edition, needs_of
from bootcamp_build.book.selection import select_labs, select_lessons
from bootcamp_build.build.course import Course, enforce, read
from bootcamp_build.build.locks import locked
from bootcamp_build.build.observer import QUIET, Observer, showing_progress
from bootcamp_build.build.recordings import write_recordings
from bootcamp_build.check import leaks
from bootcamp_build.diagnostics import MachineError, SourceError
from bootcamp_build.labkit.delivery import Delivery
from bootcamp_build.labkit.delivery.state import WorkspaceState
from bootcamp_build.labkit.files import Files, sync
from bootcamp_build.packaging.images import ImageBuilder, context_files
from bootcamp_build.render import workspace
from bootcamp_build.run.cache import current_executions, executed_files
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.report import Report
from bootcamp_build.run.session import Session
from bootcamp_build.site import jupyter_book, outputs
from bootcamp_build.site.pages import site_source

_EDITION_FOLDERS: dict[Edition, str] = {"attendee": "workspace", "solutions": "solutions"}


def write_editions(course: Course, targets: Sequence[str], observer: Observer) -> None:
    book = course.book
    # Labs that an earlier build rendered stay, and are brought up to date.
    present = [lab.id for lab in book.labs if (book.build_dir / "workspace" / lab.readme).exists()]
    wanted = {*select_labs(book, targets), *present}
    for edition, folder in _EDITION_FOLDERS.items():
        files = {**course.part(wanted, edition).files, **workspace.cluster_settings(book)}
        # Once `launch` has served the workspace, it is someone's, and takes corrections as a seat does.
        if edition == "attendee" and WorkspaceState(book.build_dir / folder).folder.exists():
            observer.wrote(Delivery(files).to(book.build_dir / folder, ledger(book.build_dir, folder))[0])
        else:
            _sync(book, folder, files, observer)
    link_data(book)


def link_data(book: Book) -> None:
    for folder in _EDITION_FOLDERS.values():
        DataStore(book, QUIET.progress).link_into(book.build_dir / folder)


def session_for(
    course: Course, targets: Sequence[str], options: RunOptions, observer: Observer, is_dry: bool = False
) -> Session:
    book, engine = course.book, options.container or ""
    names = dict.fromkeys(lab.environment for lab in book.only(select_labs(book, targets)).labs if engine)
    images = {name: image_for(course, name, engine, observer, is_dry) for name in names}
    return Session(book, course.editions, targets, options, observer.progress, images, is_dry)


def image_for(course: Course, name: str, engine: str, observer: Observer, is_dry: bool = False) -> Image:
    """Find an environment's image, and build it first if it is absent or out of date."""
    source = ImageBuilder(course.book, name, engine)
    needs = needs_of(course.book.lessons)
    if (image := source.find(needs)) or is_dry:
        return image or source.unbuilt(needs)
    with locked(course.book.root, observer):
        build_image(course, name, source, source.last_options(), observer)
    if not (image := source.find(needs)):
        raise MachineError(f"the image of '{name}' lacks its labels; put them back in containers/")
    return image


def execute(course: Course, session: Session, observer: Observer) -> Report:
    try:
        report = session.run(observer.finished)
    except KeyboardInterrupt:
        observer.note("Stopped. Lessons that had ended are kept, and the next run does the rest")
        raise
    observer.reported(report)
    link_data(course.book)
    _write_executed(course, observer)
    return report


def _write_executed(course: Course, observer: Observer) -> None:
    book, solved = course.book, course.editions["solutions"]
    _sync(book, "executed", executed_files(book, solved, current_executions(book, solved)), observer)


def record(course: Course, targets: Sequence[str], observer: Observer, report: Report | None = None) -> Course:
    """Record these lessons' latest runs, but none that failed in `report`. Return the course as it then is."""
    failed = {result.id for result in report.lessons if not result.ran} if report else ()
    lessons = [lesson for lesson in select_lessons(course.book, targets) if lesson.id not in failed]
    if not write_recordings(course, lessons, observer):
        return course
    course = read(course.book.root, QUIET)
    write_editions(course, targets, observer)
    _write_executed(course, observer)
    return course


def _context(course: Course, name: str) -> Files:
    labs = [lab.id for lab in course.book.labs if lab.environment == name] or [lab.id for lab in course.book.labs]
    return context_files(course.book, name, course.part(labs, "attendee").files)


def container_files(course: Course, names: Iterable[str]) -> Files:
    return {f"{name}/{path}": content for name in sorted(names) for path, content in _context(course, name).items()}


def write_containers(course: Course, observer: Observer) -> None:
    _sync(course.book, "containers", container_files(course, course.book.environments), observer)


def build_image(course: Course, name: str, images: ImageBuilder, options: BuildOptions, observer: Observer) -> None:
    with showing_progress(f"image {name}", observer) as on_progress:
        built = images.build(_context(course, name), options, on_progress, observer.note)
    observer.note(f"Built {built}, which passes its smoke test")


def write_site(course: Course, observer: Observer) -> None:
    _sync(course.book, "site", site_files(course, observer), observer)


def site_files(course: Course, observer: Observer, is_preview: bool = False) -> Files:
    book, attendee, solved = course.book, course.editions["attendee"], course.editions["solutions"]
    recipes = container_files(course, book.environments)
    shown = outputs.choose_runs(book, solved, current_executions(book, solved))
    # The prose must quote the very run whose outputs stand beside it.
    references = outputs.references_for(book, shown)
    quoting = load(book.root, references) if references else book
    pages = workspace.render(quoting, "attendee").pages if references else attendee.pages
    myst = workspace.linked_pages(prose.for_sphinx(quoting), "attendee", replace(attendee, pages=pages))
    source = site_source(book, replace(attendee, pages=pages), myst, solved, shown, recipes)
    enforce(course.graded(leaks.in_results(book, attendee, source.runs, source.artifacts)), observer)
    with showing_progress("site", observer) as on_progress:
        on_progress("building")
        scratch = book.build_dir / ".state" / ("preview" if is_preview else "site")
        try:
            html, complaints = jupyter_book.html_of(
                book.config.title, source.contents, source.documents, scratch, is_preview
            )
        except jupyter_book.SphinxFailure as failure:
            fix = f"the site cannot be built, and the log is {scratch / 'sphinx.log'}"
            raise SourceError(replace(source.locate(failure.complaint), fix=fix)) from failure
    enforce(course.graded([*source.findings, *(source.locate(each, "not-on-site") for each in complaints)]), observer)
    return {**source.served, **html}


def _sync(book: Book, folder: str, files: Files, observer: Observer) -> None:
    observer.wrote(sync(book.build_dir / folder, files, ledger(book.build_dir, folder)))


def ledger(build_dir: Path, name: str) -> Path:
    return build_dir / ".state" / f"{name}.json"
