"""The steps that the commands in `pipeline` share. Here the products meet."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bootcamp_build.backends.engines import BuildOptions, Image
from bootcamp_build.book.selection import select_labs, select_lessons, select_runner
from bootcamp_build.book.units import UnitMaker
from bootcamp_build.datasets import DataStore
from bootcamp_build.diagnostics import CheckError, Diagnostic, MachineError, UsageError
from bootcamp_build.gate.clearance import Cleared
from bootcamp_build.gate.writing import sync, write
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.labkit._workspace.delivery import Delivery
from bootcamp_build.labkit._workspace.state import WorkspaceState
from bootcamp_build.model.book import Book, Lesson
from bootcamp_build.model.cells import Edition
from bootcamp_build.model.schema import needs_of
from bootcamp_build.model.unit import Unit
from bootcamp_build.packaging.images import ImageBuilder, context_files
from bootcamp_build.packaging.workflows import is_unedited
from bootcamp_build.render import workspace
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.report import Report
from bootcamp_build.run.session import Session
from bootcamp_build.run.setting import Setting
from bootcamp_build.steps.changes import changed_lessons
from bootcamp_build.steps.course import Course, read
from bootcamp_build.steps.executions import current_executions, executed_files
from bootcamp_build.steps.locks import locked
from bootcamp_build.steps.observer import QUIET, Observer, showing_progress
from bootcamp_build.steps.recordings import write_recordings
from bootcamp_build.steps.review import Reviewer

_EDITION_FOLDERS: dict[Edition, str] = {"attendee": "workspace", "solutions": "solutions"}


def write_editions(course: Course, targets: Sequence[str], observer: Observer) -> None:
    book = course.book
    # Labs that an earlier build rendered stay, and are brought up to date.
    present = [lab.id for lab in book.labs if (book.products_dir / "workspace" / lab.readme).exists()]
    wanted = {*select_labs(book, targets), *present}
    for edition, folder in _EDITION_FOLDERS.items():
        made = {**course.part(wanted, edition).files, **workspace.cluster_settings(book)}
        files = course.clear(made, "staff" if edition == "solutions" else "attendees", observer)
        # Once `launch` has served the workspace, it is someone's, and takes corrections as a seat does.
        if edition == "attendee" and WorkspaceState(book.products_dir / folder).folder.exists():
            observer.wrote(Delivery(files).to(book.products_dir / folder, ledger(book.products_dir, folder))[0])
        else:
            _sync(book, folder, files, observer)
    link_data(book)


def link_data(book: Book) -> None:
    for folder in _EDITION_FOLDERS.values():
        DataStore(book, QUIET.progress).link_into(book.products_dir / folder)


def session_for(
    course: Course, targets: Sequence[str], options: RunOptions, observer: Observer, is_dry: bool = False
) -> Session:
    lessons = select_lessons(course.book, targets)
    # An event's lessons run as the book's own, and so share its cache.
    course = course.whole
    book = course.book
    chosen = {lesson.id for lesson in lessons}
    if options.changed:
        chosen &= changed_lessons(course, options.changed)
    lessons = [lesson for lesson in book.lessons if lesson.id in chosen]
    options = _with_engine(book, options)
    images, base = images_for(course, lessons, options, observer, is_dry)
    reviewer = Reviewer(course, options, base, observer)
    store = DataStore(book, observer.progress)
    setting = replace(setting_for(course, options, images, store), review=reviewer.review, finish=reviewer.finish)
    units = units_of(course, lessons, store, with_starters=options.edition == "attendee")
    return Session(list(units), setting, options, observer.progress, is_dry)


def setting_for(course: Course, options: RunOptions, images: Mapping[str, Image], store: DataStore) -> Setting:
    book = course.book
    return Setting(
        output=book.build_dir,
        gate=course.gate,
        template=book.template,
        runner=select_runner(book, options.runner),
        runner_secrets=book.secret_env.get(("runners", options.runner), {}),
        kernels=images,
        data=store,
    )


def units_of(course: Course, lessons: Iterable[Lesson], store: DataStore, with_starters: bool) -> Iterator[Unit]:
    data = store.folders()
    solved = UnitMaker(course.book, course.editions["solutions"], "solutions")
    unsolved = UnitMaker(course.book, course.editions["attendee"], "attendee") if with_starters else None
    for lesson in lessons:
        has_exercises = any({"check", "exercise"} & set(cell.tags) for cell in lesson.cells["attendee"])
        starter = unsolved.unit(lesson, data) if unsolved and has_exercises else None
        yield solved.unit(lesson, data, starter)


def _with_engine(book: Book, options: RunOptions) -> RunOptions:
    """`--base` alone means the engine of the nightly job."""
    if options.container or not options.base:
        return options
    if book.config.ci.engine == "none":
        raise UsageError("which engine is to build on that base? name it with --container")
    return replace(options, container=book.config.ci.engine)


def images_for(
    course: Course, lessons: Iterable[Lesson], options: RunOptions, observer: Observer, is_dry: bool
) -> tuple[dict[str, Image], str]:
    """Return the image of each environment, and the base that stands in for the book's own, if one does."""
    if not options.container:
        return {}, ""
    images = {}
    base = ""
    for name in dict.fromkeys(course.book.lab_of(lesson).environment for lesson in lessons):
        builder = ImageBuilder(course.book, name, options.container, options.base)
        # A base's tag may have moved on since the last trial.
        rebuild = bool(options.base) and options.force
        images[name] = image_for(course, name, builder, observer, is_dry, rebuild)
        base = base or builder.last_options().base
    return images, base


