"""Turn MyST's directives and roles into Markdown and HTML, which JupyterLab and the site both show."""

import html
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bootcamp_build.book.model import Cell, Line
from bootcamp_build.book.myst import Fence, scan, split_options, trim
from bootcamp_build.diagnostics import Diagnostic, SourceError, choices, collecting, did_you_mean
from bootcamp_build.util import markdown, quoting

# The alert classes are the ones that JupyterLab styles.
_ALERTS = {
    **dict.fromkeys(["note", "seealso", "admonition"], "info"),
    **dict.fromkeys(["tip"], "success"),
    **dict.fromkeys(["important", "attention", "caution", "warning"], "warning"),
    **dict.fromkeys(["danger", "error"], "danger"),
}
_FOLDED = ("hint", "dropdown", "toggle")
_CODE = ("code", "code-block", "sourcecode")
_SUPPORTED = [*_ALERTS, *_FOLDED, *_CODE, "math", "image", "figure"]
_TITLES = {"seealso": "See also", "dropdown": "Show", "toggle": "Show"}
_ROLE = re.compile(r"(?<![\w$])\{([a-z][\w:-]*)\}(?=\0)")
_LABEL = re.compile(r"\(([\w.:-]+)\)=\s*")


def flattened(cell: Cell) -> Cell:
    return replace(cell, lines=flatten(cell.lines, cell.file)) if cell.kind == "markdown" else cell


def flatten(lines: Sequence[Line], file: str) -> tuple[Line, ...]:
    flat: list[Line] = []
    faults: list[Diagnostic] = []
    for number, text, fence in scan(lines):
        with collecting(faults):
            if fence and fence.name:
                block = [(number, ""), *_render_directive(fence, number, file), (number, "")]
                flat += [(n, fence.indent + line if line else "") for n, line in block]
            elif fence:
                flat += fence.lines
            elif label := _LABEL.fullmatch(text):
                flat += [(number, f'<a id="{label[1]}"></a>'), (number, "")]
            else:
                flat.append((number, _render_roles(text, file, number) if "}`" in text else text))
    if faults:
        raise SourceError(*faults)
    return tuple(flat) if flat == list(lines) else trim(flat)


def _render_directive(fence: Fence, number: int, file: str) -> list[Line]:
    options, body = split_options(fence.body, file)
    body = trim(body)

    def around(before: str, inner: Sequence[Line], after: str) -> list[Line]:
        opening, closing = ([(number, line) for line in text.split("\n")] for text in (before, after))
        return [*opening, *inner, *closing]

    name = fence.name
    if name in _CODE:
        ticks = quoting.fenced("\n".join(text for _, text in body)).partition("\n")[0]
        return around(ticks + fence.argument, body, ticks)
    if name == "math":
        return around(f"$${fence.argument}", [line for line in body if line[1].strip()], "$$")
    if name in ("image", "figure"):
        return around(_render_image(fence.argument, options) + "\n", flatten(body, file), "")
    if name not in _SUPPORTED:
        fix = did_you_mean(name, [*_SUPPORTED, "code-cell"], f"use one of {choices(_SUPPORTED, 20)}")
        fix = "move the cell out of the block around it" if name == "code-cell" else fix
        raise SourceError(Diagnostic(file, number, f"JupyterLab cannot show the directive {{{name}}} here", fix))

    classes = str(options.get("class", "")).split()
    title = _TITLES.get(name, name.capitalize())
    if name in ("admonition", "dropdown", "toggle"):
        title = markdown.inline_html(fence.argument) or title
    elif fence.argument:
        body = ((number, fence.argument), *body)
    inner = flatten(body, file)
    if name in _FOLDED or {"dropdown", "toggle"} & set(classes):
        opening = f'<details class="alert alert-success">\n<summary><strong>{title}</strong></summary>\n'
        return around(opening, inner, "\n</details>")
    colour = next(_ALERTS[kind] for kind in [*classes, name] if kind in _ALERTS)
    return around(f'<div class="alert alert-{colour}">\n<strong>{title}</strong>\n', inner, "\n</div>")


def _render_image(target: str, options: dict[str, Any]) -> str:
    attributes = {"src": target} | {key: options[key] for key in ("alt", "width", "height") if key in options}
    return "<img " + " ".join(f'{key}="{html.escape(str(value))}"' for key, value in attributes.items()) + ">"


def _render_roles(text: str, file: str, number: int) -> str:
    edits = []
    for role in _ROLE.finditer(markdown.prose_only(text.lstrip()).rjust(len(text))):
        if not (content := re.compile(r"`([^`]+)`").match(text, role.end())):
            continue
        name, inner = role[1], content[1]
        if name == "math":
            shown = f"${inner}$"
        elif name in ("kbd", "sub", "sup"):
            shown = f"<{name}>{html.escape(inner)}</{name}>"
        elif name in ("code", "file", "command"):
            shown = content[0]
        elif name in ("doc", "download", "ref"):
            titled = re.fullmatch(r"(.*?)\s*<(.+)>", inner)
            label, target = titled.groups() if titled else ("" if name == "doc" else inner, inner)
            if name == "doc":
                target = re.sub(r"(\.md|\.ipynb)?$", ".ipynb", target, count=1)
            shown = f"[{label}](<#{target}>)" if name == "ref" else f"[{label}](<{target}>)"
        else:
            raise SourceError(Diagnostic(file, number, f"JupyterLab cannot show the role {{{name}}}", "use Markdown"))
        edits.append(((role.start(), content.end()), shown))
    return markdown.replace(text, edits)
