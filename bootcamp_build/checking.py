"""The `check` command, for a book and for any folder of notebooks."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bootcamp_build.book.load import load
from bootcamp_build.book.sources import root_above
from bootcamp_build.check import notebooks, rules
from bootcamp_build.diagnostics import Diagnostic, UsageError
from bootcamp_build.scan.tree import Tree


def check(path: Path, *, levels: Mapping[str, str] | None = None, with_urls: bool = False) -> list[Diagnostic]:
    """Every breach of a rule that can be found without running, in a book or in any folder of notebooks.

    Files are named relative to `path`, or to its folder. `levels` sets the severity of rules.
    """
    path = path.resolve()
    folder, root = path if path.is_dir() else path.parent, root_above(path)
    if root and (path in (root, root / "book.yml") or path.is_relative_to(root / "labs")):
        # Here, since a plain folder needs none of the products that this brings in.
        from bootcamp_build.steps import Course

        course = Course.of(load(root))
        tree, found, settings = course.tree, course.findings(), dict[str, str](course.book.config.rules)
    else:
        tree, found, settings = Tree.of_folder(folder), [], dict(rules.settings_in(folder))
    if unknown := rules.unknown(levels or {}):
        raise UsageError(*(f"{each.problem}; {each.fix}" for each in unknown))
    found += notebooks.findings(tree, with_urls=with_urls)
    graded = rules.graded(found, {**settings, **(levels or {})}, tree.root)
    inside = (each for each in graded if (tree.root / each.file).is_relative_to(path))
    return [replace(each, file=(tree.root / each.file).relative_to(folder).as_posix()) for each in inside]
