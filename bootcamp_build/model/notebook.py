"""Write cells as an nbformat 4.5 notebook."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bootcamp_build.model.cells import Cell
from bootcamp_build.model.results import CellRun


def notebook_of(cells: Iterable[Cell], runs: Mapping[str, CellRun] | None = None) -> dict[str, Any]:
    """Build a notebook's JSON, with the outputs in `runs`, which is keyed by cell id."""
    return {
        "cells": [_cell(cell, (runs or {}).get(cell.id, {})) for cell in cells],
        "metadata": {
            "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
            "language_info": {"name": "python", "pygments_lexer": "ipython3"},
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    }


def _cell(cell: Cell, run: CellRun) -> dict[str, Any]:
    *ended, last = cell.text.split("\n")
    fields: dict[str, Any] = {
        "cell_type": cell.kind,
        "id": cell.id,
        "metadata": dict(cell.metadata),
        "source": [f"{line}\n" for line in ended] + ([last] if last else []),
    }
    if cell.kind == "code":
        fields |= {"execution_count": None, "outputs": [], **run}
    elif cell.attachments:
        fields["attachments"] = dict(cell.attachments)
    # Jupyter saves keys in this order, so saving an untouched notebook changes little.
    return dict(sorted(fields.items()))


def decode_attachment(stored: Sequence[str]) -> bytes:
    """A notebook stores a picture in base64, or an SVG as its text, and either whole or in lines."""
    text = "".join(stored)
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        return text.encode(errors="replace")
