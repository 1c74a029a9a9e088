"""Rewrite a cell, and its outputs, so that MyST-NB shows what JupyterLab does."""

import html
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bootcamp_build.book.myst.blocks import Directive, Edit, Source
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats import markdown
from bootcamp_build.formats.markdown_syntax import elements, inline_elements
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.pages import Page
from bootcamp_build.model.results import CellRun
from bootcamp_build.site import FOOTER, UNSEARCHED, fragments
from bootcamp_build.site.links import SiteLinks

_SHOWN = ("text/html", "text/markdown", "text/latex", "image/png", "image/jpeg", "image/gif", "image/svg+xml")
_NOT_FOR_DISPLAY = ("text/plain", "application/javascript", "application/papermill.record/")
_WIDGET = "application/vnd.jupyter.widget-view+json"
# What JupyterLab folds by its metadata, Jupyter Book folds by a tag.
_FOLDS = {"source_hidden": "hide-input", "outputs_hidden": "hide-output"}
_BETWEEN_TAGS = re.compile(r"<(pre|code|script|style)\b.*?</\1>|<!--.*?-->|<[^<>]*>|([^<]+)", re.S | re.I)


def for_site(cell: Cell, page: Page, links: SiteLinks, say: Words) -> Cell:
    if cell.id in ("bootcamp-setup", "bootcamp-parameters"):
        prompts = {"code_prompt_show": say("site.show_setup"), "code_prompt_hide": say("site.hide_setup")}
        return replace(cell, metadata={"tags": ["hide-cell", UNSEARCHED], "mystnb": prompts})
    if cell.kind == "code" and "check" in cell.tags:
        prompts = {"code_prompt_show": say("site.show_check"), "code_prompt_hide": say("site.hide_check")}
        cell = replace(cell, metadata={**cell.metadata, "mystnb": prompts}).tagged("hide-output")
    elif cell.kind == "code":
        prompts = {"code_prompt_show": say("site.show_cell"), "code_prompt_hide": say("site.hide_cell")}
        cell = replace(cell, metadata={**cell.metadata, "mystnb": prompts | cell.metadata.get("mystnb", {})})
    folds = [tag for key, tag in _FOLDS.items() if _is_set(cell, key)]
    if cell.kind == "code" and folds:
        return cell.tagged(*folds)
    if cell.kind != "markdown":
        return cell
    cell = cell.with_text(_with_end_tags(cell.text))
    source = Source(Source(cell.lines).edited(links.edits(cell, page)))
    edits = [*_maths(source.text), *_heading_anchors(source)]
    # MyST would take a rule at the very start for front matter.
    rule = re.match(r"\s*-{3,} *$", source.text, re.M)
    if rule:
        edits.append((rule.span(), "***"))
    lines = source.edited(edits)
    if "hide-input" in folds:
        lines = tuple(Directive("toggle", "", {}, lines, cell.source_line()).written())
    return replace(cell, lines=lines, attachments={})


def _with_end_tags(prose: str) -> str:
    if "/>" not in prose:
        return prose
    spans = (each.span for each in elements(prose) if each.kind == "html")
    return markdown.replace(prose, [edit for span in spans for edit in fragments.end_tags(prose, span)])


def _is_set(cell: Cell, key: str) -> bool:
    settings = cell.metadata.get("jupyter")
    return isinstance(settings, dict) and bool(settings.get(key))


def title_first(cells: Sequence[Cell], banner: Cell) -> list[Cell]:
    """Move the header, and the banner, under the page's title. Neither they nor the footer are searched."""
    header = [line for cell in cells if cell.id == "bootcamp-header" for line in (*cell.lines, (1, ""))]
    opening = _unsearched(replace(banner, lines=(*header, *banner.lines)), "opening")
    rest = [
        _unsearched(cell, FOOTER) if cell.id == "bootcamp-footer" else cell
        for cell in cells
        if cell.id != "bootcamp-header"
    ]
    for index, cell in enumerate(rest):
        if cell.kind != "markdown":
            continue
        for heading in markdown.headings(cell.text):
            if heading.level == 1 and not heading.nested:
                title = replace(cell, lines=cell.lines[: heading.lines[1]], id="bootcamp-opening")
                below = replace(cell, lines=cell.lines[heading.lines[1] :])
                return [*rest[:index], title, opening, below, *rest[index + 1 :]]
    return [opening, *rest]


