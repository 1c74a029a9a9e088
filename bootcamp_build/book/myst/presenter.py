"""Slides and speaker notes, which stand among a lesson's text but are not for attendees' notebooks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bootcamp_build.answers.notes import slide_type
from bootcamp_build.book.myst import names
from bootcamp_build.book.myst.blocks import Directive, Edit, Lines, Source, trim
from bootcamp_build.model.cells import Cell

_DIRECTIVE = re.compile(r"\{(" + "|".join(names.PRESENTERS) + r")\}", re.I)


def staged(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    """Make each {slide} and {notes} a cell of its own, with the directive's options in its `slideshow` metadata."""
    return tuple(part for cell in cells for part in _parts(cell))


def for_attendees(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    kept = []
    for cell in (cell for cell in cells if slide_type(cell) != "notes"):
        if not _has_directive(cell):
            kept.append(cell)
        elif lines := trim(_without(cell.lines, [])):
            attachments = {name: bundle for name, bundle in cell.attachments.items() if name in str(lines)}
            kept.append(replace(cell, lines=lines, attachments=attachments))
    return tuple(kept)


def _has_directive(cell: Cell) -> bool:
    return cell.kind == "markdown" and not cell.is_verbatim and bool(_DIRECTIVE.search(cell.text))


def _parts(cell: Cell) -> Iterator[Cell]:
    if not _has_directive(cell):
        yield cell
        return
    done = 0
    rest = cell
    for fence in Source(cell.lines).fences():
        found = list[Directive]()
        lines = _without(cell.lines[done : fence.end], found)
        if found:
            yield replace(rest, lines=lines)
            yield from (_as_cell(each, cell) for each in found)
            done = fence.end
            rest = replace(cell, metadata={})
    yield replace(rest, lines=cell.lines[done:])


def _as_cell(it: Directive, around: Cell) -> Cell:
    kind, heading = ("slide", "## ") if it.name == "slide" else ("notes", "")
    settings = {"slide_type": kind, "is_directive": True, "with_output": "output" in it.options}
    lines = (*it.at(f"{heading}{it.argument}\n" if it.argument else ""), *it.body)
    return replace(around, lines=lines, metadata={"slideshow": settings})


def _without(lines: Lines, found: list[Directive]) -> tuple[tuple[int, str], ...]:
    """Take these directives out, also from inside others, and add them to `found`."""
    source = Source(lines)
    if not _DIRECTIVE.search(source.text):
        return tuple(lines)
    edits = list[Edit]()
    for fence in (fence for fence in source.fences() if fence.name and fence.name not in names.LITERAL):
        it = Directive.of(fence, source)
        inner = list[Directive]()
        it = replace(it, body=trim(_without(it.body, inner)))
        found += [it, *inner] if it.name in names.PRESENTERS else inner
        if it.name in names.PRESENTERS:
            # With the blank lines after it, so that the text is as if it had never been there.
            end = next((n for n in range(fence.end, len(lines)) if lines[n][1].strip()), len(lines))
            is_apart = not fence.first or not lines[fence.first - 1][1].strip()
            start, stop = source.span(fence.first, end)
            edits.append(((start, min(stop + is_apart, len(source.text))), ""))
        elif inner:
            edits.append(source.block_edit(fence.first, fence.end, fence.prefix, it.written()))
    return source.edited(edits)
