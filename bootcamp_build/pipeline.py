"""The build, top to bottom. This is also the Python API: `build(Path("my-book"), labs=["lab1"])`.

Faults are raised as `BootcampError`. A lesson that fails is not a fault of the build: it is in the `Report`.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from bootcamp_build.backends.engines import BuildOptions, Image
from bootcamp_build.book.load import load
from bootcamp_build.book.selection import select_lessons
from bootcamp_build.book.sources import find_root, root_above
from bootcamp_build.check import baseline as baselines
from bootcamp_build.check import links, rules
from bootcamp_build.datasets import DataStore
from bootcamp_build.diagnostics import Diagnostic, UsageError
from bootcamp_build.folder.outline import is_archived
from bootcamp_build.folder.settings import SETTINGS_FILE, read_settings
from bootcamp_build.folder.tree import Tree
from bootcamp_build.folder.units import Folder
from bootcamp_build.formats.globs import matcher
from bootcamp_build.formats.names import slug
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.gate.data_sets import require_clear
from bootcamp_build.gate.writing import write
from bootcamp_build.history.store import History, Point
from bootcamp_build.labkit._system.files import remove_tree
from bootcamp_build.model.book import BUILD_FOLDER
from bootcamp_build.model.schema import BookConfig, FolderConfig, needs_of
from bootcamp_build.packaging.archive import ENDING, write_archive
from bootcamp_build.packaging.images import ImageBuilder
from bootcamp_build.packaging.kernels import describe_kernel
from bootcamp_build.packaging.workflows import folder_workflow_files, workflow_files
from bootcamp_build.run.cache.store import RunCache
from bootcamp_build.run.comparison import Comparison
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.report import Report
from bootcamp_build.run.runners.submissions import cancel_abandoned
from bootcamp_build.run.session import Session, Step
from bootcamp_build.run.setting import Setting
from bootcamp_build.site import jupyter_book
from bootcamp_build.steps import building
from bootcamp_build.steps.course import Course, read
from bootcamp_build.steps.locks import holding, locked
from bootcamp_build.steps.observer import QUIET, Observer

__all__ = [
    "BuildOptions", "Observer", "RunOptions", "build", "check", "ci", "compare", "containers", "data", "dry_run",
    "export", "history", "prune", "record", "render", "run", "site", "slides", "test",
]  # fmt: skip

_DEFAULTS = RunOptions()
_PLAIN_BUILD = BuildOptions()


def build(
    root: Path,
    labs: Sequence[str] = (),
    options: RunOptions = _DEFAULTS,
    *,
    with_run: bool = True,
    with_site: bool = True,
    event: str | None = None,
    variant: str | None = None,
    observer: Observer = QUIET,
) -> Report | None:
    """Render, check, run, and write the container files and the whole site. Return the run's report, if it ran.

    Here and below, `event` is a name under `events` in book.yml. Only its lessons are taken.
    With a `variant`, the other variants are left out.
    """
    with locked(root, observer) as root:
        course = read(root, observer, links_must_work=True, all_rules=True, event=event, variant=variant)
        if with_site:
            jupyter_book.require()
        session = building.session_for(course, labs, options, observer) if with_run else None
        building.write_editions(course, labs, observer)
        report = building.execute(course, session, observer) if session else None
        if report and options.record:
            course = building.record(course, labs, observer, report)
        building.write_containers(course, observer)
        if with_site:
            building.write_site(course, observer)
        return report


def render(
    root: Path,
    labs: Sequence[str] = (),
    *,
    event: str | None = None,
    variant: str | None = None,
    observer: Observer = QUIET,
) -> None:
    """Write the attendee and the solutions edition of these labs, or of all."""
    with locked(root, observer) as root:
        building.write_editions(read(root, observer, event=event, variant=variant), labs, observer)


def check(
    path: Path,
    *,
    levels: Mapping[str, str] | None = None,
    with_urls: bool = False,
    exclude: Sequence[str] = (),
    baseline: Path | None = None,
    write_baseline: bool = False,
) -> list[Diagnostic]:
    """Check a book, or any folder of notebooks, without running it. Return the findings, with paths relative to it.

    For a file, they are relative to its folder. `levels` maps a rule's id to "error", "warning" or "off".
    Findings in `exclude`'s globs, or in the `baseline` file, are left out. `write_baseline` writes that file instead.
    """
    path = path.resolve()
    levels = levels or {}
    folder = path if path.is_dir() else path.parent
    root = root_above(path)
    is_book = bool(root and (path in (root, root / "book.yml") or path.is_relative_to(root / "labs")))
    if root and is_book:
        course = Course.of(load(root))
        tree: Tree = course.tree
        config: BookConfig | FolderConfig = course.book.config
        settings: Mapping[str, str] = config.rules
        gate = course.gate
    else:
        tree = Tree.of_folder(folder)
        config = read_settings(folder / SETTINGS_FILE)
        asked_for = {"doubtful-link": "warning"} if with_urls else {}
        settings = rules.levels_of_folder({**asked_for, **config.rules})
        exclude = [*config.exclude, *exclude]
        gate = Gate.of_folder(folder)
    is_excluded = matcher(exclude)
    baseline = baseline or (tree.root / config.baseline if config.baseline else None)
    if write_baseline and not baseline:
        raise UsageError("which file is to hold the baseline? name it with --baseline FILE")
    unknown = rules.find_unknown(levels)
    if unknown:
        raise UsageError(*(f"{each.problem}; {each.fix}" for each in unknown))
    found = rules.run_checks(tree, "urls" if with_urls else "check")
    graded = rules.grade(found, {**settings, **levels}, tree.root)
    inside = [each for each in graded if (tree.root / each.file).is_relative_to(path)]
    names = {each.file: (tree.root / each.file).relative_to(folder).as_posix() for each in inside}
    kept = [each for each in inside if not is_excluded(names[each.file])]
    if not is_book:
        kept = [each for each in kept if not is_archived(names[each.file])]
        kept = links.with_one_lfs_pointer(kept)
    if baseline and write_baseline:
        write(baseline.parent, gate.clear({baseline.name: baselines.dump(kept)}, "staff"))
    elif baseline:
        kept = baselines.new_findings(kept, baseline)
    return [replace(each, file=names[each.file]) for each in kept]


def test(
    path: Path,
    options: RunOptions = _DEFAULTS,
    *,
    exclude: Sequence[str] = (),
    output: Path = Path(BUILD_FOLDER),
    settings: Path | None = None,
    python: str = "",
    image: str = "",
    is_dry: bool = False,
    observer: Observer = QUIET,
) -> Report | list[Step]:
    """Execute a folder of notebooks that is no book, or one notebook. Only `output` is written to.

    The kernels are those of `python` or `image`, if one is given. If `is_dry`, return what would be done instead.
    """
    path = path.resolve()
    output = output.resolve()
    root = path if path.is_dir() else path.parent
    if (root / "book.yml").is_file() and (root / "labs").is_dir():
        raise UsageError(f"{root} is a book; use `bootcamp run` there")
    if root.is_relative_to(output):
        raise UsageError(f"{output} holds the notebooks themselves; give --output a folder of its own")
    config = read_settings(settings or root / SETTINGS_FILE)
    folder = Folder.read(path, config, exclude, output)
    for warning in folder.warnings:
        observer.warned(warning)
    if not (python or image):
        python, image = (
            str(root / each) if each and (root / each).exists() else each for each in (config.python, config.image)
        )
    kernel = describe_kernel(python, image, options.container, needs_of(folder.units))
    options = replace(options, container=kernel.engine if isinstance(kernel, Image) else None)
    runner, secrets = folder.runner(options.runner)
    setting = Setting(output, folder.gate(), folder.template, runner, secrets, {"default": kernel} if kernel else {})
    with nullcontext() if is_dry else holding(output / ".state" / "lock", "run with this output", observer):
        session = Session(folder.units, setting, options, observer.progress, is_dry)
        if is_dry:
            return session.steps()
        report = session.run(observer.finished)
        observer.reported(report)
        return report


# Or pytest would collect it wherever it is imported.
test.__test__ = False  # type: ignore[attr-defined]


def run(
    root: Path,
    targets: Sequence[str] = (),
    options: RunOptions = _DEFAULTS,
    *,
    event: str | None = None,
    variant: str | None = None,
    observer: Observer = QUIET,
) -> Report:
    """Render, then execute these labs or lessons, or all of them. Return the report."""
    with locked(root, observer) as root:
        course = read(root, observer, event=event, variant=variant)
        session = building.session_for(course, targets, options, observer)
        building.write_editions(course, targets, observer)
        report = building.execute(course, session, observer)
        if options.record:
            building.record(course, targets, observer, report)
        return report


def record(root: Path, targets: Sequence[str] = (), *, observer: Observer = QUIET) -> None:
    """Keep the latest run of these labs or lessons with the sources, as `run --record` does. Nothing is executed."""
    with locked(root, observer) as root:
        building.record(read(root, observer), targets, observer)


def dry_run(
    root: Path,
    targets: Sequence[str] = (),
    options: RunOptions = _DEFAULTS,
    *,
    event: str | None = None,
    variant: str | None = None,
) -> list[Step]:
    """Return what `run` would do, and why. Nothing is written."""
    course = read(find_root(root), QUIET, event=event, variant=variant)
    return building.session_for(course, targets, options, QUIET, is_dry=True).steps()


def history(root: Path, targets: Sequence[str] = (), *, observer: Observer = QUIET) -> list[Point]:
    """Return each kept run of these labs or lessons, or of all: lesson by lesson, and the oldest first."""
    root = find_root(root)
    kept = History(root)
    for fault in kept.faults:
        observer.warned(fault)
    # A lesson that is no longer in the book is still in its history.
    ids = sorted({entry.id for run in kept.runs for entry in run.lessons})
    if targets:
        ids = list(targets) if set(targets) <= set(ids) else [each.id for each in select_lessons(load(root), targets)]
    return [point for id in ids for point in kept.points(id)]


def compare(first: Path, second: Path) -> Comparison:
    """Compare two report.json files: what the second run's machine or image breaks, slows or fixes."""
    return Comparison.of_files(first, second)


