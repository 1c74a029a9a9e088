"""What converting one page needs to know of the whole book: its pages, labels, numbers and sources."""

import html
import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bootcamp_build.book.myst.citations import Bibliography
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats import markdown
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model.cells import Cell


class Document(NamedTuple):
    """A page at its place among the others. A path that starts with / is looked for in `top`."""

    path: str
    top: str
    title: str
    cells: Sequence[Cell]
    variant: str = ""


class Target(NamedTuple):
    """What a label names. `numbered` is how it is referred to, as in "Fig. 2", and `is_sphinx` if Sphinx counts it."""

    page: str
    anchor: str
    title: str = ""
    numbered: str = ""
    is_sphinx: bool = False


@dataclass
class Catalogue:
    """All that a page may refer to. As in LaTeX, a first pass fills it, and a second one reads it.

    Sphinx does not get the pages that are `left_out`, so references to them cannot be left to it.
    """

    titles: Mapping[str, str]
    files: Collection[str]
    bibliography: Bibliography
    left_out: Collection[str] = ()
    # The path that each variant's page would have with no variants.
    families: Mapping[str, str] = field(default_factory=dict)
    say: Words = field(default_factory=Words)
    targets: dict[str, list[Target]] = field(default_factory=lambda: defaultdict(list))
    # The keys that each page cites, under "cite" and "footcite".
    cited: dict[tuple[str, str], dict[str, None]] = field(default_factory=lambda: defaultdict(dict))


@dataclass
class Scope:
    """One page's conversion. `counts` runs on through the book, and `file` is that of the cell in hand."""

    document: Document
    catalogue: Catalogue
    counts: Counter[str]
    is_first_pass: bool
    is_for_sphinx: bool = False
    file: str = ""
    has_looked_up: bool = False
    findings: list[Diagnostic] = field(default_factory=list)
    footnotes: dict[str, int] = field(default_factory=dict)

    def warn(self, line: int, problem: str, fix: str, rule: str = "unknown-directive") -> None:
        self.findings.append(Diagnostic(self.file, line, problem, fix, rule))

    def count(self, kind: str) -> str:
        self.counts[kind] += 1
        return f"{kind} {self.counts[kind]}"

    def count_caption(self, key: str) -> str:
        return self.count(self.catalogue.say(key))

    def define(self, label: str, title: str = "", numbered: str = "", is_sphinx: bool = False) -> str:
        """Note a label, and return its anchor."""
        anchor = "-".join(label.split())
        if label and self.is_first_pass:
            is_sphinx &= self.document.path not in self.catalogue.left_out
            self.catalogue.targets[label.lower()].append(Target(self.document.path, anchor, title, numbered, is_sphinx))
        return f'<a id="{html.escape(anchor)}"></a>' if label else ""

    def find(self, label: str) -> Target | None:
        """Of labels with one name, take this page's, then this lab's, then this variant's, then the first."""
        self.has_looked_up = True
        path = self.document.path
        top = f"{self.document.top}/"
        found = self.catalogue.targets.get(" ".join(label.lower().split()), ())
        ending = f"-{self.document.variant}.ipynb"

        def distance(each: Target) -> tuple[bool, ...]:
            return each.page != path, not each.page.startswith(top), not each.page.endswith(ending)

        return min(found, key=distance, default=None)

    def url_of(self, target: Target) -> str:
        return markdown.url_from(self.document.path, target.page, target.anchor)

    def path_of(self, written: str) -> str:
        folder = self.document.top if written.startswith("/") else posixpath.dirname(self.document.path)
        return posixpath.normpath(posixpath.join(folder, written.lstrip("/")))

    def find_page(self, written: str) -> str | None:
        """Find the page that is named with or without its suffix."""
        path = self.path_of(written)
        stem = path.removesuffix(".md")
        names = (path, f"{stem}.ipynb", f"{stem}.md", f"{stem}-{self.document.variant}.ipynb")
        variants = (each for each, family in self.catalogue.families.items() if family == f"{stem}.ipynb")
        return next((each for each in names if each in self.catalogue.titles), None) or next(variants, None)

    def file_url(self, written: str) -> str:
        """Return a file's address from this page. As in Sphinx, `logo.*` is whichever picture there is."""
        link = markdown.Link(written, (0, 0), (0, 0), True)
        if not link.is_local:
            return written
        path = self.path_of(link.path_from("") if "%" in written else written)
        if path.endswith(".*"):
            pictures = (path[:-1] + suffix for suffix in ("svg", "png", "gif", "jpg", "jpeg"))
            path = next((each for each in pictures if each in self.catalogue.files), path)
        return markdown.url_from(self.document.path, path) if not path.startswith("..") else written
