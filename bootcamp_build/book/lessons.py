"""Read one lesson: front matter first, then its cells with templates expanded."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bootcamp_build.answers import stray_marks
from bootcamp_build.book import ipynb
from bootcamp_build.book.functions import TemplateFunctions
from bootcamp_build.book.myst import cells as myst
from bootcamp_build.book.myst.normal import Normalizer
from bootcamp_build.diagnostics import Diagnostic, SourceError, choices, collecting, did_you_mean
from bootcamp_build.formats import languages, markdown, yaml_source
from bootcamp_build.formats.text import as_text, clean_name
from bootcamp_build.model.cells import Cell, Line
from bootcamp_build.model.schema import FrontMatter
from bootcamp_build.templating.templates import Templates

# JupyterLab, the site, the slides or a grading tool reads these from the notebook.
_CELL_OPTIONS = (
    "id",
    "tags",
    "load",
    "slideshow",
    "jupyter",
    "editable",
    "deletable",
    "scrolled",
    "raw_mimetype",
    "nbgrader",
    "mystnb",
)


@dataclass(frozen=True)
class Draft:
    """A lesson before expansion. A text notebook is one cell until then, since a template may span cells.

    `variant` is what its templates know by that name.
    """

    file: str
    front: FrontMatter
    cells: Sequence[Cell]
    variant: Mapping[str, Any] = field(default_factory=dict)

    @property
    def suffix(self) -> str:
        """What the lesson's name has after that of its source."""
        return f"-{self.variant['name']}" if self.variant else ""


@dataclass(frozen=True)
class Expander:
    """Expands an author's text. Faults that do not stop the expansion go to `faults`."""

    templates: Templates
    context: Mapping[str, Any]
    faults: list[Diagnostic]
    functions: TemplateFunctions | None = None

    def knowing(self, names: Mapping[str, Any]) -> "Expander":
        return replace(self, context={**self.context, **names})

    def lines(self, lines: Sequence[Line], file: str) -> tuple[Line, ...]:
        def in_file(fault: Diagnostic) -> Diagnostic:
            if fault.file not in ("", file):
                return fault
            return replace(fault, file=file, line=lines[min(fault.line, len(lines)) - 1][0])

        if not lines:
            return ()
        self.faults.extend(stray_marks.in_template_comments(file, lines))
        context = {**self.context, **(self.functions.names() if self.functions else {})}
        try:
            expanded = self.templates.expand("\n".join(text for _, text in lines), file, context)
        except SourceError as error:
            raise SourceError(*map(in_file, error.diagnostics)) from error
        finally:
            if self.functions:
                self.faults.extend(map(in_file, self.functions.faults))
                self.functions.faults.clear()
        return tuple((lines[min(number, len(lines)) - 1][0], text) for number, text in expanded)

    def text(self, text: str, file: str, first_line: int = 1) -> str:
        return "\n".join(line for _, line in self.lines(list(enumerate(text.split("\n"), first_line)), file))


def read_draft(text: str, file: str, expander: Expander, is_verbatim: bool = False) -> Draft:
    if file.lower().endswith(".ipynb"):
        notebook = ipynb.load(text, file)
        document, cells = ipynb.parse(notebook, text, file, is_verbatim)
        metadata = notebook.get("metadata")
    else:
        front, first_line, skipped = myst.split_front_matter(text, file)
        document = yaml_source.parse(expander.text(front, file, first_line), file, first_line)
        cells = [Cell("markdown", file, tuple(enumerate(text.split("\n"), 1))[skipped:])]
        metadata = document.data
    language = languages.of_kernel(metadata)
    if language != "python":
        fix = "write it for a Python kernel, which runs other languages with ! and %%bash, or move it to a subfolder"
        raise SourceError(Diagnostic(file, 1, f"this lesson's kernel is {language}, and only Python is run", fix))
    return Draft(file, document.validate(FrontMatter), cells)


