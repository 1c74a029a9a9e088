"""Find the footer that a course's notebooks repeat, and take it out of them."""

import re
from collections import Counter
from collections.abc import Mapping

from bootcamp_build.book.model import Cell
from bootcamp_build.util import markdown

Cells = list[Cell]
_MOST_PARTS = 3


def lift(notebooks: Mapping[str, Cells]) -> tuple[str, list[str]]:
    """The footer, and the notebooks that ended otherwise. The others' cells are changed in place."""
    parts: list[str] = []
    having = dict(notebooks)
    while len(parts) < _MOST_PARTS:
        endings = {path: _endings(cells) for path, cells in having.items()}
        counts = Counter(key for found in endings.values() for key in found)
        key, count = max(counts.items(), key=lambda item: (item[1], len(item[0])), default=("", 0))
        # A further part must be in all that had the last, or some would gain text that they never had.
        is_legal = re.search(r"licen[cs]|copyright|©", key, re.I)
        if count < max(2, len(having) if parts else len(notebooks) / 3 if is_legal else len(notebooks) * 0.75):
            break
        having = {path: cells for path, cells in having.items() if key in endings[path]}
        parts.insert(0, endings[next(iter(having))][key].strip())
        for path, cells in having.items():
            index = _last_filled(cells)
            rest = cells[index].text.removesuffix(endings[path][key]).rstrip()
            cells[index : index + 1] = [cells[index].with_text(rest)] if rest else []
    return "\n\n".join(parts), [path for path in notebooks if parts and path not in having]


def _last_filled(cells: Cells) -> int:
    return max((index for index, cell in enumerate(cells) if cell.text.strip()), default=0)


def _endings(cells: Cells) -> dict[str, str]:
    """The last cell, and each of its tails that starts at a heading or a rule, by their words."""
    if (index := _last_filled(cells)) == 0 or cells[index].kind != "markdown" or cells[index].attachments:
        return {}
    text = cells[index].text
    starts = re.finditer(r"^#{1,6} |(?<=\n\n)(---|<hr)", markdown.without_code_blocks(text), re.M)
    tails = (text[start:] for start in {0, *(each.start() for each in starts)})
    return {" ".join(tail.split()): tail for tail in tails if _can_move(tail)}


def _can_move(text: str) -> bool:
    """A relative link means something else in another folder, and the rest would be read as a template."""
    return not any(link.is_local for link in markdown.links(text)) and not re.search(r"@\{|```|~~~|:::|\}`", text)
