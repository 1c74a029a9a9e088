"""Mark the answers that a course only folds away, in a box with a title such as "Solution"."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bootcamp_build.answers import labels, markers
from bootcamp_build.book.myst import names
from bootcamp_build.book.myst.blocks import Directive, Source
from bootcamp_build.book.myst.normal import MAX_DEPTH
from bootcamp_build.formats import markdown
from bootcamp_build.model.cells import Cell

_DETAILS = re.compile(
    r"^ *<details[^<>]*>\s*<summary[^<>]*>(?P<title>.{0,300}?)</summary>(?:(?!</?details).)*</details> *$",
    re.I | re.M | re.S,
)


def with_markers(cell: Cell) -> Cell:
    """Return the cell with our markers around each such box. One that has markers is left as its author made it."""
    if cell.kind != "markdown" or "solution" in cell.tags or not labels.may_be_in(cell.text):
        return cell
    if any(markers.parse(text, is_prose=True) for _, text in cell.lines):
        return cell
    source = Source([(row, text) for row, (_, text) in enumerate(cell.lines)])
    lines = list(cell.lines[:0])
    done = 0
    for first, last in sorted([*_directives(source), *_details(source)]):
        if first < done:
            continue
        number, opening = cell.lines[first]
        indent = opening.removesuffix(opening.lstrip(" >"))
        lines += cell.lines[done:first]
        lines.append((number, f"{indent}<!-- BEGIN SOLUTION -->"))
        lines += cell.lines[first : last + 1]
        lines.append((cell.lines[last][0], f"{indent}<!-- END SOLUTION -->"))
        done = last + 1
    return replace(cell, lines=(*lines, *cell.lines[done:]))


def _directives(source: Source, depth: int = 0) -> Iterator[tuple[int, int]]:
    """Yield the first and the last row of each box, which may lie in an exercise's own."""
    for fence in source.fences():
        if not fence.name or fence.name in names.LITERAL or not fence.is_closed:
            continue
        box = Directive.of(fence, source)
        is_folded = box.name in names.FOLDED or not {"dropdown", "toggle"}.isdisjoint(
            box.options.get("class", "").split()
        )
        if is_folded and _names_an_answer(box.argument):
            yield box.number, source.lines[fence.end - 1][0]
        elif depth < MAX_DEPTH:
            yield from _directives(Source(box.body), depth + 1)


def _details(source: Source) -> Iterator[tuple[int, int]]:
    for box in _DETAILS.finditer(markdown.prose_only(source.text)):
        if _names_an_answer(box["title"]):
            yield source.number_at(box.start()), source.number_at(box.end())


def _names_an_answer(title: str) -> bool:
    label = labels.read(title)
    return bool(label and label.has("answer") and not label.is_prompt)
