"""Choose what goes on each slide."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bootcamp_build.answers.notes import slide_type
from bootcamp_build.book.myst.blocks import Source
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats import markdown
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.results import CellRun

_STARTS = ("slide", "subslide")


@dataclass
class Slide:
    """`parts` are cells, and the runs of cells whose outputs are shown."""

    parts: list[Cell | CellRun] = field(default_factory=list)
    notes: list[Cell] = field(default_factory=list)


def marked_slides(
    cells: Sequence[Cell], runs: Mapping[str, CellRun], findings: list[Diagnostic]
) -> tuple[list[Cell], list[Slide]]:
    """Return the notes that come before any slide, and the slides that the author has marked."""
    slides = [Slide()]
    is_open = False
    latest = None
    for cell in cells:
        kind = slide_type(cell)
        settings = cell.metadata["slideshow"] if slide_type(cell) else {}
        run = runs.get(cell.id) if cell.kind == "code" else None
        latest = run if cell.kind == "code" else latest
        if kind in _STARTS:
            slides.append(Slide())
            # As in Jupyter, a cell's slide goes on until the next. A directive holds the whole of its own.
            is_open = not settings.get("is_directive")
        if kind == "notes":
            slides[-1].notes.append(cell)
        elif kind in (*_STARTS, "fragment") or (is_open and kind != "skip"):
            slides[-1].parts += [cell, run] if run else [cell]
        if settings.get("with_output") and latest and latest["outputs"]:
            slides[-1].parts.append(latest)
        elif settings.get("with_output"):
            fix = "run or record the lesson; an exercise's output is never shown"
            findings.append(cell.finding("the cell above this slide has no output to show", fix, "not-on-site"))
    return slides[0].notes, slides[1:]


def section_slides(cells: Sequence[Cell], runs: Mapping[str, CellRun], title: Cell) -> list[Slide]:
    """Make a slide of each section: its heading, its first paragraph or list, and its first picture or plot."""
    slides = [Slide([title])]
    has_text = False
    has_picture = False
    for cell in (cell for cell in cells if slide_type(cell) != "skip"):
        if slide_type(cell) == "notes":
            slides[-1].notes.append(cell)
        elif cell.kind == "code" and not has_picture and has_plot(run := runs.get(cell.id, {})):
            slides[-1].parts.append(run)
            has_picture = True
        elif cell.kind == "markdown":
            for tag, block in _blocks(cell):
                is_picture = any(link.embeds for link in markdown.links(block.text))
                if tag == "h2":
                    slides.append(Slide([block]))
                    has_text = has_picture = False
                elif is_picture and not has_picture:
                    slides[-1].parts.append(block)
                    has_picture = True
                elif tag in ("p", "ul", "ol", "math") and not has_text and not is_picture:
                    slides[-1].parts.append(block)
                    has_text = not block.text.rstrip().endswith(":")
    return slides


def has_plot(run: CellRun) -> bool:
    return any(kind.startswith("image/") for output in run.get("outputs", ()) for kind in output.get("data", ()))


def _blocks(cell: Cell) -> Iterator[tuple[str, Cell]]:
    """Yield the blocks that stand in no box. A hint's text, for one, does not belong on a slide."""
    depth = 0
    for token in Source(cell.lines).tokens:
        if token.map and not token.level and token.nesting >= 0:
            block = replace(cell, lines=cell.lines[slice(*token.map)])
            if token.type == "html_block":
                depth += sum(block.text.count(f"<{tag}") - block.text.count(f"</{tag}") for tag in ("div", "details"))
            if depth <= 0:
                yield token.tag, block
