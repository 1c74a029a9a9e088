"""Building only the pages that have changed gives the same site as building them all."""

import re
import shutil
from pathlib import Path

import pytest
from support import BookFolder, cell

from bootcamp_build import pipeline
from bootcamp_build.site.pages import SiteSource

pytestmark = pytest.mark.slow


def circle(radius):
    svg = f"<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'><circle r='{radius}'/></svg>"
    return "# Plain\n" + cell(f'from IPython.display import SVG\nSVG("{svg}")')


class Warnings(pipeline.Observer):
    def __init__(self):
        self.seen = []

    def warned(self, warning):
        self.seen.append(str(warning))


def site_of(book):
    pipeline.site(book.root, observer=(warnings := Warnings()))
    return book.tree("site"), sorted(warnings.seen)


def test_a_field_of_an_f_string_does_not_have_its_page_built_with_every_other(tmp_path):
    pages = {
        "labs/one/edited.md": "# Edited",
        "labs/one/code.md": "# Code\n" + cell('print(f"{table} {term:>9}")'),
        "labs/one/numbered.md": "# Numbered\n\n```{table} Sizes\n| a |\n|---|\n| 1 |\n```",
    }
    book = BookFolder(tmp_path / "book", pages)
    site_of(book)
    built = book.build / ".state/site/output/html/one"
    times = {path: path.stat().st_mtime_ns for path in built.glob("*.html")}

    book.write({"labs/one/edited.md": "# Edited\n\nMore."})
    site_of(book)
    assert {path.stem for path, time in times.items() if path.stat().st_mtime_ns != time} == {"edited", "numbered"}


def test_a_build_that_is_stopped_while_sphinx_works_leaves_no_page_stale(tmp_path, monkeypatch):
    def stop(source):
        raise KeyboardInterrupt

    book = BookFolder(tmp_path / "book", {"labs/one/a.md": "# A"})
    site_of(book)
    book.write({"labs/one/a.md": "# A\n\nA platypus."})
    with monkeypatch.context() as patched:
        patched.setattr(SiteSource, "served", stop)
        with pytest.raises(KeyboardInterrupt):
            site_of(book)
    assert b"platypus" not in book.tree("site")["one/a.html"]
    assert b"platypus" in site_of(book)[0]["one/a.html"]


@pytest.mark.thorough
def test_after_edits_the_site_and_its_warnings_are_those_of_a_whole_build(tmp_path):
    shutil.copytree(Path(__file__).with_name("myst_book"), root := tmp_path / "book")
    book = BookFolder(root, {"book.yml": (root / "book.yml").read_text()})
    book.write({"labs/one/a.md": circle(1), "labs/one/b.md": "# Warned\n\n{bdg-nothing}`x`\n", "labs/one/c.md": "# C"})
    book("run", "one/a")
    site_of(book)
    untouched = book.build / ".state/site/output/html/one/c.html"
    written = untouched.stat().st_mtime_ns

    # A figure and an equation that shift the other pages' numbers, and a picture that goes.
    more = "\n```{figure} bars.svg\n:name: early\nEarly.\n```\n\n$$x$$ (first)\n\nA platypus."
    book.write({"labs/one/a.md": circle(2) + more})("run", "one/a")
    files, warnings = site_of(book)
    assert untouched.stat().st_mtime_ns == written
    assert b"platypus" in files["_static/sections.js"]
    assert [each for each in warnings if re.match("labs/one/b.md:3: .*Jupyter Book", each)]

    shutil.rmtree(book.build / ".state/site")
    whole, its_warnings = site_of(book)
    assert [path for path in {*files, *whole} if files.get(path) != whole.get(path)] == []
    assert warnings == its_warnings
