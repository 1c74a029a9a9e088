"""Find links and headings in Markdown, with their places in the text, and rewrite them."""

import html
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from mdit_py_plugins.colon_fence import colon_fence_plugin

from bootcamp_build.formats.markdown_syntax import Span as Span
from bootcamp_build.formats.markdown_syntax import elements, parse_blocks, parser

_INLINE = MarkdownIt("commonmark")
_BLOCKS = parser().use(colon_fence_plugin)

_NOT_PROSE = ("block", "code", "math", "role", "escape", "dollar")
_UNSHOWN_HTML = re.compile(r"<!--.*?(?:-->|\Z)|<(pre|script|style)\b.*?</\1>", re.S | re.I)
_LINKING_TAGS = "a|img|source|video|audio|iframe|embed|object"
_TAG = re.compile(rf"""<({_LINKING_TAGS})\s(?:=\s*"[^"]*"|=\s*'[^']*'|[^<>])*+>""", re.I)
_ATTRIBUTE = re.compile(r"""([\w-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s>]+)""")
_HTML_ANCHOR = re.compile(r"""<\w+\s[^<>]*?(?<![\w-])(?:id|name)\s*=\s*["']?([^"'\s>]+)""", re.I)
_HTML_LINK = re.compile(r"<a\s.*?</a>", re.I | re.S)
# Parsing is slow, so a text without these is not parsed for a link, or for a heading.
_MAY_HAVE_LINK = re.compile(rf"\][(:]|<({_LINKING_TAGS})\s", re.I)
_MAY_HAVE_HEADING = re.compile(r"#(?!\S)|^[ \t\r>]*(=+|-+)[ \t\r]*$", re.M)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.I)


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
        return _resolved(self.target, page)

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
def _resolved(target: str, page: str) -> str:
    path = unicodedata.normalize("NFC", unquote(re.split("[?#]", target)[0]))
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), path)) if path else page


def _masked(text: str, kinds: Sequence[str]) -> str:
    spans = (each.span for each in elements(text) if each.kind in kinds)
    return replace(text, ((span, _mask(text[slice(*span)])) for span in spans))


def _mask(text: str) -> str:
    return "\n".join("\0" * len(line) for line in text.split("\n"))


def without_code_blocks(text: str) -> str:
    """Mask each character of a code block with NUL, so that offsets stay valid."""
    return _masked(text, ["block"])


@lru_cache(maxsize=16384)
def prose_only(text: str) -> str:
    """Mask code, maths, comments and escaped characters with NUL, so that offsets stay valid."""
    return _UNSHOWN_HTML.sub(lambda match: _mask(match[0]), _masked(text, _NOT_PROSE))


@lru_cache(maxsize=16384)
def links(text: str) -> Sequence[Link]:
    if not _MAY_HAVE_LINK.search(text):
        return ()
    prose = prose_only(text)
    # Also a tag that is too ill-formed for Markdown, as one with a stray quote mark is.
    found = list(_html_links(prose))
    for each in elements(text):
        if each.kind in ("link", "image") and prose[each.span[0]] != "\0":
            found.append(Link(each.content, each.inner, each.span, each.kind == "image", each.name))
        elif each.kind == "definition":
            embeds = re.search(rf"!(\[[^\]]*\])?\[{re.escape(each.name)}\]", prose, re.I)
            found.append(Link(each.content, each.inner, each.span, bool(embeds)))
    return sorted(found, key=lambda link: link.span)


def html_links(page: str) -> Sequence[Link]:
    """Find the links in HTML that is no part of any Markdown."""
    return list(_html_links(_UNSHOWN_HTML.sub(lambda match: _mask(match[0]), page)))


def _html_links(text: str) -> Iterator[Link]:
    for tag in _TAG.finditer(text):
        name = tag[1].lower()
        for attribute in _ATTRIBUTE.finditer(text, *tag.span()):
            if attribute[1].lower() in {"a": ("href",), "object": ("data",)}.get(name, ("src", "poster")):
                target = html.unescape(attribute[2].strip("\"'")).strip()
                yield Link(target, attribute.span(2), tag.span(), name != "a", in_html=True)


def definitions(text: str) -> dict[str, Span]:
    """Map the name of each `[name]: target`, in lower case, to its place."""
    return {each.name.lower(): each.span for each in elements(text) if each.kind == "definition"}


def unlinked_code_spans(text: str) -> list[tuple[Span, str]]:
    spans = [each for each in elements(text) if each.kind == "code"] if "`" in text else []
    if not spans:
        return []
    prose = prose_only(text)
    taken = [link.whole for link in links(text)]
    taken += [match.span() for match in _HTML_LINK.finditer(prose)]
    taken += [match.span() for match in re.finditer(r"\[[^\]\n]*\]|^#{1,6} .*|<summary>.*", prose, re.M)]
    return [(each.span, each.content.strip()) for each in spans if not any(a <= each.span[0] < b for a, b in taken)]


@lru_cache(maxsize=4096)
def headings(text: str) -> tuple[Heading, ...]:
    if not _MAY_HAVE_HEADING.search(text):
        return ()
    tokens = parse_blocks(_BLOCKS, text)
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
    children = _INLINE.parseInline(inline)[0].children or []
    shown = (token for token in children if token.type in ("text", "code_inline", "softbreak"))
    return "".join(" " if token.type == "softbreak" else token.content for token in shown).strip()


def inline_html(inline: str) -> str:
    return str(_INLINE.renderInline(inline))


def replace(text: str, edits: Iterable[tuple[Span, str]]) -> str:
    """Apply edits. Of two that overlap, the one that starts first wins."""
    pieces = []
    done = 0
    for (start, end), new in sorted(edits):
        if start >= done:
            pieces += [text[done:start], new]
            done = end
    return "".join([*pieces, text[done:]])


def rewrite_links(text: str, edit: Callable[[Link], tuple[Span, str] | None]) -> str:
    return replace(text, filter(None, map(edit, links(text))))


@lru_cache(maxsize=4096)
def url_from(page: str, path: str, anchor: str = "") -> str:
    relative = quote(posixpath.relpath(f"/{path}", f"/{posixpath.dirname(page)}"))
    return ("" if anchor and path == page else relative) + (f"#{quote(anchor)}" if anchor else "")
