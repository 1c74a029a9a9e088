"""Tell whether a local link leads anywhere, and if not, what its author may have meant."""

import os
import posixpath
import re
from dataclasses import replace
from functools import cached_property
from itertools import chain, groupby
from pathlib import PurePosixPath
from urllib.parse import quote, unquote

from bootcamp_build.check.book_tree import BookTree
from bootcamp_build.diagnostics import did_you_mean
from bootcamp_build.folder import outputs
from bootcamp_build.folder.as_shown import top_of
from bootcamp_build.folder.commands import UNKNOWN
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats import languages, markdown
from bootcamp_build.formats.markdown import Link
from bootcamp_build.formats.names import is_within
from bootcamp_build.model.book import INCLUDE_FIX
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.pages import Page

_SAFE_IN_ANCHORS = "/:?!,+&=@'"
_LFS_POINTER = b"version https://git-lfs."
_HOST = re.compile(r"[\w-]+(\.[\w-]+)*\.(com|org|net|edu|gov|io)(/|$)")
_MAIL = re.compile(r"[\w.+-]+@[a-z][\w-]*(\.[\w-]+)+", re.I)
_ENCLOSED = re.compile(r"""\(.+\)|\[.+\]|".+"|'.+'""")
_TEMPLATE = re.compile(r"\{[{%]|\$\{|<\w+>")
_UNPACKS = r"unzip |gdown |tar (-?\w*x|--extract)"

# The problem, the advice, the rule, and the right target if that is certain.
_Fault = tuple[str, str, str, str]


