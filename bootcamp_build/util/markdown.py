"""Find links and headings in Markdown, with their places in the text, and rewrite them."""

import html
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from markdown_it.helpers import parseLinkDestination

_PARSER = MarkdownIt("commonmark").enable("table")
_BLOCKS = MarkdownIt("commonmark").enable("table").disable("inline")

_IN_PARAGRAPH = r"(?:(?!\n[ \t]*\n).)"
_NOT_PROSE = re.compile(
    rf"\\begin\{{(?P<maths>\w+\*?)\}}{_IN_PARAGRAPH}*?\\end\{{(?P=maths)\}}|\\\\[(\[]{_IN_PARAGRAPH}+?\\\\[)\]]|"
    rf"\\[^\n]|(?<!`)(?P<ticks>`+)(?!`)(?P<code>{_IN_PARAGRAPH}+?)(?<!`)(?P=ticks)(?!`)|<!--.*?-->"
    rf"|\$\${_IN_PARAGRAPH}+?\$\$|\$(?![\s\d])[^$\n`]+?(?<!\s)\$(?!\d)|<(?P<tag>pre|script|style)\b.*?</(?P=tag)>",
    re.S,
)
_BRACKET = re.compile(r"!?\[|\]|\n[ \t]*\n")
_AFTER_TARGET = re.compile(r"""\s*(?:"[^"]*"|'[^']*'|\([^()]*\))?\s*\)""")
_SPACED_TARGET = re.compile(r"""[^()\n]+?\.\w[\w-]*(?:#[^()\n]*)?(?=(?: +"[^"\n]*")?\))""")
DEFINITION = re.compile(r"^ {0,3}\[(?!\^)([^\]\n]+)\]:[ \t]*(<[^>\n]*>|\S+)(?:[ \t]+[\"'(].*)?[ \t]*$", re.M)
_TAG = re.compile(r"""<(a|img|source|video|audio|iframe|embed|object)\s(?:=\s*"[^"]*"|=\s*'[^']*'|[^<>])*+>""", re.I)
_ATTRIBUTE = re.compile(r"""([\w-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s>]+)""")
_HTML_ANCHOR = re.compile(r"""<\w+\s[^<>]*?(?<![\w-])(?:id|name)\s*=\s*["']?([^"'\s>]+)""", re.I)
_HTML_LINK = re.compile(r"<a\s.*?</a>", re.I | re.S)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.I)

Span = tuple[int, int]


@dataclass(frozen=True)
class Link:
    """`span` covers the target as written, and `whole` the link or tag. `label` is the text of an inline link."""

    target: str
    span: Span
    whole: Span
    embeds: bool
    label: str | None = None
    in_html: bool = False

    @property
    def is_local(self) -> bool:
        return not _SCHEME.match(self.target)

    @property
    def anchor(self) -> str:
        return unquote(self.target.partition("#")[2])

    def path_from(self, page: str) -> str:
        """Resolve a local link on `page` to the path of its target."""
        path = unicodedata.normalize("NFC", unquote(re.split("[?#]", self.target)[0]))
        return posixpath.normpath(posixpath.join(posixpath.dirname(page), path)) if path else page

    def retarget(self, url: str) -> tuple[Span, str]:
        return self.span, f'"{html.escape(url)}"' if self.in_html else url


@dataclass(frozen=True)
class Heading:
    level: int
    text: str
    lines: Span
    nested: bool

    @property
    def jupyter_id(self) -> str:
        return self.text.replace(" ", "-")

    @property
    def github_id(self) -> str:
        return re.sub(r"[^\w\- ]", "", self.text.lower()).replace(" ", "-")


@lru_cache(maxsize=4096)
def _code_blocks(text: str) -> tuple[Span, ...]:
    if not any(mark in text for mark in ("```", "~~~", "    ", "\t")):
        return ()
    tokens = _BLOCKS.parse(text)
    return tuple((t.map[0], t.map[1]) for t in tokens if t.type in ("fence", "code_block") and t.map)


def _mask(text: str) -> str:
    return "\n".join("\0" * len(line) for line in text.split("\n"))


def without_code_blocks(text: str) -> str:
    """Mask each character of a code block with NUL, so that offsets stay valid."""
    lines = text.split("\n")
    for first, end in _code_blocks(text):
        lines[first:end] = map(_mask, lines[first:end])
    return "\n".join(lines)


@lru_cache(maxsize=16384)
def prose_only(text: str) -> str:
    """Mask code, maths, comments and escaped characters with NUL, so that offsets stay valid."""
    return _NOT_PROSE.sub(lambda match: _mask(match[0]), without_code_blocks(text))


