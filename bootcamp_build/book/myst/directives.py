"""Write each of MyST's directives as the nearest plain Markdown, or as what Sphinx should read."""

import html
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from bootcamp_build.answers import notes
from bootcamp_build.book.myst import names, roles, tables
from bootcamp_build.book.myst.blocks import Directive, Lines, join, trim
from bootcamp_build.book.myst.scope import Scope
from bootcamp_build.diagnostics import did_you_mean
from bootcamp_build.formats import markdown, quoting
from bootcamp_build.model.cells import Line

_TITLES = {
    "versionadded": "Added in version", "versionchanged": "Changed in version",
    "deprecated": "Deprecated since version",
}  # fmt: skip
_TINTS = {"info": "0, 188, 212", "success": "76, 175, 80", "warning": "255, 152, 0", "danger": "244, 67, 54"}


@dataclass(frozen=True)
class DirectiveWriter:
    """Each method takes a directive. `convert` does the same for the Markdown in its body."""

    scope: Scope
    convert: Callable[[Lines], Lines]

    def write(self, it: Directive) -> Lines:
        methods = {name: method for group, method in _METHODS for name in group}
        if it.name in methods:
            return methods[it.name](self, it)
        fix = did_you_mean(it.name, [*methods, "code-cell", "include"], "")
        self.scope.warn(it.number, f"the directive {{{it.name}}} is unknown, so only its text is shown", fix)
        return [*it.at(f"{self._anchor(it)}{self._inline(it, it.argument)}\n"), *self.convert(it.body)]

    def _title_of(self, kind: str) -> str:
        return self.scope.catalogue.say.texts.get(f"box.{kind}") or _TITLES.get(kind, kind.capitalize())

    def _inline(self, it: Directive, text: str) -> str:
        return join(self.convert(it.at(text)))

    def _anchor(self, it: Directive, title: str = "", numbered: str = "", is_sphinx: bool = False) -> str:
        anchor = self.scope.define(it.label, title, numbered, is_sphinx)
        # Sphinx gives a name in this form the same id.
        has_its_own = is_sphinx and it.name != "math" and re.fullmatch(r"[a-z]+(-[a-z\d]+)*", it.label)
        return f"{anchor}\n\n" if anchor and not (self.scope.is_for_sphinx and has_its_own) else ""

    def _for_sphinx(self, it: Directive, anchor: str, body: Lines, keeps_name: bool = False) -> Lines:
        # Sphinx warns of a name that two pages use, and links to ours go by our own anchor.
        options = {key: value for key, value in it.options.items() if keeps_name or key not in ("name", "label")}
        written = replace(it, options=options, body=body).written(is_code=it.name in names.LITERAL)
        return [*it.at(anchor)[:-1], *written]

    def _box(self, it: Directive, anchor: str, title: str, body: Lines) -> Lines:
        classes = it.options.get("class", "").split()
        title = title and f"<strong>{markdown.inline_html(title)}</strong>"
        if it.name in names.FOLDED or {"dropdown", "toggle"} & set(classes):
            opening = f"<details {_alert('success')}{' open' * ('open' in it.options)}>\n<summary>{title}</summary>"
            return [*it.at(f"{anchor}{opening}\n"), *body, *it.at("\n</details>")]
        colour = next((names.ALERTS[kind] for kind in [*classes, it.name] if kind in names.ALERTS), "info")
        return [*it.at(f"{anchor}<div {_alert(colour)}>\n{title}\n"), *body, *it.at("\n</div>")]

    def admonition(self, it: Directive) -> Lines:
        title = self._title_of("dropdown" if it.name == "toggle" else it.name)
        if it.name in ("admonition", "dropdown", "toggle"):
            title = self._inline(it, it.argument) or title
        elif it.name.startswith(("version", "deprecated")):
            title = f"{title} {it.argument}"
        elif it.argument:
            it = replace(it, argument="", body=[*it.at(it.argument), *it.body])
        anchor = self._anchor(it, title)
        body = self.convert(it.body)
        # Sphinx refuses an empty one.
        if not self.scope.is_for_sphinx or not body:
            return self._box(it, anchor, title, body)
        if it.name == "hint" and "dropdown" not in it.options.get("class", ""):
            it = replace(it, options={**it.options, "class": f"{it.options.get('class', '')} dropdown".strip()})
        return self._for_sphinx(replace(it, argument=title) if it.name == "admonition" else it, anchor, body)

    def presented(self, it: Directive) -> Lines:
        """A slide or its notes, as the solutions edition shows them."""
        title = self._inline(it, it.argument)
        body = self.convert(it.body)
        if it.name == "slide":
            return notes.marked(self._box(replace(it, name="dropdown"), "", f"Slide: {title}".strip(": "), body))
        return notes.marked(self._box(it, "", "Speaker notes", [*it.at(title), *body] if title else body))

    def numbered(self, it: Directive) -> Lines:
        """An exercise, a solution, a theorem or the like."""
        kind = it.name.removeprefix("prf:").removesuffix("-start")
        subtitle = self._inline(it, it.argument)
        if it.name == "worked-out":
            exercise = self.scope.find(it.argument)
            kind = "solution"
            say = self.scope.catalogue.say
            numbered = say("box.solution_to", exercise=exercise.numbered) if exercise else say("box.solution")
            subtitle = ""
        elif kind == "proof" or "nonumber" in it.options:
            numbered = self._title_of(kind)
        else:
            numbered = self.scope.count(self._title_of(kind))
        title = f"{numbered} ({subtitle})" if subtitle else numbered
        anchor = self._anchor(it, numbered, numbered)
        body = self.convert(it.body)
        if not self.scope.is_for_sphinx or not body:
            return self._box(it, anchor, title, body)
        options = {"class": f"{kind} {it.options.get('class', '')}".strip()}
        return self._for_sphinx(replace(it, name="admonition", argument=title, options=options), anchor, body)

    def container(self, it: Directive) -> Lines:
        """What only arranges or frames its body."""
        has_title = it.name not in names.LAYOUTS
        title = self._inline(it, it.argument) if has_title else ""
        pictures = {
            key: self.scope.file_url(url) for key, url in it.options.items() if key.startswith("img-") and "." in url
        }
        anchor = self._anchor(it, title)
        body = self.convert(it.body)
        link = self._link_of(it)
        if self.scope.is_for_sphinx:
            options = {key: value for key, value in it.options.items() if not key.startswith("link")} | pictures
            body = [*body, *it.at(f"\n{link}")] if link else body
            return self._for_sphinx(replace(it, options=options, argument=title or it.argument), anchor, body)
        if it.name == "only" and not re.search(r"(?<!not )\bhtml\b|not latex", it.argument):
            return []
        if it.name in names.QUOTES:
            return [*it.at(anchor)[:-1], *((number, f"> {text}") for number, text in (*it.at(title), *body))]
        if it.name in names.BOXES:
            # These part a card's header and footer from its middle.
            body = [(number, "" if text.strip() in ("^^^", "+++") else text) for number, text in body]
            shown = [line for url in pictures.values() for line in it.at(f'<img src="{html.escape(url)}" alt="">\n')]
            return self._box(it, anchor, title, [*shown, *body, *(it.at(f"\n{link}") if link else [])])
        return [*it.at(anchor + (f"**{title}**\n" if title else "")), *body]

    def _link_of(self, it: Directive) -> str:
        target = it.options.get("link")
        kind = it.options.get("link-type", "url")
        if not target or kind == "url":
            return f"[{quoting.escape(target)}](<{target}>)" if target else ""
        return roles.reference(self.scope, kind, "", target, it.number)[0]

    def button(self, it: Directive) -> Lines:
        text = " ".join(join(it.body).split())
        if it.name == "button-ref":
            return it.at(roles.reference(self.scope, "any", text, it.argument, it.number)[0])
        is_outside = self.scope.is_for_sphinx and "://" in it.argument
        return it.written() if is_outside else it.at(f"[{text or quoting.escape(it.argument)}](<{it.argument}>)")

    def figure(self, it: Directive) -> Lines:
        picture = ""
        body = it.body
        if it.name == "figure-md":
            it = replace(it, options={**it.options, "name": it.argument or it.label})
            count = next((index for index, (_, text) in enumerate(body) if not text.strip()), len(body))
            picture = join(body[:count])
            body = trim(body[count:])
        elif it.name != "glue:figure":
            it = replace(it, argument=self.scope.file_url(it.argument))
        caption = self.convert(body)
        title = " ".join(join(caption).partition("\n\n")[0].split())
        numbered = self.scope.count_caption("caption.figure") if it.name != "image" and (caption or it.label) else ""
        anchor = self._anchor(it, markdown.plain(title), numbered, it.name != "image")
        if self.scope.is_for_sphinx:
            return self._for_sphinx(
                it, anchor, [*it.at(f"{picture}\n"), *caption] if picture else caption, it.name != "image"
            )
        if it.name == "glue:figure":
            picture = f"*(The output that a cell glues as {roles.glued(it.argument)}.)*"
        elif not picture:
            given = {"alt": markdown.plain(title)} if title else {}
            given |= {key: it.options[key] for key in ("alt", "width", "height") if key in it.options}
            picture = "".join(f' {key}="{html.escape(value)}"' for key, value in {"src": it.argument, **given}.items())
            picture = f"<img{picture}>"
        return [*it.at(f"{anchor}{picture}\n" + (f"\n**{numbered}**" if caption else "")), *caption]

    def table(self, it: Directive) -> Lines:
        title = self._inline(it, it.argument)
        numbered = self.scope.count_caption("caption.table") if title or it.label else ""
        anchor = self._anchor(it, markdown.plain(title), numbered, True)
        if it.name == "csv-table":
            # As a plain table, the links in its cells are seen.
            options = {key: it.options[key] for key in it.options.keys() & {"name", "class", "align"}}
            it = replace(it, name="table", options=options, body=tables.table(it, tables.rows_of_csv(it)))
        body = self.convert(it.body)
        if self.scope.is_for_sphinx:
            return self._for_sphinx(replace(it, argument=title), anchor, body, keeps_name=True)
        rows = tables.table(it, tables.rows_of_list(body)) if it.name == "list-table" else body
        return [*it.at(anchor + (f"**{numbered}** {title}\n" if title else "")), *(rows or body)]

    def code(self, it: Directive) -> Lines:
        caption = self._inline(it, it.options.get("caption", ""))
        numbered = self.scope.count_caption("caption.listing") if caption else ""
        anchor = self._anchor(it, markdown.plain(caption), numbered, bool(caption))
        if self.scope.is_for_sphinx and it.name in names.CODE and it.options and it.body:
            return self._for_sphinx(it, anchor, it.body, keeps_name=bool(caption))
        heading = anchor + (f"**{numbered}** {caption}\n\n" if caption else "")
        return [*it.at(heading)[:-1], *_fenced(it, it.argument if it.name in names.CODE else "")]

    def nested_cell(self, it: Directive) -> Lines:
        fix = "move it out of the block around it"
        self.scope.warn(it.number, "this cell is not at the top level, so it is shown and never run", fix, "stray-tag")
        return _fenced(it, "python" if it.name == "code-cell" else "")

    def diagram(self, it: Directive) -> Lines:
        where = "JupyterLab draws this diagram, but the site shows its source" if it.name == "mermaid" else ""
        problem = where or f"a {it.name} diagram cannot be drawn, so its source is shown"
        self.scope.warn(it.number, problem, "ship it as a picture", "undrawn-diagram")
        return [*it.at(self._anchor(it))[:-1], *_fenced(it, "text" if self.scope.is_for_sphinx else it.name)]

    def math(self, it: Directive) -> Lines:
        numbered = self.scope.count("Equation") if it.label else ""
        anchor = self._anchor(it, "", numbered, True)
        body = trim([*it.at(it.argument), *it.body])
        if self.scope.is_for_sphinx:
            options = {key: it.options[key] for key in it.options.keys() & {"nowrap"}}
            if it.label:
                options["label"] = it.label
            return self._for_sphinx(replace(it, argument="", options=options), anchor, body, keeps_name=True)
        # As in Sphinx, a blank line starts another equation, and & aligns.
        lines = [(number, text if text.strip() else r"\\") for number, text in body]
        if re.search(r"\\\\|&", join(lines)) and not re.search(r"\\begin\{", join(lines)):
            lines = [*it.at(r"\begin{aligned}"), *lines, *it.at(r"\end{aligned}")]
        tag = it.at(rf"\tag{{{numbered.split()[1]}}}") if numbered and r"\tag" not in join(lines) else []
        return [*it.at(f"{anchor}$$"), *lines, *tag, *it.at("$$")]

    def raw(self, it: Directive) -> Lines:
        # With no blank line and in a block, it is all HTML to Markdown too.
        lines = [line for line in it.body if line[1].strip()]
        return [*it.at("<div>"), *lines, *it.at("</div>")] if "html" in it.argument.split() else []

    def rst(self, it: Directive) -> Lines:
        if self.scope.is_for_sphinx:
            return it.written(is_code=True)
        from docutils.core import publish_parts
        from docutils.utils import SystemMessage

        settings = {"halt_level": 2, "warning_stream": False, "file_insertion_enabled": False, "_disable_config": True}
        # Sphinx has directives that docutils lacks.
        with suppress(SystemMessage):
            page = publish_parts(join(it.body), writer_name="html", settings_overrides=settings)["fragment"]
            return self.raw(replace(it, argument="html", body=it.at(page)))
        return _fenced(it, "rst")

    def glossary(self, it: Directive) -> Lines:
        plain: list[Line] = []
        indent = min(
            (len(text) - len(text.lstrip()) for _, text in it.body if text[:1].isspace() and text.strip()), default=0
        )
        for number, text in it.body:
            if text[:1].strip():
                term = text.partition(" : ")[0].strip()
                anchor = self.scope.define(f"term {markdown.plain(term)}", is_sphinx=True)
                plain += [(number, ""), (number, f"{anchor}**{term}**"), (number, "")]
            else:
                plain.append((number, text[indent:]))
        return self._for_sphinx(it, "", self.convert(it.body)) if self.scope.is_for_sphinx else self.convert(plain)

    def bibliography(self, it: Directive) -> Lines:
        kind = "footcite" if it.name.startswith("foot") else "cite"
        catalogue = self.scope.catalogue
        anchor = self.scope.define(f"{kind} list")
        self.scope.has_looked_up = True
        if self.scope.is_for_sphinx and catalogue.bibliography.works:
            return self._for_sphinx(replace(it, argument=""), f"{anchor}\n\n", it.body)
        is_local = kind == "footcite" or "docname" in it.options.get("filter", "")
        pages = [self.scope.document.path] if is_local else list(catalogue.titles)
        keys = {key for page in pages for key in catalogue.cited.get((kind, page), ())}
        works = sorted(work for key, work in catalogue.bibliography.works.items() if key in keys or "all" in it.options)
        return it.at("\n".join([anchor, "", *(f"- {work.reference}" for work in works)]))

    def glued(self, it: Directive) -> Lines:
        numbered = self.scope.count("Equation") if it.name == "glue:math" and it.label else ""
        anchor = self._anchor(replace(it, name="math"), "", numbered, True)
        if self.scope.is_for_sphinx:
            return self._for_sphinx(it, anchor, (), keeps_name=True)
        return it.at(f"{anchor}*(The output that a cell glues as {roles.glued(it.argument)}.)*")

    def unseen(self, it: Directive) -> Lines:
        anchor = self._anchor(it)
        is_kept = self.scope.is_for_sphinx and it.name in names.UNSEEN
        return self._for_sphinx(it, anchor, it.body) if is_kept else it.at(anchor)


