"""Convert a book's pages from MyST, with their references to one another resolved."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bootcamp_build.book.myst import roles
from bootcamp_build.book.myst.blocks import Directive, Edit, Fence, Lines, Source, trim
from bootcamp_build.book.myst.citations import Bibliography
from bootcamp_build.book.myst.directives import DirectiveWriter
from bootcamp_build.book.myst.normal import Normalizer
from bootcamp_build.book.myst.scope import Catalogue, Document, Scope
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats import markdown, quoting
from bootcamp_build.formats.markdown_syntax import elements
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model.cells import Cell

_HAS_MYST = re.compile(r"(```|~~~|:::)\s*(\{|mermaid)|\}`|\)=\s*$|\[\^|^[\s>]*: |\$\$\s*\(", re.M)
_FOOTNOTE = re.compile(r"\[\^([^\s\]]+)\](?!:)")


@dataclass(frozen=True)
class Converted:
    cells: Mapping[str, tuple[Cell, ...]]
    findings: Sequence[Diagnostic]
    has_citations: bool


def convert(
    documents: Sequence[Document],
    files: Collection[str],
    bib_files: Mapping[str, bytes],
    is_for_sphinx: bool = False,
    left_out: Collection[str] = (),
    say: Words | None = None,
) -> Converted:
    """Return each page's cells as plain Markdown, or as Sphinx should read them. `files` are the paths beside them."""
    titles = {each.path: each.title for each in documents}
    families = {each.path: each.path.rpartition("-")[0] + ".ipynb" for each in documents if each.variant}
    catalogue = Catalogue(titles, files, Bibliography(bib_files), left_out, families, say or Words())
    counts = Counter[str]()
    first_pass = []
    for document in documents:
        before = counts.copy()
        scope = Scope(document, catalogue, counts, True, is_for_sphinx)
        first_pass.append((before, scope, _cells(scope)))
    converted = {}
    findings = []
    for before, scope, cells in first_pass:
        if scope.has_looked_up:
            scope = Scope(scope.document, catalogue, before, False, is_for_sphinx)
            cells = _cells(scope)
        converted[scope.document.path] = tuple(_with_links_resolved(cell, cells, scope) for cell in cells)
        findings += scope.findings
    return Converted(converted, findings, any(catalogue.cited.values()))


