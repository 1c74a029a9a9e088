"""Find notebooks that cannot be read, or that do not follow nbformat's schema."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.folder.tree import Tree
from bootcamp_build.model.cells import Cell


@rule({"unreadable-notebook": "error", "invalid-notebook": "warning"}, scope="folder")
def find_invalid_notebooks(tree: Tree) -> Iterator[Diagnostic]:
    yield from (replace(fault, rule="unreadable-notebook") for fault in tree.unreadable.values())
    for path, notebook in tree.json.items():
        fault = _validate(notebook)
        if fault:
            index, problem = fault
            place = Cell("raw", path, ()) if index is None else tree.workspace.pages[path].cells[index]
            yield place.finding(f"invalid nbformat: {problem}", "open and save it in JupyterLab", "invalid-notebook")


def _validate(notebook: Mapping[str, Any]) -> tuple[int | None, str] | None:
    """Return the first problem, after the index of its cell if it has one."""
    import nbformat  # slow to import, and a book does not need it

    minor = notebook.get("nbformat_minor")
    if not isinstance(minor, int) or minor < 0:
        return None, "it has no nbformat_minor"
    if minor > nbformat.current_nbformat_minor:
        return None
    # Unlike validate(), this does not repair cell ids in place.
    error = next(nbformat.validator.iter_validate(notebook, version=4, version_minor=minor), None)
    if error:
        path = list(error.relative_path)
        where = f"in format 4.{minor}, {'.'.join(map(str, path)) or 'the notebook'}"
        return path[1] if path[:1] == ["cells"] else None, f"{where}: {error.message:.200}"
    ids = [cell.get("id") for cell in notebook["cells"]]
    return next(((n, f"two cells have the id '{id}'") for n, id in enumerate(ids) if id and id in ids[:n]), None)
