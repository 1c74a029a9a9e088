"""Read a link that goes through a route of Jupyter's server, such as /edit/lab1/main.c, as a link to its file."""

import posixpath
import re
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from bootcamp_build.folder import outputs
from bootcamp_build.folder.tree import Notebook, Tree
from bootcamp_build.formats import markdown
from bootcamp_build.formats.markdown import Link, Span

_ROUTE = re.compile(r"(?:/|(?:\.\./)*)(?:edit|view|files|notebooks|tree|lab/tree)/(?P<file>[^?#]+)(?P<rest>.*)")


def without_routes(tree: Tree) -> Tree:
    """Return the tree with a plain link in place of each of its notebooks' routes that leads to a file."""
    changed = {}
    for notebook in tree.notebooks:
        page = notebook.page
        edit = partial(_plain_link, tree, notebook)
        cells = tuple(
            cell.with_text(markdown.rewrite_links(cell.text, edit)) if cell.kind == "markdown" else cell
            for cell in page.cells
        )
        if [cell.text for cell in cells] != [cell.text for cell in page.cells]:
            changed[page.path] = replace(page, cells=cells)
    workspace = replace(tree.workspace, pages={**tree.workspace.pages, **changed})
    return replace(tree, workspace=workspace) if changed else tree


def _plain_link(tree: Tree, notebook: Notebook, link: Link) -> tuple[Span, str] | None:
    page = notebook.page.path
    route = _ROUTE.fullmatch(link.target)
    if not route or tree.workspace.has(link.path_from(page)):
        return None
    made = outputs.compile_globs(notebook.known_outputs)
    # The server may have been started in any folder above the notebook.
    for folder in PurePosixPath(page).parents:
        path = replace(link, target=route["file"]).path_from(posixpath.join(folder, "_"))
        if tree.workspace.has(path) or made.fullmatch(path):
            return link.retarget(markdown.url_from(page, path) + route["rest"])
    return None
