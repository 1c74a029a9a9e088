"""The rules that apply to any notebooks, in a book or not."""

import multiprocessing
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor

from bootcamp_build.analysis.tree import Tree
from bootcamp_build.check import links, names, packages, portability, seeds, structure, urls, validity
from bootcamp_build.diagnostics import Diagnostic

Check = Callable[[Tree], Iterable[Diagnostic]]

_WORTH_A_SECOND_PROCESS = 50
# A forked child finds its work here, so that the tree need not be sent to it.
_inherited: list[tuple[Tree, Sequence[Check]]] = []


def findings(tree: Tree, with_ruff: bool = True, with_urls: bool = False) -> list[Diagnostic]:
    """A book's links are checked whenever it is read, and its contents, footers and format are ours."""
    of_code: list[Check] = [portability.unportable, portability.mismatched_bases, seeds.unseeded, names.unexpanded]
    if with_ruff and tree.notebooks:
        of_code.append(names.by_ruff)
    of_prose: list[Check] = [structure.unlinked_files]
    if with_urls:
        of_prose.append(urls.dead_urls)
    if not tree.book:
        of_prose += [links.dead_links, structure.orphans, structure.missing_footers, validity.invalid_notebooks]
    if tree.book or len(tree.notebooks) < _WORTH_A_SECOND_PROCESS:
        return [*_apply(tree, of_prose + of_code), *(packages.unlisted(tree.book) if tree.book else ())]
    _inherited[:] = [(tree, of_prose)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        elsewhere = pool.submit(_apply_inherited)
        return _apply(tree, of_code) + elsewhere.result()


def _apply(tree: Tree, checks: Sequence[Check]) -> list[Diagnostic]:
    return [finding for check in checks for finding in check(tree)]


def _apply_inherited() -> list[Diagnostic]:
    return _apply(*_inherited[0])
