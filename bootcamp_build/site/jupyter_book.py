"""Have Jupyter Book build the site. It only renders: nothing is executed."""

import html
import importlib.util
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from bootcamp_build import installation
from bootcamp_build.diagnostics import MachineError, without_colour
from bootcamp_build.labkit._system.files import Files, digest, read_ledger, read_tree, sync, to_json, write_atomically
from bootcamp_build.model.schema import BookConfig
from bootcamp_build.site import SECTIONS_FOLDER, sphinx_process

SIDEBAR = "_templates/sbt-sidebar-nav.html"
# Each part's caption, with its documents and their titles.
Contents = Sequence[tuple[str, Mapping[str, str]]]

BIB_FOLDER = "_bibliography/"

# Jupyter Book's own, less Thebe and Intersphinx, which need other hosts.
_EXTENSIONS = (
    "sphinx_togglebutton", "sphinx_copybutton", "myst_nb", "jupyter_book", "sphinx_comments",
    "sphinx_external_toc", "sphinx_design", "sphinx_book_theme", "bootcamp_build.site.sphinx_extension",
)  # fmt: skip
_OUR_PARTS = ("sphinx_extension.py", "sphinx_worker.py", "search.py")
_STAMP = "inputs.json"
_LOG = "sphinx.log"
_SOURCE = "source"
_OUTPUT = "output/html"
_REFERRING_NAME = (
    r"\{(std:|math:)?(numref|eq|term|ref|any|bdg-ref|glue|(foot)?(cite|bibliography)|eval-rst|figure|math|[\w-]*table)"
    r"(?=[}:-])"
)
# A page with one of these may show something of another page, or a number that runs on from it.
_REFERS = [
    re.compile(pattern.encode(), re.I)
    for pattern in (
        # A role and each kind of fence, but no field of an f-string.
        _REFERRING_NAME + r"[^{}\n]*\}`",
        *(fence + r"[^{\n]{0,99}" + _REFERRING_NAME for fence in ("```", "~~~", ":::")),
        r":(caption|name):",
        r"\\begin\{",
        r'"figure":',
    )
]
# Substitutions are made beforehand, and the other extensions would change text that JupyterLab shows as it is.
_SYNTAX = ("amsmath", "colon_fence", "deflist", "dollarmath", "linkify", "strikethrough", "tasklist")
# The page shows all that its notebook does, despite these.
_HARMLESS = (
    "myst.domains", "myst.header", "myst.strikethrough", "myst.duplicate_def", "misc.highlighting_failure",
    "toc.no_title", "bibtex.duplicate_citation", "bibtex.duplicate_label", "design.card_legacy",
)  # fmt: skip
_MATHJAX = "mathjax/tex-svg-full.js"
_PACKAGES = ("jupyter-book", "sphinx", "sphinx-book-theme", "pydata-sphinx-theme", "myst-nb")
_NOT_FOR_READERS = re.compile(r"^_static/(locales/|searchtools\.js$)|^(\.buildinfo|objects\.inv)$|\.map$")


class Complaint(NamedTuple):
    """What Sphinx says of a document. `cell` and `line` count from 1 in a notebook, and are 0 if it names none."""

    document: str
    cell: int
    line: int
    message: str


class SphinxFailure(Exception):
    def __init__(self, complaint: Complaint) -> None:
        self.complaint = complaint


def require() -> None:
    for module, package in (("jupyter_book", "'jupyter-book<2'"), ("sphinx-mathjax-offline", "sphinx-mathjax-offline")):
        if importlib.util.find_spec(module) is None:
            raise MachineError(f"the site needs a package that is missing; pip install {package}, or pass --no-site")


@contextmanager
def building(settings: BookConfig, contents: Contents, documents: Files, scratch: Path) -> Iterator[None]:
    """Have Sphinx build the site in `scratch`, while the block runs.

    If only pages have changed since the last build in `scratch`, the others are not built again.
    """
    require()
    referring = {path for path, data in documents.items() if _is_page(path) and _refers(data)}
    config = _config(settings, contents, [path for path in documents if path.startswith(BIB_FOLDER)], bool(referring))
    documents = {**documents, "_config.yml": to_json(config), "_toc.yml": to_json(_toc(contents))}
    inputs = {path: digest(data) for path, data in documents.items()} | {name: version(name) for name in _PACKAGES}
    inputs |= {name: digest(Path(__file__).with_name(name).read_bytes()) for name in _OUR_PARTS}
    stamp = scratch / _STAMP
    source = scratch / _SOURCE
    output = scratch / _OUTPUT
    is_built = all(path.exists() for path in (stamp, scratch / _LOG, output / "index.html"))
    before = read_ledger(stamp) if is_built else {}
    now = {path: [each] for path, each in inputs.items()}
    if before == now:
        yield
        return
    changed = {path for path in before.keys() | now.keys() if before.get(path) != now.get(path)}
    is_same_shape = before.keys() == now.keys() and all(map(_is_page, changed))
    if is_same_shape:
        # A warning is given only when its page is built, and one that names no page only by a whole build.
        changed |= {each.document for each in complaints_in(scratch)}
        changed |= referring
    stamp.unlink(missing_ok=True)
    if not is_same_shape or not changed <= documents.keys():
        changed = set()
        for folder in (source, output.parent):
            shutil.rmtree(folder, ignore_errors=True)
    sync(source, documents, source / ".ledger")
    # MyST-NB writes it last. If it were there already, these pages alone would link to it with a checksum.
    for path in output.glob("_static/mystnb.*.css"):
        path.unlink()
    with sphinx_process.building(source=str(source), output=str(output), only=sorted(changed)) as result:
        yield
    _conclude(result, scratch)
    write_atomically(stamp, to_json(now))


