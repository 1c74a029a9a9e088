"""The authors' commands: `new`, `move`, `import`, `edit` and `preview`. This is also their Python API."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from bootcamp_build.book.load import load
from bootcamp_build.book.selection import select_lessons
from bootcamp_build.book.sources import find_root
from bootcamp_build.check import baseline
from bootcamp_build.diagnostics import BootcampError, MachineError, UsageError, choices, did_you_mean
from bootcamp_build.editor.server import serve
from bootcamp_build.folder.tree import Tree
from bootcamp_build.importer.convert import BASELINE, REPORT, convert
from bootcamp_build.labkit._system.files import Executable, Files, write_atomically
from bootcamp_build.model.book import one_of_each
from bootcamp_build.scaffold import moves, skeleton
from bootcamp_build.steps import editing, moving
from bootcamp_build.steps.course import Course
from bootcamp_build.steps.locks import locked
from bootcamp_build.steps.observer import QUIET, Observer

__all__ = ["edit", "import_notebooks", "move", "new_book", "new_lab", "new_lesson", "preview"]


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


def move(root: Path, old: str, new: str, *, observer: Observer = QUIET) -> None:
    """Move or rename a lesson or a lab, and update what names it. If that would break the book, nothing changes."""
    with locked(root, observer) as root:
        book = load(root)
        planned = moves.plan(book, old, new)
        try:
            warnings = moving.carry_out(book, planned)
        except BootcampError:
            observer.note("Nothing was moved, since the book would have had these faults:")
            raise
    for before, after in planned.renames.items():
        observer.note(f"Moved {before} to {after}")
    for link, target in planned.links.items():
        observer.note(f"Linked {link} to {target}")
    for path in planned.texts:
        observer.note(f"Updated {path}")
    for warning in warnings:
        observer.warned(warning)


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
    from bootcamp_build.steps import previewing

    previewing.serve(find_root(root), port, with_run, observer)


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
