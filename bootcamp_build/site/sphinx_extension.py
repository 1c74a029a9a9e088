"""A Sphinx extension that makes a page show what JupyterLab shows."""

import html
import re
from typing import Any
from urllib.parse import unquote

from docutils import nodes
from sphinx.transforms import SphinxTransform

from bootcamp_build.site import FOOTER
from bootcamp_build.site.search import write_sections
from bootcamp_build.templating.compiled import CompiledTemplates

# The documents that Sphinx has begun, since a crash does not say in which it happened.
in_hand: list[str] = []
# The documents to read again. Sphinx would go by the files' times, and overlooks references between pages.
outdated: list[str] = []
_COMPILED = CompiledTemplates()


class _AsInJupyter(SphinxTransform):
    # Before docutils moves or refuses rules, and before Sphinx looks for pictures.
    default_priority = 200

    def apply(self, **_: Any) -> None:
        for rule in list(self.document.findall(nodes.transition)):
            rule.replace_self(nodes.raw("", '<hr class="docutils">', format="html"))
        for image in list(self.document.findall(nodes.image)):
            if re.match(r"(https?:)?//", image["uri"], re.I):
                # The site makes no outside request.
                link = nodes.reference("", image.get("alt") or "Picture", refuri=image["uri"])
                image.replace_self(
                    link if isinstance(image.parent, nodes.TextElement) else nodes.paragraph("", "", link)
                )
            elif not image["uri"].startswith("data:"):
                image["uri"] = unquote(image["uri"])


def _note_maths_in_html(app: Any, tree: Any) -> None:
    """Sphinx loads MathJax only on pages where it has seen a formula."""
    if any('class="math"' in raw.astext() for raw in tree.findall(nodes.raw)):
        app.env.get_domain("math").data["has_equations"][app.env.docname] = True


def _footer_last(app: Any, tree: Any) -> None:
    """MyST puts the footnotes at the very end."""
    if next(tree.findall(nodes.footnote), None):
        for footer in list(tree.findall(lambda node: isinstance(node, nodes.Element) and FOOTER in node["classes"])):
            footer.parent.remove(footer)
            tree.append(footer)


def _escape_titles(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """The theme prints these two raw."""
    for name in context.keys() & {"pagetitle", "root_title"}:
        context[name] = html.escape(re.sub(r"</?span>", "", str(context[name])))


def _prepare(app: Any) -> None:
    # Or reStructuredText could include any file of this machine.
    app.env.settings.update(file_insertion_enabled=False)
    app.builder.search = False
    app.builder.templates.environment.bytecode_cache = _COMPILED


def setup(app: Any) -> dict[str, bool]:
    app.add_transform(_AsInJupyter)
    app.connect("source-read", lambda app, name, source: in_hand.append(name))
    app.connect("env-updated", lambda app, env: in_hand.clear())
    app.connect("doctree-resolved", lambda app, tree, name: in_hand.append(name))
    app.connect("builder-inited", _prepare)
    app.connect("env-get-outdated", lambda app, env, added, changed, removed: outdated)
    # Sphinx would write the start page again with each lesson, for a table of contents that it does not show.
    app.connect("env-check-consistency", lambda app, env: env.files_to_rebuild.clear() if outdated else None)
    app.connect("doctree-resolved", write_sections, priority=900)
    app.connect("html-collect-pages", lambda app: [] if outdated else [("search", {}, "search.html")])
    app.connect("doctree-read", _note_maths_in_html, priority=900)
    app.connect("doctree-read", _footer_last, priority=900)
    app.connect("html-page-context", _escape_titles, priority=900)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