def flattened(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    """Convert cells that refer to no other page, as a template's do."""
    if not any(map(_has_myst, cells)):
        return tuple(cells)
    normal = Normalizer(cells[0].file, lambda path: None, []).cells(cells)
    return convert([Document("", "", "", normal)], (), {}).cells[""]


def _has_myst(cell: Cell) -> bool:
    return cell.kind == "markdown" and not cell.is_verbatim and bool(_HAS_MYST.search(cell.text))


def _cells(scope: Scope) -> list[Cell]:
    cells = []
    for cell in scope.document.cells:
        scope.file = cell.file
        if _has_myst(cell) and (lines := _lines(scope, cell.lines)) != cell.lines:
            cell = replace(cell, lines=trim(lines) or ((cell.source_line(), ""),))
        elif isinstance(options := cell.metadata.get("mystnb"), dict) and isinstance(options.get("figure"), dict):
            # MyST-NB makes this cell's picture a numbered figure.
            name, caption = (str(options["figure"].get(key, "")) for key in ("name", "caption"))
            anchor = scope.define(name, caption.strip(), scope.count_caption("caption.figure"), is_sphinx=True)
            if anchor:
                cells.append(replace(cell, kind="markdown", metadata={}, id=f"{cell.id}-figure").with_text(anchor))
        cells.append(cell)
    return cells


def _lines(scope: Scope, lines: Lines) -> Lines:
    source = Source(lines)
    if not _HAS_MYST.search(source.text):
        return lines
    writer = DirectiveWriter(scope, partial(_lines, scope))
    edits = list[Edit]()
    # In the order of the text, since that is how things are numbered.
    blocks = sorted([*source.fences(), *_labelled_maths(source)], key=lambda each: each.first)
    for fence in blocks:
        if fence.name or fence.argument == "mermaid":
            it = (
                Directive.of(fence, source)
                if fence.name
                else Directive("mermaid", "", {}, fence.body, lines[fence.first][0])
            )
            edits.append(source.block_edit(fence.first, fence.end, fence.prefix, writer.write(it)))
    taken = [span for span, _ in edits]
    for each in elements(source.text) if "}`" in source.text else ():
        if each.kind == "role" and not any(start <= each.span[0] < end for start, end in taken):
            written = source.text[slice(*each.span)]
            line = source.number_at(each.span[0])
            edits.append((each.span, roles.convert(scope, each.name, each.content, written, line)))
    edits += _labels(scope, source)
    if not scope.is_for_sphinx:
        edits += [*_definition_lists(source), *_footnotes(scope, source, taken)]
    return source.edited(edits)


def _labelled_maths(source: Source) -> Iterator[Fence]:
    """Yield each `$$ ... $$ (label)` as the directive that it stands for."""
    for token in source.tokens:
        if token.type == "math_block_label" and token.map:
            first, end = token.map
            number, opening = source.lines[first]
            body = [(number, f":label: {token.info}"), (number, "")]
            body += [(number, text.lstrip("> ")) for text in token.content.strip().split("\n")]
            yield Fence(first, end, opening.partition("$$")[0], "$$", "math", "", body, True)


def _labels(scope: Scope, source: Source) -> Iterator[Edit]:
    tokens = source.tokens
    for index, token in enumerate(tokens):
        if token.type == "myst_target" and token.map:
            following = [each for each in tokens[index:] if each.type != "myst_target"][:2]
            title = markdown.plain(following[1].content) if following and following[0].type == "heading_open" else ""
            number, text = source.lines[token.map[0]]
            anchor = [(number, scope.define(token.content.strip(), quoting.escape(title)))]
            yield source.block_edit(token.map[0], token.map[1], text.partition("(")[0], anchor)


def _definition_lists(source: Source) -> Iterator[Edit]:
    """A term is made bold, and each of its definitions an item of a list."""
    for index, token in enumerate(source.tokens):
        if token.type in ("dt_open", "dd_open") and token.map:
            (start, end) = source.span(token.map[0], token.map[0] + 1)
            text = source.lines[token.map[0]][1]
            if token.type == "dt_open":
                at = start + text.rfind(source.tokens[index + 1].content.strip())
                yield from [((at, at), "**"), ((start + len(text.rstrip()), end), "**")]
            elif marker := re.search("[:~]", text):
                yield (start + marker.start(), start + marker.end()), "-"


def _footnotes(scope: Scope, source: Source, taken: Sequence[markdown.Span]) -> Iterator[Edit]:
    if "[^" not in source.text:
        return
    prose = "\n".join(cell.text for cell in scope.document.cells if cell.kind == "markdown")

    def mark(label: str) -> str:
        return (
            f"<sup>{label if label.isdecimal() else scope.footnotes.setdefault(label, len(scope.footnotes) + 1)}</sup>"
        )

    for found in _FOOTNOTE.finditer(markdown.prose_only(source.text)):
        if f"{found[0]}:" in prose and not any(start <= found.start() < end for start, end in taken):
            yield found.span(), mark(found[1])
    for token in source.tokens:
        if token.type == "footnote_reference_open" and token.map:
            written = f"[^{token.meta['label']}]:"
            start = source.span(*token.map)[0]
            start = source.text.index(written, start)
            # As an item of a list, its indented paragraphs stay paragraphs.
            yield (start, start + len(written)), f"-   {mark(token.meta['label'])}"


def _with_links_resolved(cell: Cell, page: Sequence[Cell], scope: Scope) -> Cell:
    """In MyST, a Markdown link may also name a label, a page with no suffix, or a path from the top."""
    if cell.kind != "markdown" or cell.is_verbatim or "]" not in cell.text:
        return cell
    catalogue = scope.catalogue
    edits = list[Edit]()
    for link in markdown.links(cell.text):
        written = link.target.removeprefix("project:")
        path = link.path_from(scope.document.path)
        if not replace(link, target=written).is_local or not written:
            continue
        name, _, anchor = written.partition("#")
        found = None if link.embeds or (name and anchor) else scope.find(name or link.anchor)
        url = ""
        title = ""
        if name and (path in catalogue.files or path in catalogue.titles):
            continue
        if name and (other := scope.find_page(name)):
            url = markdown.url_from(scope.document.path, other, link.anchor)
            title = catalogue.titles[other]
        elif name.startswith("/") and scope.path_of(link.path_from("")) in catalogue.files:
            url = scope.file_url(name)
        elif found and not _is_there(link, path, page, found.page == scope.document.path, catalogue.files):
            url = scope.url_of(found)
            title = markdown.plain(found.title) or found.numbered or found.anchor
        if url:
            is_bare = link.label == "" and not link.embeds
            edits.append((link.whole, f"[{quoting.escape(title)}]({url})") if is_bare else link.retarget(url))
    return replace(cell, lines=Source(cell.lines).edited(edits)) if edits else cell


def _is_there(link: markdown.Link, path: str, page: Sequence[Cell], is_own_label: bool, files: Collection[str]) -> bool:
    """Return whether a link that could name a label already leads to a folder, or to a heading of its own page."""
    if link.target.startswith("#"):
        return not is_own_label and link.anchor in markdown.anchors(
            cell.text for cell in page if cell.kind == "markdown"
        )
    return any(posixpath.dirname(each) == path for each in files)
