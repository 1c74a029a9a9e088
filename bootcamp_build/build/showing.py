"""Join lessons to their runs, for the site and the slides."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from bootcamp_build.book import prose
from bootcamp_build.book.load import load
from bootcamp_build.build.course import Course, enforce
from bootcamp_build.build.observer import Observer, showing_progress
from bootcamp_build.check import leaks
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.labkit.files import Files
from bootcamp_build.model.book import Book
from bootcamp_build.model.results import CellRun
from bootcamp_build.render import workspace
from bootcamp_build.run.cache import current_executions
from bootcamp_build.site import jupyter_book, outputs
from bootcamp_build.site.pages import site_source
from bootcamp_build.slides import decks, pdf


@dataclass(frozen=True)
class _ShownRuns:
    """`quoting` is the whole book, with prose that quotes the very runs whose outputs stand beside it."""

    runs: Mapping[str, outputs.LessonRuns]
    quoting: Book

    @classmethod
    def of(cls, course: Course) -> Self:
        book, solved = course.whole.book, course.whole.editions["solutions"]
        runs = outputs.choose_runs(book, solved, current_executions(book, solved))
        references = outputs.references_for(book, runs)
        chosen = {lesson.id: runs[lesson.id] for lesson in course.book.lessons}
        return cls(chosen, load(book.root, references) if references else book)


def site_files(course: Course, recipes: Files, observer: Observer) -> Files:
    book, attendee, shown = course.book, course.editions["attendee"], _ShownRuns.of(course)
    if shown.quoting is not course.whole.book:
        pages = workspace.render(shown.quoting.like(book), "attendee", course.whole_layout).pages
        attendee = replace(attendee, pages=pages)
    myst = prose.for_sphinx(shown.quoting, attendee.pages).like(book)
    pages = workspace.site_pages(myst, attendee, course.whole_layout)
    source = site_source(book, attendee, pages, course.editions["solutions"], shown.runs, recipes)
    _refuse_leaks(course, source.runs, source.artifacts, observer)
    with showing_progress("site", observer) as on_progress:
        on_progress("building")
        scratch = book.products_dir / ".state" / "site"
        try:
            html, complaints = jupyter_book.html_of(book.title, source.contents, source.documents, scratch)
        except jupyter_book.SphinxFailure as failure:
            fix = f"the site cannot be built, and the log is {scratch / 'sphinx.log'}"
            raise SourceError(replace(source.locate(failure.complaint), fix=fix)) from failure
    enforce(course.graded([*source.findings, *(source.locate(each, "not-on-site") for each in complaints)]), observer)
    return {**source.served, **html}


def slide_files(course: Course, with_pdf: bool, observer: Observer) -> Files:
    browser = pdf.find_browser() if with_pdf else ""
    book, shown, findings = course.book, _ShownRuns.of(course), list[Diagnostic]()
    attendee, solved = course.editions["attendee"], course.editions["solutions"]
    executions = {each.lesson.path: each.shown for each in shown.runs.values() if each.shown}
    runs = {
        path: outputs.shown_outputs(attendee.pages[path], solved.pages[path], each) for path, each in executions.items()
    }
    made = {
        f"{path.partition('/')[0]}/{name}": data
        for path, each in executions.items()
        for name, data in each.artifacts.items()
    }
    _refuse_leaks(course, runs, {}, observer)
    results = {path: each.result for path, each in executions.items()}
    source = decks.DeckSource(book, prose.for_slides(shown.quoting), runs, results, {**made, **attendee.files})
    files = decks.slide_files(source, with_pdf, findings)
    enforce(course.graded(findings), observer)
    if browser:
        with showing_progress("slides", observer) as on_progress:
            on_progress("printing")
            files |= pdf.print_decks(browser, files, map(decks.deck_name, book.labs), book.build_dir)
    return files


def _refuse_leaks(
    course: Course, runs: Mapping[str, Mapping[str, CellRun]], artifacts: Files, observer: Observer
) -> None:
    enforce(course.graded(leaks.in_results(course.book, course.editions["attendee"], runs, artifacts)), observer)
