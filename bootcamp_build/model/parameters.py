"""Papermill's convention: a cell tagged `parameters` assigns the defaults, and given values are injected below it."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from bootcamp_build.model.cells import Cell


def parameters_cell_index(cells: Sequence[Cell]) -> int | None:
    """Find the last cell that sets parameters. A notebook that papermill has run also keeps that run's values."""
    tagged = (
        next((index for index, cell in enumerate(cells) if cell.kind == "code" and tag in cell.tags), None)
        for tag in ("parameters", "injected-parameters")
    )
    return max((index for index in tagged if index is not None), default=None)


def cell_defaults(cells: Sequence[Cell]) -> dict[str, Any]:
    """Return the names that the `parameters` cell assigns, each with its value if that is a literal."""
    tagged = (cell.text for cell in cells if cell.kind == "code" and "parameters" in cell.tags)
    defaults: dict[str, Any] = {}
    with suppress(SyntaxError, ValueError):
        for node in ast.parse(re.sub(r"(?m)^[!%].*", "", next(tagged, ""))).body:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    for name in getattr(target, "elts", [target]):
                        if isinstance(name, ast.Name):
                            defaults[name.id] = node.value.value if isinstance(node.value, ast.Constant) else None
    return defaults
