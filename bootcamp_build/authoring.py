"""The authors' commands: `new`, `import`, `edit` and `preview`. Like `pipeline`, this is also their Python API."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from bootcamp_build.answers import DOUBT, LEAK
from bootcamp_build.book.load import load
from bootcamp_build.book.selection import select_lessons
from bootcamp_build.book.sources import find_root
from bootcamp_build.check import baseline
from bootcamp_build.diagnostics import BootcampError, MachineError, UsageError, choices, did_you_mean
from bootcamp_build.editor.server import serve
from bootcamp_build.folder.tree import Tree
from bootcamp_build.gate.runs import reported
from bootcamp_build.importer.convert import BASELINE, REPORT, convert
from bootcamp_build.labkit._system.files import Executable, Files, write_atomically
from bootcamp_build.model.book import BUILD_FOLDER, one_of_each
from bootcamp_build.model.staleness import changes_since_recording
from bootcamp_build.run.options import RunOptions
from bootcamp_build.scaffold import skeleton
from bootcamp_build.site import jupyter_book
from bootcamp_build.steps import building, editing
from bootcamp_build.steps.course import Course
from bootcamp_build.steps.executions import current_executions, fingerprints
from bootcamp_build.steps.locks import locked
from bootcamp_build.steps.observer import QUIET, Observer

__all__ = ["edit", "import_notebooks", "new_book", "new_lab", "new_lesson", "preview"]


def new_book(folder: Path, *, course: str | None = None, observer: Observer = QUIET) -> None:
    """Create a small book that builds at once, or a copy of a `course` that comes with bootcamp."""
    if course not in (None, *skeleton.COURSES):
        raise UsageError(f"there is no course '{course}'; there is {choices(skeleton.COURSES)}")
    files = skeleton.course_files() if course else skeleton.book_files(folder.resolve().name)
    has_own_list = (folder / ".gitignore").exists()
    _add(folder, {path: data for path, data in files.items() if path != ".gitignore" or not has_own_list})
    observer.note(f"Made a book in {folder}. Next, go there and run `bootcamp build`")


def new_lab(root: Path, id: str, *, observer: Observer = QUIET) -> None:
    """Add a lab with one lesson."""
    book = load(find_root(root))
    files = skeleton.lab_files(book.templates, id)
    if (book.root / "labs" / id).exists():
        raise UsageError(f"labs/{id} exists already; add to it with `bootcamp new lesson {id}/NAME`")
    _add(book.root, files)
    observer.note(f"Made labs/{id}" + (f". Add {id} to 'labs' in book.yml" if book.config.labs is not None else ""))


def new_lesson(root: Path, id: str, *, observer: Observer = QUIET) -> None:
    """Add a lesson. `id` is LAB/NAME, or just the name in a book of one lab."""
    book = load(find_root(root))
    known = [each.id for each in book.labs]
    lab, _, name = id.removeprefix("labs/").removesuffix(".md").rpartition("/")
    lab = lab or (known[0] if len(known) == 1 else "")
    if lab not in known:
        fix = did_you_mean(lab, known, f"write LAB/{name}, where the labs are {choices(known)}")
        raise UsageError(f"the book has no lab '{lab}'; {fix}" if lab else f"which lab? {fix}")
    if (book.root / "labs" / lab / f"{name}.ipynb").exists():
        raise UsageError(f"labs/{lab}/{name}.ipynb exists already; choose another name")
    files = skeleton.lesson_files(book.templates, lab, name)
    _add(book.root, files)
    is_listed = f"{lab}/{name}" in {lesson.id for lesson in load(book.root).lessons}
    next_step = "" if is_listed else f". Add {name} to 'lessons' in labs/{lab}/lab.yml"
    observer.note(f"Made {' and '.join(files)}{next_step}")


def import_notebooks(source: Path, folder: Path, *, observer: Observer = QUIET) -> list[str]:
    """Make a book in `folder`, which must be new or empty. Return what a person should look at."""
    if folder.resolve().is_relative_to(source.resolve()):
        raise UsageError(f"{folder} is inside {source}, which is to stay untouched; name a folder outside it")
    if folder.exists() and (not folder.is_dir() or any(path.name != ".git" for path in folder.iterdir())):
        raise UsageError(f"{folder} is not empty; name a new folder")
    imported = convert(Tree.of_folder(source.resolve()))
    with _atomic_folder(folder) as draft:
        _add(draft, {**imported.files, **imported.lab_files(), BASELINE: baseline.dump(())}, imported.copies)
        for path, first in imported.links.items():
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).symlink_to(os.path.relpath(draft / first, (draft / path).parent))
        imported.withhold_answer_files(load(draft))
        for path, data in imported.lab_files().items():
            write_atomically(draft / path, data)
        findings = Course.of(load(draft)).findings("check")
        known = list(filter(baseline.can_hold, findings))
        write_atomically(draft / BASELINE, baseline.dump(known))
        counts = ", ".join(f"{count} {rule}" for rule, count in Counter(each.rule for each in known).most_common())
        review = [f"Faults that came with the source are in {BASELINE}, and stop nothing: {counts}"] if known else []
        leaks = [each for each in findings if not baseline.can_hold(each) and each.severity == "error"]
        review += [f"The build stops until you decide on this: {each}" for each in leaks] + imported.review
        write_atomically(draft / REPORT, imported.report(review))
    observer.note(
        f"Made a book in {folder} (labs: {imported.labs}, lessons: {imported.lessons}). Please look at these:"
    )
    observer.note("\n".join(f"- {line}" for line in review))
    observer.note(f"Every list is whole in {folder / REPORT}")
    return review


def edit(root: Path, lesson: str, *, port: int | None = None, observer: Observer = QUIET) -> None:
    """Serve a JupyterLab that shows the lesson's source as a notebook, with its set-up done, until interrupted."""
    book = load(find_root(root))
    chosen = one_of_each(select_lessons(book, [lesson]))
    if len(chosen) != 1:
        raise UsageError(f"{lesson} is a lab; name one of its lessons: {choices(each.id for each in chosen)}")
    if not find_spec("jupyterlab"):
        raise MachineError("JupyterLab is not installed; run `pip install jupyterlab`")
    serve(book, chosen[0], port, editing.prepare, observer.note)


