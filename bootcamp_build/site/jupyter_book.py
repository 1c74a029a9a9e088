"""The one place that touches Jupyter Book. It only renders: nothing is executed."""

import errno
import html
import importlib.util
import io
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from bootcamp_build.diagnostics import MachineError, without_colour
from bootcamp_build.labkit.files import Files, digest, read_tree, sync, to_json, write_atomically
from bootcamp_build.util import installation

SIDEBAR = "_templates/sbt-sidebar-nav.html"
# Each part's caption, with its documents and their titles.
Contents = Sequence[tuple[str, Mapping[str, str]]]

BIB_FOLDER = "_bibliography/"

_EXTENSION = "bootcamp_build.site.sphinx_extension"
# Substitutions are made beforehand, and the other extensions would change text that JupyterLab shows as it is.
_SYNTAX = ("amsmath", "colon_fence", "deflist", "dollarmath", "linkify", "strikethrough", "tasklist")
# The page shows all that its notebook does, despite these.
_HARMLESS = (
    "myst.domains", "myst.header", "myst.strikethrough", "myst.duplicate_def", "misc.highlighting_failure",
    "toc.no_title", "bibtex.duplicate_citation", "bibtex.duplicate_label", "design.card_legacy",
)  # fmt: skip
_MATHJAX = "mathjax/tex-svg-full.js"
_PACKAGES = ("jupyter-book", "sphinx", "sphinx-book-theme", "pydata-sphinx-theme", "myst-nb")
_NOT_FOR_READERS = (".buildinfo", "objects.inv", ".map")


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


def html_of(
    title: str, contents: Contents, documents: Files, scratch: Path, is_incremental: bool = False
) -> tuple[Files, list[Complaint]]:
    """Build the site with Sphinx, from scratch by default, and return its files and Sphinx's warnings.

    If incremental, rebuild only the changed pages, as long as the titles and the set of pages stay the same.
    """
    require()
    config = _config(title, contents, [path for path in documents if path.startswith(BIB_FOLDER)])
    documents = {**documents, "_config.yml": to_json(config), "_toc.yml": to_json(_toc(contents))}
    digests = {path: digest(data) for path, data in documents.items()}
    digests[_EXTENSION] = digest(Path(__file__).with_name("sphinx_extension.py").read_bytes())
    stamp = to_json([[version(name) for name in _PACKAGES], digests])
    stamp_file, source, output = scratch / "stamp.json", scratch / "source", scratch / "output" / "html"
    if not (stamp_file.exists() and stamp_file.read_bytes() == stamp and (output / "index.html").exists()):
        non_pages = {path: digests[path] for path in digests if not path.endswith((".ipynb", ".md"))}
        shape, shape_file = to_json([sorted(documents), non_pages]), scratch / "shape.json"
        is_same_shape = is_incremental and shape_file.exists() and shape_file.read_bytes() == shape
        for file in (stamp_file, shape_file):
            file.unlink(missing_ok=True)
        if not is_same_shape:
            for folder in (source, output.parent):
                shutil.rmtree(folder, ignore_errors=True)
        changed = sync(source, documents, source / ".ledger").changed
        _build(source, output, scratch / "sphinx.log", [str(source / path) for path in changed if is_same_shape])
        write_atomically(shape_file, shape)
        write_atomically(stamp_file, stamp)
    files = {path: data for path, data in read_tree(output).items() if not path.endswith(_NOT_FOR_READERS)}
    log = (scratch / "sphinx.log").read_text(encoding="utf-8")
    return files | {f"_static/{_MATHJAX}": installation.mathjax()}, list(_complaints(log, source))


def _complaints(log: str, source: Path) -> Iterator[Complaint]:
    place = rf"(?:{re.escape(str(source))}/(?P<document>.+?):(?:(?P<line>\d*):)? )?"
    for found in re.finditer(
        rf"^.*?{place}(?:WARNING|ERROR|CRITICAL|SEVERE): (?P<message>.*)", without_colour(log), re.M
    ):
        # MyST-NB numbers a notebook's lines by their cell.
        cell, line = divmod(int(found["line"] or 0), 10_000)
        document = re.sub(r"(\.ipynb)?\.rst$", ".ipynb", found["document"] or "")
        yield Complaint(document, cell, line, found["message"].replace(f"{source}/", "").rstrip(".: "))


def _build(source: Path, output: Path, log_file: Path, only: list[str]) -> None:
    from jupyter_book.sphinx import build_sphinx

    from bootcamp_build.site.sphinx_extension import in_hand

    in_hand.clear()
    overrides = {"external_toc_path": (source / "_toc.yml").as_posix(), "latex_individualpages": False}
    with redirect_stdout(io.StringIO()) as log, redirect_stderr(log):
        failure = build_sphinx(
            source,
            output,
            filenames=only,
            noconfig=True,
            path_config=str(source / "_config.yml"),
            confoverrides=overrides,
            quiet=True,
        )
    if isinstance(failure, KeyboardInterrupt | OSError):
        raise failure
    # Sphinx wraps some errors of the disk in its own, and only warns of others, which leaves pages cut short.
    for number in (errno.ENOSPC, errno.EDQUOT):
        if f"[Errno {number}]" in f"{failure} {log.getvalue()}":
            raise OSError(number, os.strerror(number), str(output))
    write_atomically(log_file, log.getvalue().encode(errors="replace"))
    if failure:
        cause = getattr(failure, "orig_exc", None) or failure
        message = f"{type(cause).__name__}: {cause}".rstrip(": ")
        raise SphinxFailure(Complaint(f"{in_hand[-1]}.ipynb" if in_hand else "", 0, 0, message))


def _toc(contents: Contents) -> dict[str, Any]:
    # With its suffix, or a dot in a lesson's name would be taken for the start of one.
    files = [["status.md" if name == "status" else f"{name}.ipynb" for name in pages] for _, pages in contents]
    parts = [{"chapters": [{"file": file} for file in part]} for part in files]
    return {"format": "jb-book", "root": "index", "parts": parts}


def _config(title: str, contents: Contents, bib_files: Sequence[str]) -> dict[str, Any]:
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
            "extra_extensions": [_EXTENSION],
            "config": {
                "templates_path": ["_templates"],
                "html_context": {"bootcamp_contents": sidebar},
                "mathjax_path": _MATHJAX,
                "myst_all_links_external": True,
                "myst_dmath_double_inline": True,
                "myst_linkify_fuzzy_links": False,
                "nb_render_markdown_format": "myst",
                "suppress_warnings": list(_HARMLESS),
                "myst_disable_syntax": ["myst_line_comment"],
                "smartquotes": False,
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