def image_for(
    course: Course, name: str, builder: ImageBuilder, observer: Observer, is_dry: bool = False, rebuild: bool = False
) -> Image:
    """Find an environment's image, and build it first if it is absent or out of date."""
    needs = needs_of(course.whole.book.lessons)
    image = None if rebuild else builder.find(needs)
    if image or is_dry:
        return image or builder.unbuilt(needs)
    with locked(course.book.root, observer):
        build_image(course.whole, name, builder, builder.last_options(), observer)
    image = builder.find(needs)
    if not image:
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
    book = course.whole.book
    solved = course.whole.editions["solutions"]
    files = executed_files(book, solved, current_executions(book, solved))
    _sync(book, "executed", course.clear(files, "staff", observer), observer)


def record(course: Course, targets: Sequence[str], observer: Observer, report: Report | None = None) -> Course:
    """Record these lessons' latest runs, but none that failed in `report`. Return the course as it then is."""
    failed = {result.id for result in report.lessons if not result.ran} if report else ()
    lessons = [lesson for lesson in select_lessons(course.book, targets) if lesson.id not in failed]
    if not write_recordings(course.whole, lessons, observer):
        return course
    event = course.book.agenda.name if course.book.agenda else None
    course = read(course.book.root, QUIET, event=event, variant=course.book.variant)
    write_editions(course, targets, observer)
    _write_executed(course, observer)
    return course


def _context(course: Course, name: str) -> Files:
    labs = [lab.id for lab in course.book.labs if lab.environment == name] or [lab.id for lab in course.book.labs]
    return context_files(course.book, name, course.part(labs, "attendee").files)


def container_files(course: Course, names: Iterable[str]) -> Files:
    return {f"{name}/{path}": content for name in sorted(names) for path, content in _context(course, name).items()}


def write_containers(course: Course, observer: Observer) -> None:
    files = container_files(course, course.book.environments)
    _sync(course.book, "containers", course.clear(files, "attendees", observer), observer)


def build_image(course: Course, name: str, images: ImageBuilder, options: BuildOptions, observer: Observer) -> None:
    with showing_progress(f"image {name}", observer) as on_progress:
        context = course.clear(_context(course, name), "attendees", observer)
        built = images.build(context, course.gate.secrets, options, on_progress, observer.note)
    observer.note(f"Built {built}, which passes its smoke test")


def write_workflow(root: Path, files: Cleared, observer: Observer) -> None:
    present = {name: (root / name).read_bytes() for name in files if (root / name).exists()}
    edited = [name for name, data in present.items() if not is_unedited(data)]
    if edited:
        problem = "it is kept, and so lacks the present settings: it was edited, or an earlier release wrote it"
        raise CheckError(*(Diagnostic(name, 0, problem, "move it away, and run this again") for name in edited))
    write(root, files)
    for name, data in files.items():
        observer.note(f"{name}: {'up to date' if present.get(name) == data else 'written'}")


def write_site(course: Course, observer: Observer) -> None:
    _sync(course.book, "site", site_files(course, observer), observer)


def site_files(course: Course, observer: Observer) -> Cleared:
    from bootcamp_build.steps import showing

    return showing.site_files(course, container_files(course, course.book.environments), observer)


def write_slides(course: Course, with_pdf: bool, observer: Observer) -> None:
    from bootcamp_build.steps import showing

    _sync(course.book, "slides", showing.slide_files(course, with_pdf, observer), observer)


def _sync(book: Book, folder: str, files: Cleared, observer: Observer) -> None:
    observer.wrote(sync(book.products_dir / folder, files, ledger(book.products_dir, folder)))


def ledger(build_dir: Path, name: str) -> Path:
    return build_dir / ".state" / f"{name}.json"
