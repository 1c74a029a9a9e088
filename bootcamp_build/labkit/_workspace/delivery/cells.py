"""A notebook's cells as JSON has them, and what each is known by."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..._system.files import digest
from .identity import Description, words

Notebook = dict[str, Any]
JsonCell = dict[str, Any]


def fingerprint(text: str, kind: str = "code") -> str:
    return digest(f"{kind}\n{text.strip()}".encode(errors="replace"))[:12]


def line_fingerprints(code: str) -> list[str]:
    """Leave out comments, which an attendee may drop."""
    lines = (line.strip() for line in code.splitlines())
    return [fingerprint(line)[:6] for line in lines if line and not line.startswith("#")]


def text_of(cell: JsonCell) -> str:
    source: Sequence[str] = cell["source"]
    return "".join(source)


def fingerprint_of(cell: JsonCell) -> str:
    return fingerprint(text_of(cell), cell["cell_type"])


def is_check(cell: JsonCell) -> bool:
    return "check" in cell["metadata"].get("tags", ())


def is_starter(cell: JsonCell) -> bool:
    return "exercise" in cell["metadata"].get("tags", ()) and not is_check(cell)


def is_generated(cell: JsonCell) -> bool:
    return str(cell["id"]).startswith("bootcamp-")


def headings_of(cell: JsonCell) -> list[str]:
    return re.findall(r"^#{2,6} +(.+)", text_of(cell), re.M) if cell["cell_type"] == "markdown" else []


def authors_id(*cells: JsonCell) -> dict[str, str]:
    """Cells with different ids give none to the exercise that holds them all."""
    ids = {str(cell["metadata"]["id"]) for cell in cells if "id" in cell["metadata"]}
    return {"author": ids.pop()} if len(ids) == 1 else {}


def heading_words(heading: str) -> frozenset[str]:
    """A number in a heading only gives its position."""
    return words(re.sub(r"\b\d+\b", "", heading))


def question_traits(prose: str) -> dict[str, frozenset[str]]:
    """Describe the text above an exercise. What follows a lesson's title belongs to whichever exercise is first."""
    *earlier, section = re.split(r"(?m)^(#+) .*", prose)
    is_introduction = earlier[-1:] == ["#"]
    return {
        "question": words(section.strip().rpartition("\n\n")[2]),
        "prose": words("" if is_introduction else section),
    }


def describe(cells: Sequence[JsonCell]) -> Iterator[Description]:
    """Describe each cell by its text and its neighbours, and a starter also by its question and its check."""
    texts = ["", *("" if is_generated(cell) else text_of(cell) for cell in cells), ""]
    code = [
        "",
        *(text if cell["cell_type"] == "code" else "" for cell, text in zip(cells, texts[1:], strict=False)),
        "",
    ]
    heading = ""
    prose = ""
    for index, cell in enumerate(cells):
        traits = {"text": words(text_of(cell))}
        if is_starter(cell):
            check = [each for each in cells[index:] if is_check(each)][:1]
            traits |= question_traits(prose)
            traits |= {"heading": heading_words(heading), "check": words(*map(text_of, check))}
            traits |= {"above": words(code[index]), "below": words(code[index + 2])}
        else:
            traits |= {"previous": words(texts[index]), "next": words(texts[index + 2])}
        if is_starter(cell) or is_check(cell):
            prose = ""
        elif cell["cell_type"] == "markdown":
            heading = [heading, *headings_of(cell)][-1]
            prose += f"\n\n{texts[index + 1]}"
        # Most ids only count a lesson's cells.
        hints = [] if cell["id"].startswith("cell-") else [cell["id"]]
        yield Description(traits, frozenset(hints), authors_id(cell))
