"""Find dead links, pictures and anchors, and pictures with no alt text."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, groupby
from pathlib import PurePosixPath
from urllib.parse import quote, unquote

from bootcamp_build.analysis import outputs
from bootcamp_build.analysis.as_shown import as_shown
from bootcamp_build.analysis.commands import UNKNOWN
from bootcamp_build.analysis.tree import Tree
from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic, did_you_mean
from bootcamp_build.model.book import INCLUDE_FIX, Cell, Page, Workspace, is_within
from bootcamp_build.util import markdown
from bootcamp_build.util.markdown import Link

_WARNINGS = ("doubtful-link", "spaced-link", "lfs-pointer", "image-alt")
_SAFE_IN_ANCHORS = "/:?!,+&=@'"
_LFS_POINTER = b"version https://git-lfs."
_UNPACKS = r"unzip |gdown |tar (-?\w*x|--extract)"


@rule({"dead-link": "error", "dead-anchor": "error", **dict.fromkeys(_WARNINGS, "warning")}, stage="read")
def find_dead_links(tree: Tree) -> Iterator[Diagnostic]:
    for edition in tree.editions.values():
        yield from _check_links(replace(tree, workspace=edition))
    if not tree.book:
        shown = as_shown(tree)
        yield from (*shown.dead_includes, *_check_links(shown.tree))


def _check_links(tree: Tree) -> Iterator[Diagnostic]:
    resolver = _LinkResolver(tree)
    for page in tree.workspace.pages.values():
        for cell in page.prose:
            for link in markdown.links(cell.text):
                place = cell.finding("", "", "", cell.index_at(link.span[0]))
                written = cell.text[slice(*link.whole)]
                if fault := resolver.check(link, cell, page):
                    problem, fix, rule_id, right = fault
                    # From the bracket on, since a label may have been on another line.
                    old = cell.text[max(link.whole[0], link.span[0] - 2) : min(link.whole[1], link.span[1] + 1)]
                    old = old.strip("\n")
                    # Not if the same text is also in code or a comment, which the edit could not tell from it.
                    is_only_prose = markdown.prose_only(cell.text).count(old) == cell.text.count(old)
                    is_sure = right and link.target in written and is_only_prose
                    mend = (old, old.replace(link.target, right)) if is_sure else None
                    yield replace(place, problem=problem, fix=fix, rule=rule_id, target=link.target, mend=mend)
                if _lacks_alt_text(link, written):
                    misspelt = re.search(r"\salt[-_]text\s*=", written, re.I)
                    mend = (misspelt[0], " alt=") if misspelt else None
                    fix = "write alt=" if misspelt else "say what it shows"
                    yield replace(place, problem="the picture has no alt text", fix=fix, rule="image-alt", mend=mend)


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


# The problem, the advice, the rule, and the right target if that is certain.
_Fault = tuple[str, str, str, str]


class _LinkResolver:
    """Resolves local links. A book declares its cells' outputs; in a plain folder they are inferred."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._workspace = tree, tree.workspace

    def check(self, link: Link, cell: Cell, page: Page) -> _Fault | None:
        if link.target.startswith("attachment:"):
            if unquote(link.target.removeprefix("attachment:")) in map(unquote, cell.attachments):
                return None
            return f"dead link: the cell has no '{link.target}'", "paste the picture in again", "dead-link", ""
        if link.target.startswith("file:"):
            return f"dead link: '{link.target}' leads outside the book", "ship the file with the lab", "dead-link", ""
        if (badge := self._tree.badges.get(link.target)) and not self._exists(badge):
            moved = self._by_name.get(posixpath.basename(badge).lower(), ())
            fix = (
                f"it is at '{moved[0]}'" if moved else did_you_mean(badge, self._workspace.pages, "correct its address")
            )
            return f"dead link: the Colab badge opens '{badge}', which does not exist", fix, "dead-link", ""
        if not link.is_local:
            return None
        if not link.target:
            return "dead link: it has no target", "give it one", "dead-link", ""
        if not self._exists(path := link.path_from(page.path)):
            return self._explain_missing(link, path, page)
        if not self._tree.book and " " in link.target and not link.in_html and cell.text[link.span[0]] != "<":
            problem = f"'{link.target}' holds a space, so it is shown as text"
            return problem, "write %20", "spaced-link", link.target.replace(" ", "%20")
        if link.embeds and self._workspace.files.get(path, b"").startswith(_LFS_POINTER):
            return f"'{link.target}' is a Git LFS pointer, and not the file", "run `git lfs pull`", "lfs-pointer", ""
        target = self._workspace.pages.get(path)
        if target and link.anchor not in ("", "top") and link.anchor not in target.anchors:
            if re.sub(r"-\d+$", "", link.anchor) in target.anchors and not self._tree.book:
                return None  # GitHub's name for a heading that is repeated
            anchors = (f"#{name}" for name in target.anchors)
            fix = did_you_mean(f"#{link.anchor}", anchors, "link to one of its headings")
            same = {id for name, id in target.anchors.items() if name.lower() == link.anchor.lower()}
            right = f"{link.target.partition('#')[0]}#{quote(same.pop(), _SAFE_IN_ANCHORS)}" if len(same) == 1 else ""
            return f"dead link: {posixpath.basename(path)} has no heading '#{link.anchor}'", fix, "dead-anchor", right
        return None

    def _exists(self, path: str) -> bool:
        if self._workspace.has(path) or self._tree.book:
            return self._workspace.has(path)
        if path.startswith("/"):
            return self._workspace.has(path.lstrip("/") or ".")
        # Not all is listed: what lies above the folder, behind a link, or in an empty folder.
        parent, name = os.path.split(os.path.normpath(self._tree.root / path))
        is_there = "\0" not in path and os.path.exists(f"{parent}/{name}") and name in os.listdir(parent)
        return is_there or bool(self._output_pattern.fullmatch(path))

    def _explain_missing(self, link: Link, path: str, page: Page) -> _Fault:
        problem, folder = f"dead link: '{link.target}' does not exist", posixpath.dirname(page.path) or "."
        labs = self._tree.book.labs if self._tree.book else ()
        if is_within(path, (f"{lab.id}/{name}" for lab in labs for name in lab.ignored)):
            return f"dead link: '{link.target}' is not shipped, since git ignores it", INCLUDE_FIX, "dead-link", ""
        if right := self._find_correction(link, path, page):
            return problem, f"did you mean '{right}'?", "dead-link", right
        if self._tree.book and path.startswith(("/", "../")):
            return problem, "it leads outside the book, so ship the file with the lab", "dead-link", ""
        name = posixpath.basename(path.replace("\\", "/")).lower()
        if elsewhere := self._by_name.get(name):
            nearest = max(elsewhere, key=lambda other: -posixpath.relpath(other, folder).count("../"))
            return problem, f"did you mean '{posixpath.relpath(nearest, folder)}'?", "dead-link", ""
        if not self._tree.book and (doubt := self._explain_doubt(link, path, page)):
            return f"'{link.target}' does not exist, but {doubt}", "check it by hand", "doubtful-link", ""
        siblings = self._by_folder.get(posixpath.dirname(path), ())
        beside = [posixpath.relpath(each, folder) for each in siblings if each != page.path]
        add = "add the file, or list it under 'outputs' if the lesson makes it" if self._tree.book else "add the file"
        return problem, did_you_mean(link.target, beside[:500], add), "dead-link", ""

    def _find_correction(self, link: Link, path: str, page: Page) -> str:
        if link.target.startswith("www."):
            return f"https://{link.target}"
        inner = replace(link, target=link.target[1:-1])
        if re.fullmatch(r"\(.+\)", link.target) and (not inner.is_local or self._exists(inner.path_from(page.path))):
            return inner.target
        undoubled = re.sub(r"(^|/)([^/]+)/\2/", r"\1\2/", path)
        namesakes = self._by_name.get(posixpath.basename(path).lower(), ())
        same = [each for each in namesakes if each.lower() == path.lower()]
        found = same or ([undoubled] if self._workspace.has(undoubled) else [])
        anchor = link.target.removeprefix(re.split("[?#]", link.target)[0])
        return markdown.url_from(page.path, found[0]) + anchor if len(found) == 1 else ""

    def _explain_doubt(self, link: Link, path: str, page: Page) -> str:
        if path.startswith("/") and not posixpath.splitext(path)[1]:
            return "it may be a route of the server"
        if re.search(r"\{\{|\$\{|<\w+>", link.target):
            return "it may be filled in later"
        notebook = next((each for each in self._tree.notebooks if each.page is page), None)
        if not notebook or path.endswith(".ipynb"):
            return ""
        name = posixpath.basename(path)
        if "." in name and any(name in cell.text for cell in page.code):
            return "a cell names it, and may make it"
        may_be_made = outputs.compile_globs(notebook.makes)
        if any(may_be_made.fullmatch(str(each)) for each in (path, *PurePosixPath(path).parents[:-1])):
            return "a cell makes a file or a folder of such a name"
        unpacks = [each for each in notebook.commands if re.match(_UNPACKS, " ".join(each.words))]
        is_beneath = any(each.folder == "." or path.startswith(f"{each.folder}/") for each in unpacks)
        return "a cell unpacks an archive, which may hold it" if is_beneath and not link.embeds else ""

    @cached_property
    def _outputs(self) -> set[str]:
        return {each for notebook in self._tree.notebooks for each in notebook.known_outputs}

    @cached_property
    def _output_pattern(self) -> re.Pattern[str]:
        return outputs.compile_globs(self._outputs)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        known = [] if self._tree.book else [each for each in self._outputs if UNKNOWN not in each]
        for path in dict.fromkeys([*self._workspace.files, *self._workspace.outputs, *sorted(known)]):
            found.setdefault(posixpath.basename(path).lower(), []).append(path)
        return found

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        paths = sorted(chain.from_iterable(self._by_name.values()), key=posixpath.dirname)
        return {folder: list(inside) for folder, inside in groupby(paths, posixpath.dirname)}


def _lacks_alt_text(link: Link, written: str) -> bool:
    if link.in_html:
        return written.lower().startswith("<img") and not re.search(r"\salt\s*=", written, re.I)
    return link.embeds and link.label is not None and not link.label.strip()