def containers(
    root: Path,
    *,
    engine: str | None = None,
    options: BuildOptions = _PLAIN_BUILD,
    event: str | None = None,
    variant: str | None = None,
    observer: Observer = QUIET,
) -> None:
    """Write each environment's build context. With an `engine`, also build and smoke-test its image."""
    with locked(root, observer) as root:
        course = read(root, observer, event=event, variant=variant)
        building.write_containers(course, observer)
        if engine:
            used = {lab.environment for lab in course.book.labs}
            for name in (name for name in course.book.environments if name in used or not event):
                building.build_image(course, name, ImageBuilder(course.book, name, engine), options, observer)


def data(root: Path, *, observer: Observer = QUIET) -> None:
    """Fetch every data set, for machines that have no network."""
    with locked(root, observer) as root:
        book = load(root)
        store = DataStore(book, observer.progress)
        store.fetch(book.config.data)
        building.link_data(book)
        lines = [f"data/{name} is verified, in {store.folder_of(name)}" for name in book.config.data]
        observer.note("\n".join(lines) or "The book has no data sets")


def export(
    root: Path,
    labs: Sequence[str],
    *,
    to: Path | None = None,
    solutions: bool = False,
    event: str | None = None,
    variant: str | None = None,
    observer: Observer = QUIET,
) -> Path:
    """Pack these labs or lessons into an archive, and return its path. With `solutions`, write a second one too."""
    if to and not to.name.endswith(ENDING):
        raise UsageError(f"an export is a {ENDING} archive; end the name {to.name} with that")
    with locked(root, observer) as root:
        source = read(root, observer, links_must_work=True, event=event, variant=variant)
        chosen = [lesson.id for lesson in select_lessons(source.book, labs)]
        book = source.book.with_lessons(chosen, source.book.agenda)
        course = Course.of(book, source.whole)
        store = DataStore(book, observer.progress)
        store.fetch(book.data_names)
        for name in book.data_names:
            require_clear(course.gate, name, store.folder_of(name))
        # A whole lab goes by its own name, and a part of one by its lessons'.
        sizes = {lab.id: len(lab.lessons) for lab in source.book.labs}
        parts = [[lab] if len(lab.lessons) == sizes[lab.id] else lab.lessons for lab in book.labs if labs]
        name = slug(
            " ".join([book.config.title, event or "", variant or "", *(each.id for part in parts for each in part)])
        )
        path = to or book.products_dir / "export" / f"{name}{ENDING}"
        recipes = building.container_files(course, {lab.environment for lab in book.labs})
        given = {**course.editions["attendee"].files, **{f"containers/{name}": data for name, data in recipes.items()}}
        archives = {path: course.clear(given, "attendees", observer)}
        if solutions:
            solved = path.with_name(f"{path.name.removesuffix(ENDING)}-solutions{ENDING}")
            archives[solved] = course.clear(course.editions["solutions"].files, "staff", observer)
        for each, files in archives.items():
            write_archive(each, files, book, {name: store.folder_of(name) for name in book.data_names})
            observer.note(f"Wrote {each} ({each.stat().st_size / 1e6:.1f} MB)")
        return path