class LinkResolver:
    """What a book and a folder have in common."""

    _ADVICE = "add the file"

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._workspace = tree.workspace

    def check(self, link: Link, cell: Cell, page: Page) -> _Fault | None:
        if link.target.startswith("attachment:"):
            if unquote(link.target.removeprefix("attachment:")) in map(unquote, cell.attachments):
                return None
            return f"dead link: the cell has no '{link.target}'", "paste the picture in again", "dead-link", ""
        if link.target.startswith("file:"):
            return f"dead link: '{link.target}' leads outside the book", "ship the file with the lab", "dead-link", ""
        badge = self.tree.badges.get(link.target)
        if badge and not self._exists(badge):
            moved = self._by_name.get(posixpath.basename(badge).lower(), ())
            fix = (
                f"it is at '{moved[0]}'" if moved else did_you_mean(badge, self._workspace.pages, "correct its address")
            )
            return f"dead link: the Colab badge opens '{badge}', which does not exist", fix, "dead-link", ""
        if not link.is_local:
            return None
        if not link.target:
            return "dead link: it has no target", "give it one", "dead-link", ""
        path = link.path_from(page.path)
        if not self._exists(path):
            return self._explain_missing(link, path, page)
        return self._check_target(link, cell, path)

    def _check_target(self, link: Link, cell: Cell, path: str) -> _Fault | None:
        if link.embeds and self._workspace.files.get(path, b"").startswith(_LFS_POINTER):
            return f"'{link.target}' is a Git LFS pointer, and not the file", "run `git lfs pull`", "lfs-pointer", ""
        target = self._workspace.pages.get(path)
        if target and link.anchor not in ("", "top") and not self._has_anchor(target, link.anchor):
            anchors = (f"#{name}" for name in target.anchors)
            fix = did_you_mean(f"#{link.anchor}", anchors, "link to one of its headings")
            same = {id for name, id in target.anchors.items() if name.lower() == link.anchor.lower()}
            right = f"{link.target.partition('#')[0]}#{quote(same.pop(), _SAFE_IN_ANCHORS)}" if len(same) == 1 else ""
            return f"dead link: {posixpath.basename(path)} has no heading '#{link.anchor}'", fix, "dead-anchor", right
        return None

    def _exists(self, path: str) -> bool:
        return self._workspace.has(path)

    def _has_anchor(self, page: Page, anchor: str) -> bool:
        return anchor in page.anchors

    def _is_outside(self, path: str) -> bool:
        return False

    def _explain_doubt(self, link: Link, path: str, page: Page) -> str:
        return ""

    def _inferred_outputs(self) -> list[str]:
        return []

    def _explain_missing(self, link: Link, path: str, page: Page) -> _Fault:
        problem = f"dead link: '{link.target}' does not exist"
        folder = posixpath.dirname(page.path) or "."
        right = self._find_correction(link, path, page)
        if right:
            return problem, f"did you mean '{right}'?", "dead-link", right
        if self._is_outside(path):
            return problem, "it leads outside the book, so ship the file with the lab", "dead-link", ""
        name = posixpath.basename(path.replace("\\", "/")).lower()
        elsewhere = self._by_name.get(name)
        if elsewhere:
            nearest = max(elsewhere, key=lambda other: _nearness(other, path, folder))
            return problem, f"did you mean '{posixpath.relpath(nearest, folder)}'?", "dead-link", ""
        if _MAIL.fullmatch(link.target):
            return problem, f"did you mean 'mailto:{link.target}'?", "dead-link", ""
        if _HOST.match(link.target):
            return problem, f"did you mean 'https://{link.target}'?", "dead-link", ""
        doubt = self._explain_doubt(link, path, page)
        if doubt:
            return _doubtful(link, doubt)
        siblings = self._by_folder.get(posixpath.dirname(path), ())
        beside = [posixpath.relpath(each, folder) for each in siblings if each != page.path]
        return problem, did_you_mean(link.target, beside[:500], self._ADVICE), "dead-link", ""

    def _find_correction(self, link: Link, path: str, page: Page) -> str:
        if link.target.startswith("www."):
            return f"https://{link.target}"
        inner = replace(link, target=link.target[1:-1])
        if _ENCLOSED.fullmatch(link.target) and (not inner.is_local or self._exists(inner.path_from(page.path))):
            return inner.target
        undoubled = re.sub(r"(^|/)([^/]+)/\2/", r"\1\2/", path)
        namesakes = self._by_name.get(posixpath.basename(path).lower(), ())
        same = [each for each in namesakes if each.lower() == path.lower()]
        found = same or ([undoubled] if self._workspace.has(undoubled) else [])
        anchor = link.target.removeprefix(re.split("[?#]", link.target)[0])
        return markdown.url_from(page.path, found[0]) + anchor if len(found) == 1 else ""

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in dict.fromkeys([*self._workspace.files, *self._workspace.outputs, *self._inferred_outputs()]):
            found.setdefault(posixpath.basename(path).lower(), []).append(path)
        return found

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        paths = sorted(chain.from_iterable(self._by_name.values()), key=posixpath.dirname)
        return {folder: list(inside) for folder, inside in groupby(paths, posixpath.dirname)}


def _doubtful(link: Link, doubt: str) -> _Fault:
    return f"'{link.target}' does not exist, but {doubt}", "check it by hand", "doubtful-link", ""


def _nearness(other: str, path: str, folder: str) -> tuple[int, int]:
    """Prefer the namesake that is fewest folders up, and then the one whose path ends as the link's does."""
    climbs = posixpath.relpath(other, folder).count("../")
    common_ending = posixpath.commonprefix([other[::-1], path[::-1]])
    return -climbs, len(common_ending)


class BookLinks(LinkResolver):
    """A book declares what its cells make, and ships all else that it links to."""

    _ADVICE = "add the file, or list it under 'outputs' if the lesson makes it"

    def __init__(self, tree: BookTree) -> None:
        super().__init__(tree)
        self._ignored = [f"{lab.id}/{name}" for lab in tree.book.labs for name in lab.ignored]

    def _is_outside(self, path: str) -> bool:
        return path.startswith(("/", "../"))

    def _explain_missing(self, link: Link, path: str, page: Page) -> _Fault:
        if is_within(path, self._ignored):
            return f"dead link: '{link.target}' is not shipped, since git ignores it", INCLUDE_FIX, "dead-link", ""
        return super()._explain_missing(link, path, page)


