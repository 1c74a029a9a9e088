"""Write MyST's roles as Markdown, which suits a notebook. The site keeps those that Sphinx shows better."""

import html
import re

from bootcamp_build.book.myst import names
from bootcamp_build.book.myst.scope import Scope
from bootcamp_build.diagnostics import did_you_mean
from bootcamp_build.formats import markdown, quoting

_TITLED = re.compile(r"(.*?)\s*<([^<>]+)>", re.S)
_ICON = re.compile(r"octicon|fa[srb]?|material-\w+")
_REFERENCES = ("ref", "any", "numref", "prf:ref", "eq", "math:numref", "term", "doc", "download")
_KNOWN = (*_REFERENCES, *names.CODE_ROLES, *names.TAG_ROLES, "math", "abbr", "cite", "glue")
_KEYS = re.compile(r"(?:\{[^{}]*\})?([^\s,{}]+)(?:\{[^{}]*\})*")


def convert(scope: Scope, name: str, content: str, written: str, line: int) -> str:
    plain, is_sphinxs = _as_markdown(scope, name.lower().removeprefix("std:"), content, line)
    return written if is_sphinxs and scope.is_for_sphinx else plain


def _as_markdown(scope: Scope, name: str, content: str, line: int) -> tuple[str, bool]:
    """Also return whether the site should leave the role to Sphinx."""
    titled = _TITLED.fullmatch(content)
    text, target = titled.groups() if titled else ("", content)
    if name in _REFERENCES:
        return reference(scope, name, text, target, line)
    if name == "math":
        return f"${content.strip()}$", False
    if name in names.CODE_ROLES:
        return quoting.code_span(content), False
    if name in names.API_ROLES or name.startswith(("py:", "c:", "cpp:")):
        return quoting.code_span(text or (target.rpartition(".")[2] if target[0] == "~" else target)), False
    tag = names.TAG_ROLES.get(name)
    if tag:
        return f"<{tag}>{html.escape(content)}</{tag}>", True
    if name == "abbr":
        short, _, long = content.partition(" (")
        return f'<abbr title="{html.escape(long.removesuffix(")"))}">{html.escape(short)}</abbr>', True
    if re.fullmatch(r"(foot)?cite(:\w+)?", name):
        return _citation(scope, name, content, line)
    if name in names.GLUED:
        return glued(content), True
    if name.startswith(("bdg-link", "bdg-ref")):
        return (
            (f"[{text or target}](<{target}>)", True) if "link" in name else reference(scope, "ref", text, target, line)
        )
    if name.startswith("bdg") or name in ("index", "pep", "rfc"):
        return quoting.escape(f"{name.upper()} {content}" if name in ("pep", "rfc") else text or content), True
    if _ICON.fullmatch(name):
        return "", True
    scope.warn(line, f"the role {{{name}}} is unknown, so its text is shown as code", did_you_mean(name, _KNOWN, ""))
    return quoting.code_span(content), False


def glued(key: str) -> str:
    """A notebook's prose cannot show what a cell computes, so it names the value."""
    return quoting.code_span(key.rpartition("::")[2].partition(":")[0])


def reference(scope: Scope, name: str, text: str, target: str, line: int) -> tuple[str, bool]:
    """What is not found still becomes a link, which the check of links then reports."""
    if name == "download":
        return f"[{text or quoting.escape(target)}](<{scope.file_url(target)}>)", False
    label = f"term {target}" if name == "term" else target
    found = None if name == "doc" else scope.find(label)
    if not found and name in ("doc", "any"):
        page = scope.find_page(target)
        if page:
            title = text or quoting.escape(scope.catalogue.titles[page])
            return (f"[{title}]({markdown.url_from(scope.document.path, page)})", False)
    if not found and re.match(r"[\w-]+:[\w/]", target) and name == "doc":
        scope.warn(line, f"'{target}' is in another project's manual, so it is not linked", "give its address")
        return text or quoting.escape(target), False
    if not found:
        url = re.sub(r"(\.md|\.ipynb)?$", ".ipynb", target, count=1) if name == "doc" else f"#{target}"
        return f"[{text or quoting.escape(target)}](<{url}>)", False
    number = found.numbered.rpartition(" ")[2]
    if name in ("eq", "math:numref"):
        text = f"({number})"
    elif name == "numref":
        text = text.replace("%s", number).replace("{number}", number).replace("{name}", found.title) or found.numbered
    elif name in ("prf:ref", "term"):
        text = text or found.numbered or quoting.escape(target)
    shown = text or found.title or found.numbered or quoting.escape(target)
    return f"[{shown}]({scope.url_of(found)})", found.is_sphinx and name in ("eq", "math:numref", "numref", "term")


def _citation(scope: Scope, name: str, content: str, line: int) -> tuple[str, bool]:
    kind, _, style = name.partition(":")
    works = scope.catalogue.bibliography.works
    shown = []
    are_listed = True
    for key in _KEYS.findall(content):
        scope.catalogue.cited[kind, scope.document.path][key.lower()] = None
        listing = scope.find(f"{kind} list")
        work = works.get(key.lower())
        if not work:
            fix = did_you_mean(key, works, "add it to a .bib file beside book.yml, or in a lab")
            scope.warn(line, f"no .bib file has the work '{key}'", fix, "unknown-citation")
            shown.append(quoting.escape(key))
        else:
            text = f"{work.authors} ({work.year})" if style[:1] == "t" else f"{work.authors}, {work.year}".strip(", ")
            shown.append(f"[{text}]({scope.url_of(listing)})" if listing else text)
        are_listed &= bool(work and listing and listing.page not in scope.catalogue.left_out)
    return ("; ".join(shown) if style[:1] == "t" else f"({'; '.join(shown)})"), are_listed
