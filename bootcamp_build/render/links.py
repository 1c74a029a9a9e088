"""Make each mention of a file a link that works when it is clicked in JupyterLab."""

import html
import posixpath
from collections.abc import Mapping
from dataclasses import replace

from bootcamp_build.formats import languages, markdown, quoting
from bootcamp_build.formats.markdown import Link, Span
from bootcamp_build.formats.names import is_within
from bootcamp_build.formats.text import as_text
from bootcamp_build.labkit._notebook.jupyter import DOWNLOAD_CLASS
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model.book import START_PAGE, Book, one_of_each
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.pages import Page, Workspace

_OPENS_IN_JUPYTER = "txt log out err csv tsv json jsonl ipynb html xml png jpg jpeg gif svg webp pdf"


def absent_files(book: Book) -> dict[str, str]:
    """Say, of each file that attendees do not get, what a link to it is to tell them."""
    absent: dict[str, str] = {}
    for lab in book.labs:
        absent |= {
            f"{lab.id}/{name}": book.say("link.withheld", reason=reason) for name, reason in lab.withheld.items()
        }
        solved = sorted(lab.files["solutions"].keys() - lab.files["attendee"].keys())
        absent |= {f"{lab.id}/{name}": book.say("link.solution") for name in solved}
    return absent


def linked(page: Page, workspace: Workspace, whole: Workspace | None, absent: Mapping[str, str], say: Words) -> Page:
    cells = (
        _link_cell(cell, page, workspace, whole, absent, say) if cell.kind == "markdown" else cell
        for cell in page.cells
    )
    return replace(page, cells=tuple(cells))


def _link_cell(
    cell: Cell, page: Page, workspace: Workspace, whole: Workspace | None, absent: Mapping[str, str], say: Words
) -> Cell:
    mentions = []
    if page.lab:
        for span, code in markdown.unlinked_code_spans(cell.text):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(page.path), code))
            if path != page.path and (path in workspace.files or path in workspace.outputs):
                # Not as code: JupyterLab colours code like text, so nobody would know to click it.
                mentions.append((span, f"[{quoting.escape(code)}]({markdown.url_from(page.path, path)})"))
    text = markdown.replace(cell.text, mentions)
    text = markdown.rewrite_links(text, lambda link: _for_jupyter(link, page, workspace, say))
    if absent:
        text = markdown.rewrite_links(text, lambda link: _unlink_absent(link, page, workspace, absent))
    if whole:
        text = markdown.rewrite_links(text, lambda link: _unlink_excluded(link, page, workspace, whole, say))
    return cell if text == cell.text else cell.with_text(text)


def _for_jupyter(link: Link, page: Page, workspace: Workspace, say: Words) -> tuple[Span, str] | None:
    path = _path_of(link, page, workspace)
    if not link.is_local or not link.target or not workspace.has(path):
        return None
    target = workspace.pages.get(path)
    anchor = target.anchors.get(link.anchor, link.anchor) if target and link.anchor else link.anchor
    url = markdown.url_from(page.path, path, anchor)
    if link.embeds:
        return link.retarget(url)
    if target and link.label == "":
        return link.whole, f"[{quoting.escape(target.title)}]({url})"
    if _is_download(path, workspace):
        tip = html.escape(say("link.download"))
        attributes = f'class="{DOWNLOAD_CLASS}" download title="{tip}"'
        if link.label is not None:
            return link.whole, f'<a href="{html.escape(url)}" {attributes}>{link.label}</a>'
        if link.in_html:
            return link.span, f'"{html.escape(url)}" {attributes}'
    return link.retarget(url)


def _path_of(link: Link, page: Page, workspace: Workspace) -> str:
    path = link.path_from(page.path)
    # Authors link to a lesson by its source's name, which works in their editor too.
    notebook = path.removesuffix(".md") + ".ipynb"
    variants = workspace.families.get(posixpath.splitext(path)[0]) if path.endswith((".md", ".ipynb")) else None
    if variants and path not in workspace.files:
        return one_of_each(variants, page.lesson.variant_name if page.lesson else "")[0].path
    return notebook if path not in workspace.files and notebook in workspace.pages else path


def _unlink_absent(link: Link, page: Page, workspace: Workspace, absent: Mapping[str, str]) -> tuple[Span, str] | None:
    path = link.path_from(page.path)
    if not link.is_local or workspace.has(path):
        return None
    why = next((why for name, why in absent.items() if is_within(name, [path])), None)
    if why is None:
        return None
    if link.label is None and link.in_html:
        return link.whole, f"({html.escape(why)}) " + ("" if link.embeds else "<a>")
    if link.label is None:
        return link.retarget("#top")
    return link.whole, f"{link.label} ({quoting.escape(why)})"


def _unlink_excluded(
    link: Link, page: Page, workspace: Workspace, whole: Workspace, say: Words
) -> tuple[Span, str] | None:
    path = _path_of(link, page, whole)
    if not link.is_local or workspace.has(path) or not whole.has(path):
        return None
    if link.in_html and link.label is None:
        return link.whole, "" if link.embeds else "<a>"
    if link.label is None:
        # A definition. With none, its uses would show their brackets.
        return link.retarget(markdown.url_from(page.path, START_PAGE))
    title = quoting.escape(whole.pages[path].title if path in whole.pages else path)
    return link.whole, say("link.absent", label=link.label or title)


def _is_download(path: str, workspace: Workspace) -> bool:
    suffix = posixpath.splitext(path)[1][1:].lower()
    if path in workspace.pages or path in workspace.folders or suffix in _OPENS_IN_JUPYTER.split():
        return False
    if path in workspace.files:
        return as_text(workspace.files[path]) is None
    # An output does not exist yet, so go by its name.
    return bool(suffix) and languages.of_file(path) == "text"
