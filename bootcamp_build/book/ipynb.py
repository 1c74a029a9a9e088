"""Read an .ipynb lesson into cells, with the lines of the JSON file that hold their text."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bootcamp_build.book.myst.cells import cell_metadata
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.formats.yaml_source import YamlDocument
from bootcamp_build.model.cells import Cell

_SOURCE_KEY = re.compile(r'"source"(?<!\\"source")\s*:\s*(\[[ \t]*\n)?')
# Left by an earlier run; it would make the rendered notebook look executed.
_RUN_METADATA = ("execution", "papermill", "collapsed", "scrolled", "ExecuteTime", "trusted")


def parse(notebook: dict[str, Any], text: str, file: str, is_verbatim: bool) -> tuple[YamlDocument, list[Cell]]:
    cells = cells_of(notebook, text, file, is_verbatim)
    metadata = notebook.get("metadata")
    front = (metadata.get("bootcamp") if isinstance(metadata, dict) else None) or {}
    line = text.count("\n", 0, max(0, text.rfind('"bootcamp":'))) + 1
    if not isinstance(front, dict):
        raise SourceError(Diagnostic(file, line, "metadata.bootcamp is not a mapping", 'write it as {"key": value}'))
    return YamlDocument(front, {(): (file, line)}), cells


def cells_of(notebook: dict[str, Any], text: str, file: str, is_verbatim: bool) -> list[Cell]:
    places = []
    line = 1
    counted = 0
    for match in _SOURCE_KEY.finditer(text, max(0, text.find('"cells"'))):
        line = line + text.count("\n", counted, match.end())
        counted = match.end()
        places.append((line, bool(match[1])))
    if len(places) != len(notebook["cells"]):
        places = [(1, False)] * len(notebook["cells"])
    pairs = enumerate(zip(notebook["cells"], places, strict=True), 1)
    return [replace(_cell(raw, file, *place, is_verbatim), number=number) for number, (raw, place) in pairs]


def load(text: str, file: str) -> dict[str, Any]:
    try:
        notebook = json.loads(text, parse_constant=str)
    except (json.JSONDecodeError, RecursionError) as error:
        conflict = re.search(r"^<{7} ", text, re.M)
        fix = "resolve the merge conflict" if conflict else "fix the JSON, or restore the file"
        # Some of json's messages end in "at", for a position that is given apart here.
        cause = re.sub("( starting)? at$", "", getattr(error, "msg", "nested too deeply"))
        problem = f"not a valid notebook: {cause}"
        raise SourceError(Diagnostic(file, getattr(error, "lineno", 1), problem, fix)) from error
    if isinstance(notebook, dict) and notebook.get("nbformat") == 3:
        import nbformat

        with suppress(Exception):
            notebook = json.loads(json.dumps(nbformat.convert(nbformat.reader.reads(text), 4)))
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise SourceError(Diagnostic(file, 1, "not a notebook of format 4", "open and save it in JupyterLab"))
    return notebook


def _cell(raw: Any, file: str, first_line: int, one_line_each: bool, is_verbatim: bool) -> Cell:
    raw = raw if isinstance(raw, dict) else {}
    source = raw.get("source")
    metadata = raw.get("metadata") or {}
    attachments = raw.get("attachments") or {}
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        source = "".join(source)
    if (
        raw.get("cell_type") not in ("code", "markdown", "raw")
        or not isinstance(source, str)
        or not isinstance(metadata, dict)
        or not isinstance(attachments, dict)
        or not all(isinstance(bundle, dict) for bundle in attachments.values())
    ):
        problem = "a cell has no valid type, source, metadata or attachments"
        raise SourceError(Diagnostic(file, first_line, problem, "open and save the notebook in JupyterLab"))
    texts = (source if is_verbatim else source.replace("\r\n", "\n")).split("\n")
    lines = tuple((first_line + index if one_line_each else first_line, text) for index, text in enumerate(texts))
    kept = {key: value for key, value in metadata.items() if key not in _RUN_METADATA}
    tags = kept.get("tags", [])
    is_plain = is_verbatim and isinstance(tags, list) and all(isinstance(tag, str) for tag in tags)
    metadata = kept if is_plain else cell_metadata(kept, file, first_line)
    return Cell(raw["cell_type"], file, lines, metadata, attachments, str(raw.get("id") or ""), None, is_verbatim)
