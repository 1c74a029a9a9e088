"""Write an imported lesson, as the text file that it was or as a notebook."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ruamel.yaml import YAML

from bootcamp_build.answers import editions
from bootcamp_build.book import lessons
from bootcamp_build.book.myst import cells as myst
from bootcamp_build.book.myst.normal import Normalizer
from bootcamp_build.diagnostics import SourceError
from bootcamp_build.formats import yaml_source
from bootcamp_build.labkit._system.files import to_json
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.notebook import notebook_of
from bootcamp_build.model.schema import FrontMatter

# What a book would act on, where the notebook's author meant plain text.
_HAS_MEANING = re.compile(r"@\{|\r")
_IS_MYST = re.compile(r"(```|~~~|:::)+\s*\{|\}`|^\([\w.:-]+\)=", re.M)
_OUR_KEYS = ("duration", "timeout", "params", "outputs", "needs", "tiers", "scores")


def needs_verbatim(cells: Sequence[Cell], is_myst: bool) -> bool:
    """Return whether a book would read into these cells what their author did not mean."""

    def is_misread(cell: Cell) -> bool:
        has_our_tag = editions.STARTER_TAG in cell.tags
        has_myst = not is_myst and cell.kind == "markdown" and _IS_MYST.search(cell.text)
        return has_our_tag or bool(has_myst or _HAS_MEANING.search(cell.text))

    return not is_readable(cells) or any(map(is_misread, cells))


def is_readable(cells: Sequence[Cell]) -> bool:
    """Return whether a book would accept these cells, once they are `escaped`."""
    has_odd_tag = any(re.search(r"^tier-|[,\[\]]|^$", tag) for cell in cells for tag in cell.tags)
    if has_odd_tag or any(key != "tags" and key.lower() in ("tag", "tags") for cell in cells for key in cell.metadata):
        return False
    try:
        acting = [replace(cell, is_verbatim=False) for cell in cells]
        editions.strip_cells(Normalizer("", lambda name: "", []).cells(acting), Words())
    except SourceError:
        return False
    return True


def escaped(text: str) -> str:
    return text.replace("@{", "@{{ '@{' }}")


def text_cells(text: str, file: str) -> tuple[list[Cell], bool]:
    """Return the cells of a Markdown file, and whether a book can read the file as it is."""
    lines = list(enumerate(text.split("\n"), 1))
    for is_strict in (True, False):
        try:
            front, first, skipped = myst.split_front_matter(text, file)
            yaml_source.parse(front, file, first)
            return myst.parse_cells(lines[skipped:], file, is_strict), is_strict
        except SourceError:
            continue
    return [Cell("markdown", file, tuple(lines))], False


def dump_text(text: str, file: str, added: Mapping[str, Any]) -> bytes:
    """Keep the file as it is, but for front matter that must change."""
    front, first, skipped = myst.split_front_matter(text, file)
    given = yaml_source.parse(front, file, first).data
    kept = {key: value for key, value in given.items() if key in FrontMatter.model_fields and key not in _OUR_KEYS}
    if added or kept != given:
        body = "\n".join(text.split("\n")[skipped:])
        text = f"---\n{dump_yaml({**added, **kept}).decode()}---\n{body}" if added or kept else body
    return escaped(text).encode(errors="replace")


def dump_notebook(cells: Sequence[Cell], front: Mapping[str, Any], is_verbatim: bool) -> bytes:
    notebook = notebook_of(
        lessons.with_ids([each if is_verbatim else each.with_text(escaped(each.text)) for each in cells])
    )
    if front:
        notebook["metadata"]["bootcamp"] = front
    return to_json(notebook)


def dump_yaml(data: Mapping[str, Any]) -> bytes:
    writer = YAML()
    text = io.BytesIO()
    writer.width = 4096
    writer.representer.add_representer(yaml_source.VerbatimFloat, lambda own, value: own.represent_str(str(value)))
    writer.dump({key: value for key, value in data.items() if value}, text)
    return text.getvalue()