def forget_page(scratch: Path, page: str) -> None:
    """Have the next build make this page again, whether or not it has changed."""
    before = read_ledger(scratch / _STAMP)
    if before:
        write_atomically(scratch / _STAMP, to_json(before | {page: [""]}))


def _is_page(path: str) -> bool:
    return path.endswith((".ipynb", ".md"))


def _refers(page: bytes) -> bool:
    return any(pattern.search(page) for pattern in _REFERS)


def html_in(scratch: Path) -> Files:
    """Return those files of the last build that are for readers."""
    output = read_tree(scratch / _OUTPUT, lambda path: not _NOT_FOR_READERS.search(path))
    sections = [
        each for path in sorted(output) if path.startswith(SECTIONS_FOLDER) for each in json.loads(output[path])
    ]
    files = {path: data for path, data in output.items() if not path.startswith(SECTIONS_FOLDER)}
    # Sphinx keeps the pictures that a page no longer shows.
    pages = (data for path, data in files.items() if path.endswith(".html"))
    shown = {html.unescape(path.decode()) for page in pages for path in re.findall(rb'_images/[^"]+', page)}
    shown |= set(map(unquote, shown))
    return {
        **{path: data for path, data in files.items() if path in shown or not path.startswith("_images/")},
        "_static/sections.js": f"Search.show({json.dumps(sections)})".encode(),
        # Every page of the theme loads these, for Sphinx's own search.
        **dict.fromkeys(("searchindex.js", "_static/language_data.js"), b""),
        f"_static/{_MATHJAX}": installation.mathjax(),
    }


def complaints_in(scratch: Path) -> Iterator[Complaint]:
    """Yield the warnings of the last build."""
    log = (scratch / _LOG).read_text(encoding="utf-8")
    source = scratch / _SOURCE
    place = rf"(?:{re.escape(str(source))}/(?P<document>.+?):(?:(?P<line>\d*):)? )?"
    for found in re.finditer(
        rf"^.*?{place}(?:WARNING|ERROR|CRITICAL|SEVERE): (?P<message>.*)", without_colour(log), re.M
    ):
        # MyST-NB numbers a notebook's lines by their cell.
        cell, line = divmod(int(found["line"] or 0), 10_000)
        document = re.sub(r"(\.ipynb)?\.rst$", ".ipynb", found["document"] or "")
        yield Complaint(document, cell, line, found["message"].replace(f"{source}/", "").rstrip(".: "))


def _conclude(result: Mapping[str, Any], scratch: Path) -> None:
    """Keep the log of a build, and raise if it failed."""
    number = result["errno"]
    if number:
        raise OSError(number, os.strerror(number), str(scratch / _OUTPUT))
    write_atomically(scratch / _LOG, result["log"].encode(errors="replace"))
    if result["failure"]:
        raise SphinxFailure(Complaint(result["document"], 0, 0, result["failure"]))


def _toc(contents: Contents) -> dict[str, Any]:
    # With its suffix, or a dot in a lesson's name would be taken for the start of one.
    files = [["status.md" if name == "status" else f"{name}.ipynb" for name in pages] for _, pages in contents]
    parts = [{"chapters": [{"file": file} for file in part]} for part in files]
    return {"format": "jb-book", "root": "index", "parts": parts}


def _config(settings: BookConfig, contents: Contents, bib_files: Sequence[str], with_numbers: bool) -> dict[str, Any]:
    title = settings.title
    sidebar = [
        (html.escape(caption), [(name, f"{quote(name)}.html", html.escape(text)) for name, text in pages.items()])
        for caption, pages in [("", {"index": title}), *contents]
    ]
    return {
        "title": title,
        "author": "",
        "copyright": "",
        "execute": {"execute_notebooks": "off"},
        "parse": {"myst_enable_extensions": list(_SYNTAX)},
        **({"bibtex_bibfiles": bib_files} if bib_files else {}),
        "latex": {"use_jupyterbook_latex": False},
        "sphinx": {
            "recursive_update": True,
            "config": {
                "extensions": [*_EXTENSIONS, *["sphinxcontrib.bibtex"] * bool(bib_files)],
                "language": settings.language.replace("-", "_"),
                "templates_path": ["_templates"],
                "html_context": {"bootcamp_contents": sidebar, "default_mode": "auto"},
                "mathjax_path": _MATHJAX,
                "myst_all_links_external": True,
                "myst_dmath_double_inline": True,
                "myst_linkify_fuzzy_links": False,
                "nb_render_markdown_format": "myst",
                "suppress_warnings": list(_HARMLESS),
                "myst_disable_syntax": ["myst_line_comment"],
                "smartquotes": False,
                # To number figures, Sphinx reads every page after each edit.
                "numfig": with_numbers,
                # Sphinx's copies would be the notebooks with outputs, and its footer would repeat ours.
                "html_copy_source": False,
                "html_show_sourcelink": False,
                "html_use_index": False,
                "html_theme_options": {
                    "logo": {"text": html.escape(title)},
                    "navbar_persistent": [],
                    "use_download_button": False,
                    "show_prev_next": False,
                    "footer_content_items": [],
                },
            },
        },
    }
