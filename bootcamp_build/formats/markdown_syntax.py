"""Ask markdown-it what a text holds, and where. Its inline tokens have no positions, so its rules report them."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.helpers import parseLinkDestination, parseLinkLabel
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.myst_role import myst_role_plugin

Span = tuple[int, int]
_Rule = Callable[[StateInline, bool], bool]

_BLOCKS = {
    "fence": "block", "code_block": "block", "html_block": "html", "math_block": "math", "math_block_label": "math",
    "amsmath": "math",
}  # fmt: skip
_INLINE = {"backticks": "code", "html_inline": "html", "math_inline": "math", "myst_role": "role", "escape": "escape"}
_LINKS = ("link", "image")
_HAS_SYNTAX = re.compile(r"[\[<`$\\]")
# JupyterLab shows these as maths too.
_LATEX = re.compile(r"\\begin\{(\w+\*?)\}.*?\\end\{\1\}|\\\\\(.+?\\\\\)|\\\\\[.+?\\\\\]", re.S)
# Not CommonMark, but it is how people link to a file with a space in its name.
_SPACED_TARGET = re.compile(r"""\(\s*([^()\n]+?\.\w[\w-]*(?:#[^()\n]*)?)(?: +"[^"\n]*")?\)""")
_DEFINED = re.compile(r"\[(?:\\.|[^\]\\])+\]:[\s>]*", re.S)


class Element(NamedTuple):
    """`kind` is block (of code), code, html, math, role, escape, dollar, link, image or definition.

    `content` is a link's target, which stands at `inner`, or the code or formula. `name` is a label or a role's name.
    """

    kind: str
    span: Span
    content: str = ""
    name: str = ""
    inner: Span = (0, 0)


def parser() -> MarkdownIt:
    """Return a parser for the Markdown that JupyterLab and Jupyter Book have in common."""
    made = MarkdownIt("commonmark", {"inline_definitions": True}).enable("table").use(amsmath_plugin)
    made.validateLink = lambda url: True  # type: ignore[method-assign]
    made.normalizeLink = lambda url: url  # type: ignore[method-assign]
    return made.use(dollarmath_plugin, double_inline=True, allow_blank_lines=False)


def parse_blocks(using: MarkdownIt, text: str) -> list[Token]:
    """Parse the blocks alone, with each line keeping its number."""
    tokens: list[Token] = []
    using.block.parse(text.replace("\r", " ") + "\n", using, {}, tokens)
    return tokens


def line_starts(text: str) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in text.split("\n"))]


@lru_cache(maxsize=16384)
def elements(text: str) -> Sequence[Element]:
    if not _HAS_SYNTAX.search(text) and not any(mark in text for mark in ("~~~", "    ", "\t")):
        return ()
    found = list[Element]()
    starts = line_starts(text)
    cursor = 0
    for token in parse_blocks(_PARSER, text):
        if not token.map:
            continue
        span = starts[token.map[0]], starts[min(token.map[1], len(starts) - 1)] - 1
        if token.type in _BLOCKS:
            found.append(Element(_BLOCKS[token.type], span, token.content, token.info))
        elif token.type == "definition" and token.meta["label"][:1] != "^" and (head := _DEFINED.search(text, *span)):
            inner = head.end(), parseLinkDestination(text, head.end(), span[1]).pos
            found.append(Element("definition", (head.start(), span[1]), token.meta["url"], token.meta["id"], inner))
        if token.type in ("inline", "html_block") and _HAS_SYNTAX.search(token.content):
            places = list(_places(token.content, text, max(cursor, span[0])))
            # Inside HTML a Markdown link is shown as text, but it was meant as a link.
            kept = (each for each in inline_elements(token.content) if token.type == "inline" or each.kind in _LINKS)
            found += (_moved(each, places) for each in kept)
            cursor = places[-1]
    return sorted(found, key=lambda each: each.span[0])


@lru_cache(maxsize=16384)
def inline_elements(content: str) -> Sequence[Element]:
    found: list[Element] = []
    _PARSER.inline.tokenize(StateInline(content, _PARSER, {"whole": content, "found": found}, []))
    return found


def _places(content: str, text: str, cursor: int) -> Iterator[int]:
    """Yield the place in `text` of each character of a paragraph, which has lost its indents and quote marks."""
    for line in content.split("\n"):
        yield from [cursor] * (len(line) - len(line.lstrip()))
        # A table's cell has also lost the backslash before each bar.
        for part in re.split(r"(?=\|)", line.lstrip()):
            cursor = max(cursor, text.find(part, cursor))
            yield from range(cursor, cursor + len(part))
            cursor += len(part)
        yield cursor


def _moved(element: Element, places: Sequence[int]) -> Element:
    span, inner = ((places[a], places[b - 1] + 1 if b > a else places[a]) for a, b in (element.span, element.inner))
    return element._replace(span=span, inner=inner)


def _report(state: StateInline, element: Element) -> None:
    # A picture's alt text is parsed apart.
    if state.src is state.env["whole"]:
        state.env["found"].append(element)


def _reporting(rule: _Rule, kind: str) -> _Rule:
    def reporting(state: StateInline, silent: bool) -> bool:
        start = state.pos
        count = len(state.tokens)
        matched = rule(state, silent)
        if matched and len(state.tokens) > count:
            token = state.tokens[-1]
            _report(state, Element(kind, (start, state.pos), token.content, token.meta.get("name", "")))
        return matched

    return reporting


def _reporting_links(rule: _Rule, kind: str) -> _Rule:
    opening = "![" if kind == "image" else "["

    def reporting(state: StateInline, silent: bool) -> bool:
        text = state.src
        start = state.pos
        if not text.startswith(opening, start):
            return False
        close = parseLinkLabel(state, start + len(opening) - 1, kind == "link")
        if close < 0:
            return False
        if rule(state, silent):
            first = len(text) - len(text[close + 2 :].lstrip())
            parsed = parseLinkDestination(text, first, state.pos)
            target, inner = (parsed.str, (first, parsed.pos)) if parsed.ok else ("", (first, first))
        elif spaced := _SPACED_TARGET.match(text, close + 1, state.posMax):
            target = spaced[1]
            inner = spaced.span(1)
            state.pos = spaced.end()
        else:
            return False
        if not silent:
            _report(state, Element(kind, (start, state.pos), target, text[start + len(opening) : close], inner))
        return True

    return reporting


def _latex(state: StateInline, silent: bool) -> bool:
    found = _LATEX.match(state.src, state.pos, state.posMax)
    if found:
        state.pos = found.end()
        if not silent:
            _report(state, Element("math", found.span(), found[0] if found[1] else found[0][3:-3]))
    return bool(found)


def _dollar(state: StateInline, silent: bool) -> bool:
    """In a notebook, two backslashes keep a dollar sign from starting a formula."""
    if not state.src.startswith("\\\\$", state.pos, state.posMax):
        return False
    if not silent:
        _report(state, Element("dollar", (state.pos, state.pos + 3)))
    state.pos += 3
    return True


def _reporting_parser() -> MarkdownIt:
    made = parser().use(myst_role_plugin)
    ruler = made.inline.ruler
    rules = dict(zip(ruler.get_active_rules(), ruler.getRules(), strict=True))
    for name, kind in _INLINE.items():
        ruler.at(name, _reporting(rules[name], kind))
    for name in _LINKS:
        ruler.at(name, _reporting_links(rules[name], name))
    ruler.before("escape", "latex", _latex)
    ruler.before("escape", "dollar", _dollar)
    return made.disable(["emphasis", "entity", "newline"])


_PARSER = _reporting_parser()
