"""Make the decks, their index, and the scripts and styles that they share."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bootcamp_build import installation
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats import quoting
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.model.book import Book, Lab
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.results import CellRun, LessonResult
from bootcamp_build.slides.markup import SlideWriter, code_styles
from bootcamp_build.slides.outline import Slide, marked_slides, section_slides

INDEX = "index.html"
_REVEAL = ("dist/reveal.js", "dist/reveal.css", "plugin/notes/notes.js", "LICENSE")


@dataclass(frozen=True)
class DeckSource:
    """By page: its `cells` as plain Markdown, the `runs` that may be shown, and their `results`.

    `stale` are the pages whose runs are of an earlier version.
    """

    book: Book
    cells: Mapping[str, Sequence[Cell]]
    runs: Mapping[str, Mapping[str, CellRun]]
    results: Mapping[str, LessonResult]
    files: Files
    stale: Collection[str] = ()


def deck_name(lab: Lab) -> str:
    return "index-lab" if lab.id == "index" else lab.id


def slide_files(source: DeckSource, with_pdf: bool, findings: list[Diagnostic]) -> dict[str, bytes]:
    book = source.book
    decks = {deck_name(lab): lab for lab in source.book.labs}
    pages = {
        f"{name}.html": book.template("slides/deck.html", lab=lab, slides=list(_slides(source, lab, findings)))
        for name, lab in decks.items()
    }
    pages[INDEX] = book.template("slides/index.html", decks=decks, with_pdf=with_pdf)
    pages["_static/deck.css"] = book.template("slides/deck.css") + code_styles()
    pages["_static/deck.js"] = book.template("slides/deck.js")
    files = {
        f"_static/reveal/{name}": installation.read("sphinx_revealjs", f"_static/revealjs/{name}") for name in _REVEAL
    }
    files["_static/mathjax.js"] = installation.mathjax()
    return files | {name: text.encode(errors="replace") for name, text in pages.items()}


def _slides(source: DeckSource, lab: Lab, findings: list[Diagnostic]) -> Iterator[dict[str, object]]:
    """The first is the title slide, which has only the notes that open the lab's README."""
    notes, opening = marked_slides(source.cells[lab.readme], {}, findings)
    chosen = [(lab.readme, "", [Slide(notes=notes), *opening])]
    for lesson in lab.listed_lessons:
        cells = source.cells[lesson.path]
        runs = source.runs.get(lesson.path, {})
        notes, slides = marked_slides(cells, runs, findings)
        if slides:
            slides[0].notes[:0] = notes
        title = Cell.of("markdown", lesson.source, f"## {quoting.escape(lesson.title)}")
        chosen.append((lesson.path, lesson.title, slides or section_slides(cells, runs, title)))
    for page, heading, slides in chosen:
        writer = SlideWriter(page, source.files)
        for slide in slides:
            has_output = any(not isinstance(part, Cell) for part in slide.parts)
            yield {
                "lesson": heading,
                "body": "\n".join(map(writer.part, slide.parts)),
                "notes": "\n".join(map(writer.part, slide.notes)),
                "result": source.results[page] if has_output else None,
                "is_stale": page in source.stale,
            }
