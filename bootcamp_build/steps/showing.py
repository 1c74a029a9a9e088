"""Join lessons to their runs, for the site and the slides."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from bootcamp_build.answers.copies import find_on_slides
from bootcamp_build.book import prose
from bootcamp_build.book.load import load
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.gate.clearance import NAMES_THE_AUTHOR, Cleared, joined
from bootcamp_build.gate.runs import find_leaks, public_execution
from bootcamp_build.gate.texts import map_texts
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.model.book import Book
from bootcamp_build.model.pages import Workspace
from bootcamp_build.render import workspace
from bootcamp_build.site import jupyter_book, outputs
from bootcamp_build.site.pages import site_source
from bootcamp_build.steps.course import Course, enforce
from bootcamp_build.steps.executions import current_executions
from bootcamp_build.steps.observer import QUIET, Observer, showing_progress


@dataclass(frozen=True)
class _ShownRuns:
    """`runs` have passed the gate. `quoting` is the whole book, with prose that quotes the very runs that are shown."""

    runs: Mapping[str, outputs.LessonRuns]
    quoting: Book

    @classmethod
    def of(cls, course: Course, observer: Observer) -> Self:
        book = course.whole.book
        solved = course.whole.editions["solutions"]
        runs = outputs.choose_runs(book, solved, current_executions(book, solved))
        references = outputs.references_for(book, runs)
        chosen = {lesson.id: _public(runs[lesson.id], course) for lesson in course.book.lessons}
        leaks: list[Diagnostic] = []
        for each in chosen.values():
            by_cell = each.shown.runs_by_cell(solved.pages[each.lesson.path].code) if each.shown else {}
            leaks += find_leaks(course.gate, course.editions["attendee"].pages[each.lesson.path].code, by_cell)
        enforce(course.graded(leaks), observer)
        return cls(chosen, load(book.root, references) if references else book)


def _public(runs: outputs.LessonRuns, course: Course) -> outputs.LessonRuns:
    page = course.editions["solutions"].pages[runs.lesson.path]
    here, recorded = (each and public_execution(course.gate, each, page) for each in (runs.here, runs.recorded))
    return replace(runs, here=here, recorded=recorded)


def site_files(course: Course, recipes: Files, observer: Observer) -> Cleared:
    book = course.book
    attendee = course.editions["attendee"]
    shown = _ShownRuns.of(course, observer)
    if shown.quoting is not course.whole.book:
        pages = workspace.render(shown.quoting.like(book), "attendee", course.whole_layout).pages
        attendee = replace(attendee, pages=pages)
    myst = prose.for_sphinx(shown.quoting, attendee.pages).like(book)
    pages = workspace.site_pages(myst, attendee, course.whole_layout)
    # The site packs and encodes these, and Sphinx cuts its documents into tokens. So each is cleared first.
    attendee, withheld = _for_the_world(attendee, course, observer)
    recipes = course.clear(recipes, "world", QUIET)
    source = site_source(book, attendee, pages, course.editions["solutions"], shown.runs, recipes, withheld)
    documents = course.clear(source.documents, "world", observer)
    with showing_progress("site", observer) as on_progress:
        on_progress("building")
        scratch = book.products_dir / ".state" / "site"
        try:
            with jupyter_book.building(book.config, source.contents, documents, scratch):
                served = course.clear(source.served(), "world", observer)
        except jupyter_book.SphinxFailure as failure:
            fix = f"the site cannot be built, and the log is {scratch / 'sphinx.log'}"
            raise SourceError(replace(source.locate(failure.complaint), fix=fix)) from failure
    complaints = [source.locate(each, "not-on-site") for each in jupyter_book.complaints_in(scratch)]
    enforce(course.graded([*source.findings, *complaints]), observer)
    # Sphinx adds only its theme, with which an answer could share a line by chance.
    return joined(served, course.clear(jupyter_book.html_in(scratch), "staff", observer))


def _for_the_world(attendee: Workspace, course: Course, observer: Observer) -> tuple[Workspace, dict[str, str]]:
    """Return the workspace as a site may offer it, and why each file that it has lost is withheld."""
    files = course.clear(attendee.files, "world", observer)
    withheld = dict.fromkeys(attendee.files.keys() - files.keys(), NAMES_THE_AUTHOR)
    pages = {
        path: replace(page, cells=map_texts(page.cells, course.gate.author.mask_source))
        if files[path] != attendee.files[path]
        else page
        for path, page in attendee.pages.items()
    }
    return Workspace(pages, files, attendee.outputs.union(withheld)), withheld


def slide_files(course: Course, with_pdf: bool, observer: Observer) -> Cleared:
    # A site need not wait for their imports.
    from bootcamp_build.slides import decks, pdf

    browser = pdf.find_browser() if with_pdf else ""
    book = course.book
    shown = _ShownRuns.of(course, observer)
    findings = list[Diagnostic]()
    attendee = course.editions["attendee"]
    solved = course.editions["solutions"]
    executions = {each.lesson.path: each.shown for each in shown.runs.values() if each.shown}
    runs = {
        path: outputs.shown_outputs(attendee.pages[path], solved.pages[path], each) for path, each in executions.items()
    }
    made = {
        f"{path.partition('/')[0]}/{name}": data
        for path, each in executions.items()
        for name, data in each.artifacts.items()
    }
    results = {path: each.result for path, each in executions.items()}
    cells = map_texts(prose.for_slides(shown.quoting), course.gate.author.mask_source)
    # A deck embeds its pictures, where the gate would not see into them.
    pictures = {**made, **course.clear(attendee.files, "world", QUIET)}
    stale = [each.lesson.path for each in shown.runs.values() if each.shows_earlier_version]
    files = decks.slide_files(decks.DeckSource(book, cells, runs, results, pictures, stale), with_pdf, findings)
    on_slides = (cell for page in attendee.pages if page in cells for cell in cells[page])
    enforce(course.graded([*findings, *find_on_slides(on_slides, course.gate.answers)]), observer)
    cleared = course.clear(files, "world", observer)
    if not browser:
        return cleared
    with showing_progress("slides", observer) as on_progress:
        on_progress("printing")
        printed = pdf.print_decks(browser, cleared, map(decks.deck_name, book.labs), book.build_dir)
    return joined(cleared, course.clear(printed, "attendees", observer))