def preview(root: Path, *, port: int | None = None, with_run: bool = True, observer: Observer = QUIET) -> None:
    """Serve the site until interrupted. A lesson is executed if it has no outputs, or an edit makes them stale."""
    from bootcamp_build.site.preview import PreviewServer, saves

    root = find_root(root)
    known = None
    with PreviewServer(port) as server:
        observer.note(f"Serving {server.url} (Ctrl-C stops it)")
        # A first build that was skipped would leave the first edit to wait while Sphinx loads.
        with locked(root, observer):
            jupyter_book.forget_page(root / BUILD_FOLDER / ".state" / "site", "index.ipynb")

        def show(course: Course) -> None:
            executions = current_executions(course.book, course.editions["solutions"])
            results = (reported(course.gate, each.result) for each in executions.values())
            errors = [each for each in course.findings() if each.severity == "error"]
            is_safe = not any(each.rule in (LEAK, DOUBT) for each in errors)
            faults = list(map(str, errors))
            faults += [f"{result.source}:{result.line}: {result.reason}" for result in results if result.source]
            server.show(building.site_files(course, observer) if is_safe else None, faults)
            observer.note("\n".join(faults) or "The preview is up to date")

        try:
            for _ in saves(root):
                try:
                    with locked(root, observer):
                        course = Course.of(load(root))
                        before = known
                        known = fingerprints(course.book, course.editions["solutions"], course.book.data_names)
                        stale = [id for id in known if before.get(id) != known[id]] if before else _unrun(course)
                        show(course)
                        # Only now, so that the page does not wait for these rules.
                        for finding in (each for each in course.findings("build") if each.severity == "warning"):
                            observer.warned(finding)
                        if stale and with_run:
                            building.execute(
                                course, building.session_for(course, stale, RunOptions(), observer), observer
                            )
                            show(course)
                except BootcampError as error:
                    server.show(None, list(map(str, error.diagnostics)))
                    observer.note(str(error))
        finally:
            server.shutdown()


def _unrun(course: Course) -> list[str]:
    book = course.book
    done = current_executions(book, course.editions["solutions"])
    unrecorded = (lesson for lesson in book.lessons if not lesson.recording or changes_since_recording(book, lesson))
    return [lesson.id for lesson in unrecorded if lesson.id not in done]


def _add(folder: Path, files: Files, copies: Mapping[str, Path] | None = None) -> None:
    taken = [path for path in files if (folder / path).exists() or (folder / path).is_symlink()]
    if taken:
        raise UsageError(f"{folder / taken[0]} exists already, so nothing was written; choose another name")
    for path, data in files.items():
        write_atomically(folder / path, data)
    for path, source in (copies or {}).items():
        write_atomically(folder / path, (Executable if os.access(source, os.X_OK) else bytes)(source.read_bytes()))


@contextmanager
def _atomic_folder(folder: Path) -> Iterator[Path]:
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.absolute().parent, prefix=".bootcamp-") as draft:
        yield Path(draft)
        folder.mkdir(exist_ok=True)
        for path in Path(draft).iterdir():
            shutil.move(path, folder)