def site(root: Path, *, event: str | None = None, variant: str | None = None, observer: Observer = QUIET) -> None:
    """Write the site from the results that still hold. Nothing is executed."""
    with locked(root, observer) as root:
        building.write_site(read(root, observer, links_must_work=True, event=event, variant=variant), observer)


def slides(
    root: Path,
    *,
    event: str | None = None,
    variant: str | None = None,
    with_pdf: bool = False,
    observer: Observer = QUIET,
) -> Path:
    """Write a deck for each lab, from the results that still hold. Return the page that lists them."""
    with locked(root, observer) as root:
        course = read(root, observer, links_must_work=True, event=event, variant=variant)
        building.write_slides(course, with_pdf, observer)
        return course.book.products_dir / "slides" / "index.html"


def ci(root: Path, *, gitlab: bool = False, observer: Observer = QUIET) -> None:
    """Write the GitHub Actions workflow, or GitLab's, that checks each change and runs the notebooks every night."""
    root = root.resolve()
    if not root_above(root):
        config = read_settings(root / SETTINGS_FILE)
        folder = Folder.read(root, config, (), root / BUILD_FOLDER)
        building.write_workflow(root, folder.gate().clear(folder_workflow_files(folder, gitlab), "staff"), observer)
        return
    with locked(root, observer) as root:
        book = load(root)
        building.write_workflow(root, Gate(book).clear(workflow_files(book, gitlab), "staff"), observer)
        if not book.config.ci.package:
            observer.note("To install bootcamp, the job needs ci.package in book.yml, or the variable BOOTCAMP_PACKAGE")


def prune(root: Path, *, everything: bool = False, observer: Observer = QUIET) -> None:
    """Remove kept working folders, and cached results but each lesson's latest (or those too)."""
    with locked(root, observer) as root:
        keep = set[str]()
        if not everything:
            book = load(root)
            keep = {lesson.id for lesson in book.lessons}
            DataStore(book, observer.progress).prune()
        count, size = RunCache(root / BUILD_FOLDER).prune(keep)
        cancel_abandoned(root / BUILD_FOLDER)
        remove_tree(root / BUILD_FOLDER / "work")
        observer.note(f"Removed {count} cached results ({size / 1e6:.1f} MB), and any kept working folders")
