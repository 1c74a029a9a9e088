"""Find dead links, pictures and anchors, and pictures with no alt text."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bootcamp_build.check.book_tree import BookTree
from bootcamp_build.check.link_targets import BookLinks, FolderLinks, LinkResolver
from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic, Severity
from bootcamp_build.folder import toc
from bootcamp_build.folder.as_shown import as_shown
from bootcamp_build.folder.routes import without_routes
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats import markdown
from bootcamp_build.formats.markdown import Link
from bootcamp_build.model.pages import Workspace

_CHANGELOG = re.compile(r"(^|/)(changelog|changes|release[-_]notes)\.md$", re.I)
_WARNINGS = ("doubtful-link", "spaced-link", "lfs-pointer", "image-alt")
_RULES: dict[str, Severity] = {"dead-link": "error", "dead-anchor": "error", **dict.fromkeys(_WARNINGS, "warning")}


@rule(_RULES, scope="book", stage="read")
def find_dead_links_in_a_book(tree: BookTree) -> Iterator[Diagnostic]:
    for edition in tree.editions.values():
        yield from _check_links(BookLinks(replace(tree, workspace=edition)))


@rule(_RULES, scope="folder", stage="read")
def find_dead_links_in_a_folder(tree: Tree) -> Iterator[Diagnostic]:
    shown = as_shown(without_routes(tree))
    yield from shown.dead_includes
    for path in (path for path in tree.paths if posixpath.basename(path) in toc.FILE_NAMES):
        yield from toc.dead_entries(tree.text(path) or "", path, tree.paths)
    # A changelog names files as they once were.
    yield from (each for each in _check_links(FolderLinks(shown.tree)) if not _CHANGELOG.search(each.file))


def with_one_lfs_pointer(findings: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Drop each `lfs-pointer` but the first, since one command fetches them all."""
    first = next((each for each in findings if each.rule == "lfs-pointer"), None)
    return [each for each in findings if each.rule != "lfs-pointer" or each is first]


def _check_links(resolver: LinkResolver) -> Iterator[Diagnostic]:
    tree = resolver.tree
    for page in tree.workspace.pages.values():
        for cell in page.prose:
            for link in markdown.links(cell.text):
                place = cell.finding("", "", "", cell.index_at(link.span[0]))
                written = cell.text[slice(*link.whole)]
                fault = resolver.check(link, cell, page)
                if fault:
                    problem, fix, rule_id, right = fault
                    # From the bracket on, since a label may have been on another line.
                    old = cell.text[max(link.whole[0], link.span[0] - 2) : min(link.whole[1], link.span[1] + 1)]
                    old = old.strip("\n")
                    # Not if the same text is also in code or a comment, which the edit could not tell from it.
                    is_only_prose = markdown.prose_only(cell.text).count(old) == cell.text.count(old)
                    is_sure = right and link.target in written and is_only_prose
                    replacement = (old, old.replace(link.target, right)) if is_sure else None
                    yield replace(
                        place, problem=problem, fix=fix, rule=rule_id, target=link.target, replacement=replacement
                    )
                if _lacks_alt_text(link, written):
                    misspelt = re.search(r"\salt[-_]text\s*=", written, re.I)
                    replacement = (misspelt[0], " alt=") if misspelt else None
                    fix = "write alt=" if misspelt else "say what it shows"
                    yield replace(
                        place, problem="the picture has no alt text", fix=fix, rule="image-alt", replacement=replacement
                    )


def with_linked_labs(workspace: Workspace, lab_ids: Iterable[str]) -> set[str]:
    """Return these labs, and every lab that their authors' text links to, directly or not."""
    found = set(lab_ids)
    waiting = [page for page in workspace.pages.values() if page.lab]
    # Once every lab is found, no links need be parsed.
    while (pages := [page for page in waiting if page.path.partition("/")[0] in found]) and len(pages) < len(waiting):
        waiting = [page for page in waiting if page.path.partition("/")[0] not in found]
        found |= {
            link.path_from(page.path).partition("/")[0]
            for page in pages
            for cell in page.prose
            if cell.file.startswith("labs/")
            for link in markdown.links(cell.text)
            if link.is_local
        }
    return found


def _lacks_alt_text(link: Link, written: str) -> bool:
    if link.in_html:
        return written.lower().startswith("<img") and not re.search(r"\salt\s*=", written, re.I)
    return link.embeds and link.label is not None and not link.label.strip()
