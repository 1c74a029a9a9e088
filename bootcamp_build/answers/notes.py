"""Tell a presenter's notes from the text around them, so that a released answer can leave them out."""

import re
from collections.abc import Sequence

from bootcamp_build.model.cells import Cell, Line

_MARKS = ("<!-- for the presenter -->", "<!-- for everyone -->")


def slide_type(cell: Cell) -> str:
    """Return the cell's part in a slide show, as Jupyter's own metadata names it."""
    settings = cell.metadata.get("slideshow")
    return str(settings.get("slide_type", "")) if isinstance(settings, dict) else ""


def marked(box: Sequence[Line]) -> list[Line]:
    """Mark the box that shows a slide or its notes in the solutions edition, for `without_boxes`."""
    inside = [line for line in box if line[1] not in _MARKS]
    return [(box[0][0], _MARKS[0]), *inside, (box[-1][0], _MARKS[1])]


def without_boxes(cell: Cell) -> str:
    """Return the text of a cell of the solutions edition, as it may be released to attendees."""
    if slide_type(cell) == "notes":
        return ""
    return re.sub(rf"{_MARKS[0]}.*?{_MARKS[1]}\n*", "", cell.text, flags=re.S) if cell.kind == "markdown" else cell.text