def _unsearched(cell: Cell, style: str = "") -> Cell:
    return replace(cell, lines=tuple(Directive("div", f"{UNSEARCHED} {style}", {}, cell.lines, 1).written()))


def _heading_anchors(source: Source) -> Iterator[Edit]:
    """Links name a heading as JupyterLab does. Sphinx has ids of its own, so add JupyterLab's."""
    for heading in (heading for heading in markdown.headings(source.text) if not heading.nested):
        end = source.span(*heading.lines)[1]
        yield (end, end), f'\n\n<div class="heading-anchor" id="{html.escape(heading.jupyter_id)}"></div>\n'


def _maths(text: str) -> Iterator[Edit]:
    """Rewrite the formulas that JupyterLab finds and MyST would not."""
    if "$" not in text and "\\" not in text:
        return
    for each in elements(text):
        (start, end) = each.span
        written = text[slice(*each.span)]
        if each.kind == "html":
            yield from (((start + a, start + b), new) for (a, b), new in _maths_in_html(written))
        elif each.kind == "dollar":
            yield each.span, "\\$"
        elif each.kind == "math" and written.startswith("\\\\"):
            dollars = "$" if written[2] == "(" else "$$"
            yield each.span, f"{dollars}{each.content}{dollars}"
        elif each.kind == "math" and written.startswith("\\") and text[text.rfind("\n", 0, start) + 1 : start].strip():
            yield each.span, f"$${written}$$"
        elif each.kind == "math" and written.startswith("$$") and text[end:].partition("\n")[0].strip():
            # At the start of a line, it would open a block that runs on to the next $$.
            yield (start, start), "<span></span>"


def _maths_in_html(page: str) -> Iterator[tuple[markdown.Span, str]]:
    for found in (found for found in _BETWEEN_TAGS.finditer(page) if "$" in (found[2] or "")):
        for each in (each for each in inline_elements(found[0]) if each.kind == "math"):
            opening, closing = "[]" if found[0].startswith("$$", each.span[0]) else "()"
            span = found.start() + each.span[0], found.start() + each.span[1]
            yield span, f'<span class="math">\\{opening}{each.content}\\{closing}</span>'


def outputs_for_site(run: CellRun, cell: Cell, page: Page, links: SiteLinks, findings: list[Diagnostic]) -> CellRun:
    """Publish the files that the outputs link to, and say of any that the site cannot show."""

    def shown(data: Mapping[str, Any]) -> dict[str, Any]:
        made = dict(data)
        if "text/html" in data:
            text = links.rewrite_html(fragments.closed("".join(data["text/html"])), cell, page)
            made["text/html"] = markdown.replace(text, _maths_in_html(text))
            host = fragments.script_host(text)
            if host and any(kind.startswith("image/") for kind in data):
                del made["text/html"]
            elif host:
                problem = f"this cell's output loads a script from {host}, so it is blank with no network"
                findings.append(cell.finding(problem, "also display it as a picture", "not-on-site"))
                made["text/html"] += f"<p><small>This output needs a connection to {host}.</small></p>"
        if "text/markdown" in data:
            prose = replace(cell, kind="markdown", id="").with_text(_with_end_tags("".join(data["text/markdown"])))
            text = markdown.replace(prose.text, links.edits(prose, page))
            made["text/markdown"] = markdown.replace(text, ((span, str(new)) for span, new in _maths(text)))
        if data.keys() & _SHOWN:
            return made
        if "application/json" in data:
            return {"text/plain": json.dumps(data["application/json"], indent=1, ensure_ascii=False)}
        kinds = [kind for kind in data if not kind.startswith(_NOT_FOR_DISPLAY)]
        if kinds:
            what = "a widget" if _WIDGET in kinds else kinds[0]
            problem = f"the site cannot show this cell's output, which is {what}"
            findings.append(cell.finding(problem, "also display it as a picture or as HTML", "not-on-site"))
            note = f"The site cannot show this output, which is {html.escape(what)}. Run the cell to see it."
            return {"text/html": f"<p><em>{note}</em></p>"}
        return made

    return {
        **run,
        "outputs": [each | {"data": shown(each["data"])} if "data" in each else each for each in run["outputs"]],
    }
