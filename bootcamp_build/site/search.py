"""Take each section's text from Sphinx, for a search that lands on sections. Sphinx's own knows only pages."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from docutils import nodes

from bootcamp_build.labkit._system.files import to_json, write_atomically
from bootcamp_build.site import SECTIONS_FOLDER, UNSEARCHED

# What stands in one of these is indexed under that kind. Authors stress a term where they define it.
_KINDS = {nodes.title: "title", nodes.literal_block: "code", nodes.emphasis | nodes.strong | nodes.term: "stressed"}
_SILENT = nodes.raw | nodes.comment | nodes.math | nodes.math_block | nodes.system_message
_SILENT_CLASSES = {UNSEARCHED, f"tag_{UNSEARCHED}"}


def write_sections(app: Any, tree: Any, name: str) -> None:
    sections = []
    is_listing = str(app.env.doc2path(name)).endswith(".md")
    for section in tree.findall(nodes.section):
        texts: dict[str, list[str]] = defaultdict(list)
        _collect(section, "text", texts)
        joined = {kind: " ".join("".join(parts).split()) for kind, parts in texts.items()}
        url = app.builder.get_target_uri(name)
        page = app.env.titles[name].astext()
        sections.append({"url": url, "id": section["ids"][0], "page": page, "isListing": is_listing, **joined})
    write_atomically(Path(app.outdir, SECTIONS_FOLDER, f"{name}.json"), to_json(sections))


def _collect(parent: Any, kind: str, texts: dict[str, list[str]]) -> None:
    for node in parent.children:
        if isinstance(node, nodes.Text):
            texts["text" if kind == "stressed" else kind].append(str(node))
            if kind == "stressed":
                texts["stressed"].append(f"{node} ")
        elif not isinstance(node, nodes.section | _SILENT) and _SILENT_CLASSES.isdisjoint(node["classes"]):
            own = next((name for types, name in _KINDS.items() if isinstance(node, types)), kind)
            is_box_title = own == "title" and not isinstance(parent, nodes.section)
            own = kind if kind != "text" or is_box_title else own
            _collect(node, own, texts)
            if not isinstance(node, nodes.Inline):
                texts["text" if own == "stressed" else own].append(" ")