@lru_cache(maxsize=16384)
def links(text: str) -> Sequence[Link]:
    prose = prose_only(text)
    found = _inline_links(text, prose)
    for match in DEFINITION.finditer(prose):
        target = parseLinkDestination(text, *match.span(2)).str
        embeds = f"![{match[1]}]" in prose or bool(re.search(rf"!\[[^\]]*\]\[{re.escape(match[1])}\]", prose))
        found.append(Link(target, match.span(2), match.span(), embeds))
    for tag in _TAG.finditer(prose):
        embeds = tag[1].lower() != "a"
        for attribute in _ATTRIBUTE.finditer(text, *tag.span()):
            if attribute[1].lower() == {"a": "href", "object": "data"}.get(tag[1].lower(), "src"):
                target = html.unescape(attribute[2].strip("\"'")).strip()
                found.append(Link(target, attribute.span(2), tag.span(), embeds, in_html=True))
    return sorted(found, key=lambda link: link.span)


def _inline_links(text: str, prose: str) -> list[Link]:
    found: list[Link] = []
    opened: list[re.Match[str]] = []
    for bracket in _BRACKET.finditer(prose):
        if bracket[0].endswith("["):
            opened.append(bracket)
        elif bracket[0] != "]":
            opened.clear()
        elif opened:
            opening = opened.pop()
            if text.startswith("(", bracket.end()) and (parsed := _destination(text, bracket.end() + 1)):
                target, span, end = parsed
                label = text[opening.end() : bracket.start()]
                found.append(Link(target, span, (opening.start(), end), opening[0] == "![", label))
    return found


def _destination(text: str, start: int) -> tuple[str, Span, int] | None:
    while text[start : start + 1].isspace():
        start += 1
    parsed = parseLinkDestination(text, start, len(text))
    target, end = (parsed.str, parsed.pos) if parsed.ok else ("", start)
    if closing := _AFTER_TARGET.match(text, end):
        return target, (start, end), closing.end()
    # Not CommonMark, but it is how people link to a file with a space in its name.
    if spaced := _SPACED_TARGET.match(text, start):
        return spaced[0], spaced.span(), text.index(")", spaced.end()) + 1
    return None


def unlinked_code_spans(text: str) -> list[tuple[Span, str]]:
    prose = prose_only(text)
    taken = [link.whole for link in links(text)]
    taken += [match.span() for match in _HTML_LINK.finditer(prose)]
    taken += [match.span() for match in re.finditer(r"\[[^\]\n]*\]|^#{1,6} .*|<summary>.*", prose, re.M)]
    return [
        (match.span(), match["code"].strip())
        for match in _NOT_PROSE.finditer(without_code_blocks(text))
        if match["code"] and not any(start <= match.start() < end for start, end in taken)
    ]


@lru_cache(maxsize=4096)
def headings(text: str) -> tuple[Heading, ...]:
    if not re.search("#|==|--", text):
        return ()
    tokens = _BLOCKS.parse(text)
    return tuple(
        Heading(int(token.tag[1]), plain(tokens[index + 1].content), (token.map[0], token.map[1]), token.level > 0)
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    )


def anchors(texts: Iterable[str]) -> dict[str, str]:
    """Map each anchor that a link may use to the id that JupyterLab gives it."""
    found: dict[str, str] = {}
    for text in texts:
        for heading in headings(text):
            found.setdefault(heading.github_id, heading.jupyter_id)
            found[heading.jupyter_id] = heading.jupyter_id
            # A space before a closing tag is part of the id.
            if re.search(r" <[^<>]*>(</\w+>)?\s*$", text.split("\n")[heading.lines[0]]):
                found |= dict.fromkeys([f"{heading.jupyter_id}-", f"{heading.github_id}-"], f"{heading.jupyter_id}-")
        if "<" in text:
            found.update((name, name) for name in _HTML_ANCHOR.findall(prose_only(text)))
            for inner in re.findall(r"<h[1-6]\b[^>]*>(.*?)</h[1-6]>", prose_only(text), re.I):
                tagged = Heading(0, plain(inner), (0, 0), True)
                found.update((name, tagged.jupyter_id) for name in (tagged.github_id, tagged.jupyter_id))
    return found


def plain(inline: str) -> str:
    children = _PARSER.parseInline(inline)[0].children or []
    shown = (token for token in children if token.type in ("text", "code_inline", "softbreak"))
    return "".join(" " if token.type == "softbreak" else token.content for token in shown).strip()


def inline_html(inline: str) -> str:
    return str(_PARSER.renderInline(inline))


def replace(text: str, edits: Iterable[tuple[Span, str]]) -> str:
    """Apply edits. Of two that overlap, the one that starts first wins."""
    pieces, done = [], 0
    for (start, end), new in sorted(edits):
        if start >= done:
            pieces += [text[done:start], new]
            done = end
    return "".join([*pieces, text[done:]])


def rewrite_links(text: str, edit: Callable[[Link], tuple[Span, str] | None]) -> str:
    return replace(text, filter(None, map(edit, links(text))))


def url_from(page: str, path: str, anchor: str = "") -> str:
    relative = quote(posixpath.relpath(f"/{path}", f"/{posixpath.dirname(page)}"))
    return ("" if anchor and path == page else relative) + (f"#{quote(anchor)}" if anchor else "")
