"""Building only the pages that have changed gives the same site as building them all."""

import re
import shutil
from pathlib import Path

import pytest
from support import BookFolder, cell

from bootcamp_build import pipeline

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
