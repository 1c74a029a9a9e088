"""Save an edited .ipynb lesson with the outputs, metadata and layout that its file had."""

import json
import re
from collections.abc import Mapping
from typing import Any

from bootcamp_build.editor import metadata

_Json = Mapping[str, Any]
_INDEX = "bootcamp_index"


def to_notebook(text: str) -> dict[str, Any]:
    notebook: dict[str, Any] = json.loads(text)
    for index, cell in enumerate(notebook["cells"]):
        cell["metadata"] = {**cell.get("metadata", {}), _INDEX: index}
    return notebook


def to_text(notebook: _Json, opened: str) -> str:
    """`opened` is the file's text when JupyterLab read it."""
    before = json.loads(opened)
    has_ids = before.get("nbformat_minor", 0) >= 5
    used = set()
    saved = []
    for cell in notebook["cells"]:
        index = cell["metadata"].get(_INDEX)
        is_old = index in range(len(before["cells"])) and index not in used
        used.add(index)
        if is_old and before["cells"][index]["cell_type"] == cell["cell_type"]:
            old = before["cells"][index]
        else:
            old = _blank(cell, has_ids)
        saved.append(_updated(old, cell))
    # JupyterLab gives an empty notebook a cell.
    is_empty = not (before["cells"] or any(each["source"] for each in saved))
    after = before | {"cells": [] if is_empty else saved}
    if metadata.changes(before.get("metadata", {}), notebook["metadata"]):
        after["metadata"] = metadata.updated(before.get("metadata", {}), notebook["metadata"])
    if after == before:
        return opened
    indent = re.match(r"\s*\{\n([ \t]*)", opened)
    is_escaped = opened.isascii() and "\\u" in opened
    text = json.dumps(after, indent=indent[1] if indent else None, ensure_ascii=is_escaped)
    return text + opened[len(opened.rstrip()) :]


def _blank(cell: _Json, has_id: bool) -> dict[str, Any]:
    made = {"cell_type": cell["cell_type"], "metadata": {}, "source": []}
    if has_id:
        made["id"] = cell.get("id")
    if cell["cell_type"] == "code":
        made |= {"execution_count": None, "outputs": []}
    return dict(sorted(made.items()))


def _updated(old: _Json, new: _Json) -> dict[str, Any]:
    made = dict(old)
    source = "".join(new["source"])
    if source != "".join(old["source"]):
        made["source"] = source if isinstance(old["source"], str) else re.findall(r"[^\n]*\n|[^\n]+", source)
    if metadata.changes(old.get("metadata", {}), new["metadata"]):
        made["metadata"] = metadata.updated(old.get("metadata", {}), new["metadata"])
    if (new.get("attachments") or {}) != (old.get("attachments") or {}):
        made["attachments"] = new.get("attachments") or {}
    return made
