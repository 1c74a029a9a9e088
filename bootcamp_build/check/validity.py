"""Notebooks that do not follow nbformat's schema."""

import importlib.util
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import fastjsonschema

from bootcamp_build.analysis.tree import Tree
from bootcamp_build.diagnostics import Diagnostic

_NEWEST_MINOR = 5
_FIX = "open and save it in JupyterLab"


def invalid_notebooks(tree: Tree) -> Iterator[Diagnostic]:
    yield from (replace(fault, rule="unreadable-notebook") for fault in tree.unreadable.values())
    for path, notebook in tree.json.items():
        if fault := _first_fault(notebook):
            index, problem = fault
            if index is None:
                yield Diagnostic(path, 1, f"invalid nbformat: {problem}", _FIX, "invalid-notebook")
            else:
                cell = tree.workspace.pages[path].cells[index]
                yield cell.finding(f"invalid nbformat: {problem}", _FIX, "invalid-notebook")


def _first_fault(notebook: Mapping[str, Any]) -> tuple[int | None, str] | None:
    minor = notebook.get("nbformat_minor")
    if not isinstance(minor, int) or minor < 0:
        return None, "it has no nbformat_minor"
    if minor > _NEWEST_MINOR:
        return None
    # Each cell against its own kind, since the schema's "one of three" explains nothing.
    parts = [(None, "notebook", {**notebook, "cells": []})]
    ids = set()
    for index, kind, part in [*parts, *((n, f"{c['cell_type']}_cell", c) for n, c in enumerate(notebook["cells"]))]:
        try:
            _validator(minor, kind)(part)
        except fastjsonschema.JsonSchemaValueException as error:
            return index, str(error.message).replace("data", f"in format 4.{minor}, the {kind.replace('_', ' ')}", 1)
        if part.get("id") in ids:
            return index, f"two cells have the id '{part['id']}'"
        ids |= {part["id"]} if "id" in part else set()
    return None


@cache
def _validator(minor: int, kind: str) -> Callable[[object], object]:
    # Read as a file, since importing nbformat can take two seconds.
    package = importlib.util.find_spec("nbformat")
    assert package and package.origin
    schema = json.loads(Path(package.origin).with_name("v4").joinpath(f"nbformat.v4.{minor}.schema.json").read_bytes())
    if kind == "notebook":
        del schema["properties"]["cells"]["items"]
    else:
        schema = {"$schema": schema["$schema"], "definitions": schema["definitions"], **schema["definitions"][kind]}
    validate: Callable[[object], object] = fastjsonschema.compile(schema)
    return validate
