"""The steps that the commands in `pipeline` share. Here the products meet."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bootcamp_build.book import reference
from bootcamp_build.book.load import load
from bootcamp_build.book.model import Book, Edition, Workspace, needs_of
from bootcamp_build.book.selection import select_labs
from bootcamp_build.check import leaks, links, notebooks, rules
from bootcamp_build.containers.context import context_files
from bootcamp_build.containers.images import Images
from bootcamp_build.data.store import DataStore
from bootcamp_build.diagnostics import CheckError, Diagnostic, MachineError
from bootcamp_build.engines import BuildOptions, Image
from bootcamp_build.files import Files, sync, write_atomically
from bootcamp_build.locks import locked
from bootcamp_build.observer import QUIET, Observer, showing_progress
from bootcamp_build.render import workspace
from bootcamp_build.run.executed import current_executions, executed_files
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.record import recorded
from bootcamp_build.run.report import Report
from bootcamp_build.run.session import Session
from bootcamp_build.scan.tree import Tree
from bootcamp_build.site import jupyter_book
from bootcamp_build.site.pages import site_source

_EDITION_FOLDERS: dict[Edition, str] = {"attendee": "workspace", "solutions": "solutions"}


@dataclass(frozen=True)
class Course:
    """A book with both editions rendered in memory. For a part of a book, `whole` is all its solved edition."""

    book: Book
    editions: Mapping[Edition, Workspace]
    whole: Workspace | None = None

    @classmethod
    def of(cls, book: Book, whole: Workspace | None = None) -> "Course":
        return cls(book, {edition: workspace.render(book, edition, whole) for edition in _EDITION_FOLDERS}, whole)

    def findings(self) -> list[Diagnostic]:
        """Those that are looked for whenever a book is read, not yet graded."""
        dead = (fault for each in self.editions.values() for fault in links.dead_links(Tree.of_book(self.book, each)))
        leaked = leaks.in_sources(self.book, self.editions["attendee"])
        return [*self.book.findings, *dead, *leaked, *rules.unknown(self.book.config.rules)]

    def graded(self, findings: Iterable[Diagnostic]) -> list[Diagnostic]:
        return rules.graded(findings, self.book.config.rules, self.book.root)

    @property
    def tree(self) -> Tree:
        return Tree.of_book(self.book, self.editions["solutions"])

    def part(self, lab_ids: Iterable[str], edition: Edition) -> Workspace:
        """Some labs and those that they link to, with contents and navigation that lead only to those."""
        wanted = links.with_linked_labs(self.editions["solutions"], lab_ids)
        is_whole = all(lab.id in wanted for lab in self.book.labs)
        return self.editions[edition] if is_whole else workspace.render(self.book.only(wanted), edition, self.whole)


def read(root: Path, observer: Observer, links_must_work: bool = False, all_rules: bool = False) -> Course:
    """All faults are found before anything is written, so the last good build outlives a bad edit."""
    course = Course.of(load(root))

    def stops(finding: Diagnostic) -> bool:
        return links_must_work or finding.rule == "solution-leak" or finding in course.book.findings

    found = course.graded(
        [*course.findings(), *(notebooks.findings(course.tree, with_ruff=False) if all_rules else ())]
    )
    _enforce([each if stops(each) else replace(each, severity="warning") for each in found], observer)
    return course


def _enforce(findings: Sequence[Diagnostic], observer: Observer) -> None:
    if any(finding.severity == "error" for finding in findings):
        raise CheckError(*findings)
    for finding in findings:
        observer.warned(finding)


def write_editions(course: Course, targets: Sequence[str], observer: Observer) -> None:
    book = course.book
    # Labs that an earlier build rendered stay, and are brought up to date.
    present = [lab.id for lab in book.labs if (book.build_dir / "workspace" / lab.readme).exists()]
    wanted = {*select_labs(book, targets), *present}
    for edition, folder in _EDITION_FOLDERS.items():
        _sync(book, folder, {**course.part(wanted, edition).files, **workspace.cluster_settings(book)}, observer)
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
    store = DataStore(book, observer.progress)
    return Session(book, course.editions, targets, options, observer.progress, store, images, is_dry)


def image_for(course: Course, name: str, engine: str, observer: Observer, is_dry: bool = False) -> Image:
    """An image that is absent or out of date is built first."""
    source = Images(course.book, name, engine)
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


def record(course: Course, report: Report, targets: Sequence[str], observer: Observer) -> Course:
    results = {result.id: result for result in report.lessons}
    changed = {lab.id: data for lab in course.book.labs if (data := recorded(lab, results))}
    for id, data in changed.items():
        write_atomically(course.book.root / "labs" / id / reference.FILE_NAME, data)
        observer.note(f"Recorded labs/{id}/{reference.FILE_NAME}")
    if changed and (given := {name for result in report.lessons if result.ran for name in result.params}):
        observer.note(
            f"Those figures are from -p {', '.join(sorted(given))}, and attendees run the lesson's own values"
        )
    if not changed:
        observer.note("Nothing new to record. A lesson must pass, and a figure from an earlier tier is never replaced")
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


def build_image(course: Course, name: str, images: Images, options: BuildOptions, observer: Observer) -> None:
    with showing_progress(f"image {name}", observer) as tell:
        built = images.build(_context(course, name), options, tell)
    observer.note(f"Built {built}, which passes its smoke test")


def write_site(course: Course, observer: Observer) -> None:
    _sync(course.book, "site", site_files(course, observer), observer)


def site_files(course: Course, observer: Observer, is_preview: bool = False) -> Files:
    book, attendee, solved = course.book, course.editions["attendee"], course.editions["solutions"]
    recipes = container_files(course, book.environments)
    source = site_source(book, attendee, solved, current_executions(book, solved), recipes)
    _enforce(course.graded(leaks.in_results(book, attendee, source.runs, source.artifacts)), observer)
    with showing_progress("site", observer) as tell:
        tell("building")
        scratch = book.build_dir / ".state" / ("preview" if is_preview else "site")
        pages = jupyter_book.html_of(book.config.title, source.contents, source.documents, scratch, is_preview)
    return {**source.served, **pages}


def _sync(book: Book, folder: str, files: Files, observer: Observer) -> None:
    observer.wrote(sync(book.build_dir / folder, files, ledger(book.build_dir, folder)))


def ledger(build_dir: Path, name: str) -> Path:
    return build_dir / ".state" / f"{name}.json"