class FolderLinks(LinkResolver):
    """A folder is shown as it is written, and what its cells make can only be inferred."""

    def _check_target(self, link: Link, cell: Cell, path: str) -> _Fault | None:
        if " " in link.target and not link.in_html and cell.text[link.span[0]] != "<":
            problem = f"'{link.target}' holds a space, so it is shown as text"
            return problem, "write %20", "spaced-link", link.target.replace(" ", "%20")
        return super()._check_target(link, cell, path)

    def _explain_missing(self, link: Link, path: str, page: Page) -> _Fault:
        if _TEMPLATE.search(link.target) or self._is_for_a_site_generator(path, page):
            return _doubtful(link, "a site's generator may fill it in or move it")
        return super()._explain_missing(link, path, page)

    def _is_for_a_site_generator(self, path: str, page: Page) -> bool:
        """Return whether the page has front matter, or the link leads to `x` or `x.html` where only `x.md` exists."""
        # Notebooks and the pages of a Jupyter Book have links that we can follow.
        if page.path in self.tree.metadata or top_of(self.tree, page.path) is not None:
            return False
        sources = (path.removesuffix(".html") + suffix for suffix in (".md", ".rst", ".ipynb"))
        has_front_matter = any(cell.text.startswith("---\n") for cell in page.cells[:1])
        return has_front_matter or any(map(self._workspace.has, sources))

    def _has_anchor(self, page: Page, anchor: str) -> bool:
        # A viewer's setting, such as Colab's scrollTo=, names no heading.
        if re.match(r"[\w-]+=", anchor):
            return True
        # In a Marp deck, a number names a slide.
        if anchor.isdigit() and re.search(r"^marp: *true", self.tree.text(page.path) or "", re.M):
            return True
        # GitHub numbers a heading that is repeated.
        return anchor in page.anchors or re.sub(r"-\d+$", "", anchor) in page.anchors

    def _inferred_outputs(self) -> list[str]:
        return sorted(each for each in self._outputs if UNKNOWN not in each)

    def _exists(self, path: str) -> bool:
        if self._workspace.has(path):
            return True
        if path.startswith("/"):
            return self._workspace.has(path.lstrip("/") or ".")
        # Not all is listed: what lies above the folder, behind a link, or in an empty folder.
        parent, name = os.path.split(os.path.normpath(self.tree.root / path))
        is_there = "\0" not in path and os.path.exists(f"{parent}/{name}") and name in os.listdir(parent)
        return is_there or bool(self._output_pattern.fullmatch(path))

    def _explain_doubt(self, link: Link, path: str, page: Page) -> str:
        if path.startswith(("/", "../")) and not posixpath.splitext(path)[1]:
            return "it may be a route of the server"
        notebook = next((each for each in self.tree.notebooks if each.page is page), None)
        if not notebook or path.endswith(".ipynb"):
            return ""
        name = posixpath.basename(path)
        if "." in name and any(name in cell.text for cell in page.code):
            return "a cell names it, and may make it"
        may_be_made = outputs.compile_globs(notebook.makes)
        if any(may_be_made.fullmatch(str(each)) for each in (path, *PurePosixPath(path).parents[:-1])):
            return "a cell makes a file or a folder of such a name"
        has_no_folder = not self._exists(posixpath.dirname(path) or ".")
        if notebook.scripts and has_no_folder and not link.embeds and not languages.is_code(path):
            return "a cell runs a script, which may make its folder"
        unpacks = [each for each in notebook.commands if re.match(_UNPACKS, " ".join(each.words))]
        is_beneath = any(each.folder == "." or path.startswith(f"{each.folder}/") for each in unpacks)
        return "a cell unpacks an archive, which may hold it" if is_beneath and not link.embeds else ""

    @cached_property
    def _outputs(self) -> set[str]:
        return {each for notebook in self.tree.notebooks for each in notebook.known_outputs}

    @cached_property
    def _output_pattern(self) -> re.Pattern[str]:
        return outputs.compile_globs(self._outputs)