def _alert(colour: str) -> str:
    """JupyterLab's alert-info and its like are faint in the dark theme, so a box has the page's text on a tint."""
    return f'class="alert" style="background-color: rgba({_TINTS[colour]}, 0.12); border-color: rgb({_TINTS[colour]})"'


def _fenced(it: Directive, language: str) -> Lines:
    ticks = quoting.fenced(join(it.body)).partition("\n")[0]
    return [*it.at(ticks + language), *it.body, *it.at(ticks)]


_METHODS = (
    ((*names.ALERTS, *names.FOLDED), DirectiveWriter.admonition),
    (("exercise", "exercise-start", "worked-out", *names.PROOFS), DirectiveWriter.numbered),
    ((*names.BOXES, *names.QUOTES, *names.TITLED, *names.LAYOUTS), DirectiveWriter.container),
    (names.PRESENTERS, DirectiveWriter.presented),
    (names.BUTTONS, DirectiveWriter.button),
    (("image", *names.FIGURES), DirectiveWriter.figure),
    (names.TABLES, DirectiveWriter.table),
    ((*names.CODE, "parsed-literal"), DirectiveWriter.code),
    (("code-cell", "raw-cell"), DirectiveWriter.nested_cell),
    (names.DIAGRAMS, DirectiveWriter.diagram),
    (("math",), DirectiveWriter.math),
    (("raw",), DirectiveWriter.raw),
    (("eval-rst",), DirectiveWriter.rst),
    (("glossary",), DirectiveWriter.glossary),
    (names.BIBLIOGRAPHIES, DirectiveWriter.bibliography),
    (names.GLUED, DirectiveWriter.glued),
    ((*names.UNSEEN, *names.REPLACED), DirectiveWriter.unseen),
)
