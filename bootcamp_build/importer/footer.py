"""Find the footer that a course's notebooks repeat, and take it out of them."""

import re
from collections import Counter
from collections.abc import Mapping

from bootcamp_build.formats import markdown
from bootcamp_build.model.cells import Cell

Cells = list[Cell]
_MAX_PARTS = 3


def extract(notebooks: Mapping[str, Cells]) -> tuple[str, list[str]]:
    """Remove the common footer from the cells, in place. Return it, and the notebooks that lack it."""
    parts: list[str] = []
    matching = dict(notebooks)
    while len(parts) < _MAX_PARTS:
        endings = {path: _find_candidates(cells) for path, cells in matching.items()}
        counts = Counter(key for found in endings.values() for key in found)
        key, count = max(counts.items(), key=lambda item: (item[1], len(item[0])), default=("", 0))
        # A further part must be in all that had the last, or some would gain text that they never had.
        is_legal = re.search(r"licen[cs]|copyright|©", key, re.I)
        if count < max(2, len(matching) if parts else len(notebooks) / 3 if is_legal else len(notebooks) * 0.75):
            break
        matching = {path: cells for path, cells in matching.items() if key in endings[path]}
        parts.insert(0, endings[next(iter(matching))][key].strip())
        for path, cells in matching.items():
            index = _last_filled(cells)
            rest = cells[index].text.removesuffix(endings[path][key]).rstrip()
            cells[index : index + 1] = [cells[index].with_text(rest)] if rest else []
    return "\n\n".join(parts), [path for path in notebooks if parts and path not in matching]


def _last_filled(cells: Cells) -> int:
    return max((index for index, cell in enumerate(cells) if cell.text.strip()), default=0)


def _find_candidates(cells: Cells) -> dict[str, str]:
    """Return the last cell and each tail of it from a heading or a rule on, keyed by their words."""
    index = _last_filled(cells)
    if index == 0 or cells[index].kind != "markdown" or cells[index].attachments:
        return {}
    text = cells[index].text
    starts = re.finditer(r"^#{1,6} |(?<=\n\n)(---|<hr)", markdown.without_code_blocks(text), re.M)
    tails = (text[start:] for start in {0, *(each.start() for each in starts)})
    return {" ".join(tail.split()): tail for tail in tails if _can_move(tail)}


def _can_move(text: str) -> bool:
    """Reject text with a relative link, which breaks in another folder, or with template or MyST syntax."""
    return not any(link.is_local for link in markdown.links(text)) and not re.search(r"@\{|```|~~~|:::|\}`", text)
