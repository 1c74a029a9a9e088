"""The earlier runs that still hold for a book, and _build/executed."""

from collections.abc import Mapping
from dataclasses import replace

from bootcamp_build.book.model import Book, Workspace
from bootcamp_build.book.notebook import notebook_of
from bootcamp_build.book.results import Execution
from bootcamp_build.run.cache import RunCache
from bootcamp_build.run.jobs import JobFactory
from bootcamp_build.util.files import Files, to_json


def fingerprints(book: Book, solutions: Workspace) -> dict[str, dict[str, str]]:
    """For each lesson, digests of all in the book that could change its result."""
    sources = JobFactory(book, solutions, "solutions")
    return {lesson.id: sources.fingerprint(solutions.pages[lesson.path]) for lesson in book.lessons}


def current_executions(book: Book, solutions: Workspace) -> dict[str, Execution]:
    """Each lesson's latest execution, on whatever machine, unless the lesson's code or files have changed since."""
    store, found = RunCache(book.build_dir), {}
    for id, fingerprint in fingerprints(book, solutions).items():
        latest = store.latest(id)
        if not latest or not fingerprint.items() <= latest.inputs.items():
            continue
        if execution := store.load(latest.key) if latest.key else Execution(latest.result):
            found[id] = replace(execution, result=latest.result)
    return found


def executed_files(book: Book, solutions: Workspace, executions: Mapping[str, Execution]) -> Files:
    """Notebooks with their outputs, beside the files that they link to."""
    files: dict[str, bytes] = {}
    for lesson in book.lessons:
        if (execution := executions.get(lesson.id)) and execution.result.status != "skipped":
            page, shipped = solutions.pages[lesson.path], book.lab_of(lesson).files["solutions"]
            files |= {f"{lesson.lab_id}/{path}": data for path, data in {**shipped, **execution.artifacts}.items()}
            files[lesson.path] = to_json(notebook_of(page.cells, execution.runs_by_cell(page)))
    return files
