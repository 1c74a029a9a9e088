"""Find the runs in the cache that still hold for a book, and join them to its notebooks."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bootcamp_build.book.units import UnitMaker
from bootcamp_build.datasets import DataStore
from bootcamp_build.labkit._system.files import Files, to_json
from bootcamp_build.model.book import Book
from bootcamp_build.model.notebook import notebook_of
from bootcamp_build.model.pages import Workspace
from bootcamp_build.model.results import Execution
from bootcamp_build.run.cache.store import RunCache
from bootcamp_build.steps.observer import QUIET


def fingerprints(book: Book, solutions: Workspace, data: Collection[str]) -> dict[str, dict[str, str]]:
    """Digest, for each lesson, all in the book that could change its result. `data` are the data sets that runs get."""
    maker = UnitMaker(book, solutions, "solutions")
    return {lesson.id: maker.digests(lesson, data) for lesson in book.lessons}


def current_executions(book: Book, solutions: Workspace) -> dict[str, Execution]:
    """Load each lesson's latest execution, on whatever machine, unless its code or files have changed since."""
    cache = RunCache(book.build_dir)
    data = DataStore(book, QUIET.progress).folders()
    found = {}
    for id, fingerprint in fingerprints(book, solutions, data).items():
        latest = cache.latest(id)
        if not latest or not fingerprint.items() <= latest.inputs.items():
            continue
        execution = cache.load(latest.key) if latest.key else Execution(latest.result)
        if execution:
            found[id] = replace(execution, result=latest.result)
    return found


def executed_files(book: Book, solutions: Workspace, executions: Mapping[str, Execution]) -> Files:
    """Return the notebooks with their outputs, beside the files that they link to."""
    files: dict[str, bytes] = {}
    for lesson in book.lessons:
        execution = executions.get(lesson.id)
        if execution and execution.result.status != "skipped":
            page = solutions.pages[lesson.path]
            shipped = book.lab_of(lesson).files["solutions"]
            files |= {f"{lesson.lab_id}/{path}": data for path, data in {**shipped, **execution.artifacts}.items()}
            files[lesson.path] = to_json(notebook_of(page.cells, execution.runs_by_cell(page.code)))
    return files
