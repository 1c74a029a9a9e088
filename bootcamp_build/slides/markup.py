"""Write a slide's cells and outputs as HTML that needs no other file."""

import base64
import html
import mimetypes
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from bs4 import BeautifulSoup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from bootcamp_build.answers.notes import slide_type
from bootcamp_build.diagnostics import without_colour
from bootcamp_build.formats import markdown
from bootcamp_build.formats.markdown import Link, Span
from bootcamp_build.formats.markdown_syntax import parser
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.results import CellRun
from bootcamp_build.slides.outline import has_plot

_FIRST_LINES = 10
_LAST_LINES = 4
_MOST_COLUMNS = 160


@dataclass(frozen=True)
class SlideWriter:
    """`page` is the lesson's path among `files`, which hold its pictures."""

    page: str
    files: Files

    def part(self, part: Cell | CellRun) -> str:
        if not isinstance(part, Cell):
            shown = (each for each in part["outputs"] if has_plot({"outputs": [each]}) or not has_plot(part))
            return "\n".join(map(self._output, shown))
        if part.kind == "markdown":
            text = self._prose(part)
        else:
            text = f"<pre><code>{_highlighted(part.text, 'python' if part.kind == 'code' else 'text')}</code></pre>"
        return f'<div class="fragment">{text}</div>' if slide_type(part) == "fragment" else text

    def _prose(self, cell: Cell) -> str:
        return str(_MARKDOWN.render(markdown.rewrite_links(cell.text, lambda link: self._standalone(link, cell))))

    def _standalone(self, link: Link, cell: Cell) -> tuple[Span, str] | None:
        """Embed a picture. A link into the course becomes text, and a picture from another host a link."""
        if link.target.startswith("data:") or not (link.is_local or link.embeds or "attachment:" in link.target):
            return None
        path = link.path_from(self.page)
        pasted = cell.attachments.get(unquote(link.target.partition(":")[2]))
        if link.embeds and pasted:
            return link.retarget(_data_url(*next(iter(pasted.items()))))
        if link.embeds and link.is_local and path in self.files:
            kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
            return link.retarget(f"data:{kind};base64,{base64.b64encode(self.files[path]).decode()}")
        if link.embeds and not link.is_local:
            return link.whole, f'<a href="{html.escape(link.target)}">{link.label or "Picture"}</a>'
        return link.whole, "<a>" if link.in_html and not link.embeds else link.label or ""

    def _output(self, output: Mapping[str, Any]) -> str:
        data = output.get("data", {})
        for kind in (kind for kind in data if kind.startswith("image/")):
            return f'<p><img alt="The plot that the lesson draws" src="{_data_url(kind, data[kind])}"></p>'
        if "text/markdown" in data:
            return self._prose(Cell.of("markdown", "", "".join(data["text/markdown"])))
        if "text/html" in data:
            return f'<div class="output">{_inert("".join(data["text/html"]))}</div>'
        text = "".join(output.get("text") or data.get("text/plain", "")) or "\n".join(output.get("traceback", ()))
        return f'<pre class="output">{html.escape(_shortened(without_colour(text).rstrip()))}</pre>'


def _inert(fragment: str) -> str:
    """Close its tags, and drop what would reach into the deck or out to another host."""
    soup = BeautifulSoup(fragment, "html.parser")
    for tag in soup(["script", "style", "link", "iframe"]):
        tag.decompose()
    return str(soup)


def _shortened(text: str) -> str:
    """A slide's text shrinks until it fits."""
    lines = [textwrap.shorten(line, _MOST_COLUMNS) if line[_MOST_COLUMNS:] else line for line in text.split("\n")]
    if len(lines) > _FIRST_LINES + _LAST_LINES + 1:
        left_out = len(lines) - _FIRST_LINES - _LAST_LINES
        lines[_FIRST_LINES:-_LAST_LINES] = [f"[{left_out:,} more lines]"]
    return "\n".join(lines)


def code_styles() -> str:
    return str(HtmlFormatter().get_style_defs("pre code"))


def _data_url(kind: str, content: Any) -> str:
    text = "".join(content)
    is_encoded = not text.lstrip().startswith("<")
    return f"data:{kind};base64,{''.join(text.split()) if is_encoded else base64.b64encode(text.encode()).decode()}"


def _highlighted(code: str, language: str, _: str = "") -> str:
    try:
        return str(highlight(code, get_lexer_by_name(language or "text"), HtmlFormatter(nowrap=True)))
    except ClassNotFound:
        return html.escape(code)


def _formula(renderer: object, tokens: Any, index: int, *_: object) -> str:
    opening, closing = "()" if tokens[index].type == "math_inline" else "[]"
    return f"\\{opening}{html.escape(tokens[index].content)}\\{closing}"


_MARKDOWN = parser().enable("strikethrough")
_MARKDOWN.options.update(highlight=_highlighted, inline_definitions=False)
for _name in ("math_inline", "math_inline_double", "math_block", "math_block_label"):
    _MARKDOWN.add_render_rule(_name, _formula)