def expand(draft: Draft, expander: Expander, normalizer: Normalizer) -> list[Cell]:
    if any(cell.is_verbatim for cell in draft.cells):
        return with_ids(_of_its_variant(draft.cells, draft, expander.faults))
    cells = []
    expander = expander.knowing({"params": draft.front.params} | ({"variant": draft.variant} if draft.variant else {}))
    for cell in draft.cells:
        with collecting(expander.faults):
            lines = expander.lines(cell.lines, draft.file)
            if draft.file.lower().endswith(".ipynb"):
                cells.append(replace(cell, lines=lines))
            else:
                cells += [_apply_options(each, expander) for each in myst.parse_cells(lines, draft.file)]
    cells = _of_its_variant(cells, draft, expander.faults)
    own = draft.front.myst.get("substitutions")
    names = {**normalizer.substitutions, **draft.front.substitutions, **(own if isinstance(own, dict) else {})}
    with collecting(expander.faults):
        cells = replace(normalizer, substitutions=names).cells(cells)
    expander.faults.extend(_find_unknown_tiers(cells, draft.front))
    return with_ids(cells)


def _of_its_variant(cells: Sequence[Cell], draft: Draft, faults: list[Diagnostic]) -> list[Cell]:
    known = draft.front.variants
    if not known:
        return list(cells)
    for cell in cells:
        for name in (name for name in cell.variants if name not in known):
            fix = did_you_mean(name, known, f"its variants are {choices(known)}")
            faults.append(cell.finding(f"the tag 'variant-{name}' names no variant of this lesson", fix, ""))
    return [cell for cell in cells if not cell.variants or draft.variant["name"] in cell.variants]


def _apply_options(cell: Cell, expander: Expander) -> Cell:
    """Fill a MyST cell from the file that `:load:` names, and warn of each option that has no effect."""
    if cell.kind == "markdown":
        expander.faults.extend(myst.find_hidden_cells(cell))
    for name in cell.metadata:
        if name not in _CELL_OPTIONS:
            fix = did_you_mean(name, _CELL_OPTIONS, "remove it")
            expander.faults.append(cell.finding(f"the cell option '{name}' does nothing", fix, "stray-tag"))
    if "load" not in cell.metadata or not expander.functions:
        return cell
    name = str(cell.metadata["load"])
    files = expander.functions.files
    path = posixpath.normpath(posixpath.join(posixpath.dirname(expander.functions.lesson_name), clean_name(name)))
    text = as_text(files[path]) if path in files else None
    if text is None:
        fix = did_you_mean(path, files, "add the file")
        raise SourceError(cell.finding(f"cannot load '{name}': the lab ships no such text file", fix, ""))
    if cell.text.strip():
        raise SourceError(cell.finding(f"':load: {name}' would replace this code", "give each its own cell", ""))
    metadata = {key: value for key, value in cell.metadata.items() if key != "load"}
    return replace(cell.with_text(text.strip("\n")), metadata=metadata)


def title_of(cells: Sequence[Cell]) -> str:
    """Return the first heading of the top level."""
    prose = (cell.text for cell in cells if cell.kind == "markdown")
    return next((heading.text for text in prose for heading in markdown.headings(text) if heading.level == 1), "")


def first_heading(cells: Sequence[Cell]) -> str:
    """Return the first heading of any level, in Markdown or in HTML."""
    for text in (cell.text for cell in cells if cell.kind == "markdown"):
        found = [(heading.lines[0], heading.text) for heading in markdown.headings(text)]
        tagged = re.finditer(r"<h[1-6]\b[^>]*>(.*?)</h[1-6]>", markdown.prose_only(text), re.I | re.S)
        found += [(text.count("\n", 0, each.start()), markdown.plain(each[1].strip())) for each in tagged]
        title = next((title for _, title in sorted(found) if title), "")
        if title:
            return title
    return ""


def _find_unknown_tiers(cells: Sequence[Cell], front: FrontMatter) -> Iterator[Diagnostic]:
    # Such a cell would never run, and nobody would notice.
    known = [tier.name for tier in front.tiers] or ["full"]
    for cell in cells:
        for name in (name for name in cell.tiers if name not in known):
            fix = did_you_mean(name, known, f"its tiers are {choices(known)}")
            yield Diagnostic(cell.file, cell.source_line(), f"the tag 'tier-{name}' names no tier of this lesson", fix)


def with_ids(cells: Sequence[Cell]) -> list[Cell]:
    named: dict[str, Cell] = {}
    for index, cell in enumerate(cells, 1):
        usable = re.fullmatch(r"(?!bootcamp-|cell-\d+$)[A-Za-z0-9_-]{1,60}", cell.id) and cell.id not in named
        id = cell.id if usable else f"cell-{index}"
        named[id] = replace(cell, id=id)
    return list(named.values())
