"""Convert a whole book's MyST: to plain Markdown for its notebooks and slides, or to what Sphinx reads for its site."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bootcamp_build.book.myst.convert import Converted, convert
from bootcamp_build.book.myst.presenter import for_attendees, staged
from bootcamp_build.book.myst.scope import Document
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.model.book import Book, Lab, Lesson
from bootcamp_build.model.cells import Cell, Edition

_Pages = Mapping[str, tuple[Cell, ...]]


def as_markdown(book: Book, findings: list[Diagnostic]) -> Book:
    """Convert both editions of a book that has just been read. The attendee's MyST is kept, for the site and slides."""
    myst = _pages(book, "attendee")
    attendee = _convert(book, {path: for_attendees(cells) for path, cells in myst.items()})
    solved = _convert(book, _pages(book, "solutions"))
    findings += [*attendee.findings, *solved.findings]

    def editions(path: str) -> dict[Edition, tuple[Cell, ...]]:
        return {"attendee": attendee.cells[path], "solutions": solved.cells[path]}

    def lesson(each: Lesson) -> Lesson:
        return replace(each, cells=editions(each.path), myst=myst[each.path])

    def lab(each: Lab) -> Lab:
        lessons = tuple(map(lesson, each.lessons))
        return replace(each, intro=editions(each.readme), intro_myst=myst[each.readme], lessons=lessons)

    return replace(book, labs=tuple(map(lab, book.labs)), bib_files=book.bib_files if solved.has_citations else {})


def for_slides(book: Book) -> _Pages:
    """Return each page's cells in plain Markdown, with each slide and each note as a cell of its own."""
    return _convert(book, {path: staged(cells) for lab in book.labs for path, cells in _myst_of(lab).items()}).cells


def for_sphinx(book: Book, shown: Collection[str]) -> Book:
    """Return the book with its attendee's edition in MyST. The site will have the pages that are `shown`."""
    myst = {path: for_attendees(cells) for lab in book.labs for path, cells in _myst_of(lab).items()}
    pages = _convert(book, myst, is_for_sphinx=True, left_out=myst.keys() - shown).cells

    def lab(each: Lab) -> Lab:
        lessons = tuple(replace(one, cells={**one.cells, "attendee": pages[one.path]}) for one in each.lessons)
        return replace(each, intro={**each.intro, "attendee": pages[each.readme]}, lessons=lessons)

    return replace(book, labs=tuple(map(lab, book.labs)))


def _myst_of(lab: Lab) -> _Pages:
    return {lab.readme: lab.intro_myst, **{lesson.path: lesson.myst for lesson in lab.lessons}}


def _pages(book: Book, edition: Edition) -> _Pages:
    pages: dict[str, tuple[Cell, ...]] = {}
    for lab in book.labs:
        pages |= {lab.readme: lab.intro[edition], **{lesson.path: lesson.cells[edition] for lesson in lab.lessons}}
    return pages


def _convert(book: Book, pages: _Pages, is_for_sphinx: bool = False, left_out: Collection[str] = ()) -> Converted:
    titles = {lab.readme: lab.title for lab in book.labs} | {lesson.path: lesson.title for lesson in book.lessons}
    variants = {lesson.path: lesson.variant_name for lesson in book.lessons}
    documents = [
        Document(path, path.partition("/")[0], titles[path], cells, variants.get(path, ""))
        for path, cells in pages.items()
    ]
    files = {f"{lab.id}/{name}" for lab in book.labs for name in lab.files["solutions"]}
    files |= {f"{lesson.lab_id}/{name}" for lesson in book.lessons for name in lesson.outputs}
    return convert(documents, files, book.bib_files, is_for_sphinx, left_out, book.say)
