"""A book with each feature of Jupyter Book's manual, and Markdown that JupyterLab and Sphinx read differently."""

import re
import shutil
from pathlib import Path

import pytest
from other_courses import PNG
from support import BookFolder, cell, front

from bootcamp_build import pipeline

AS_IN_JUPYTER = front("outputs: [chart.html, clip.mp4]") + (
    """\
# Awkward

A step takes
$$
t = n / r
$$
seconds. A 2$\\times$2 grid is 4$\\times$ as fast.

> ---
> Warm up first.

![spaced](step%20one.png) ![accented](durée.png)

<video src="clip.mp4" controls></video>

```{nte}
An unknown directive's *body*.
```

```mermaid
graph LR; a --> b
```

{cite}`nobody` wrote {glue:text}`unglued`.
"""
    + cell("""
        from IPython.display import HTML, IFrame, Markdown
        !echo bars > chart.html; touch clip.mp4
        display(IFrame("chart.html", 99, 99), Markdown("| A |\\n|---|\\n| *output* |"), HTML("<img src='durée.png'>"))
        display({"application/vnd.plotly.v1+json": {}}, raw=True)
    """)
)


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    root = shutil.copytree(Path(__file__).with_name("myst_book"), tmp_path_factory.mktemp("myst") / "book")
    files = {"book.yml": (root / "book.yml").read_text(), "labs/x/a.md": AS_IN_JUPYTER}
    book = BookFolder(root, files | dict.fromkeys(["labs/x/step one.png", "labs/x/durée.png"], PNG))
    book.said = book("build").text
    return book


def article(book, browser, name):
    (page := browser.new_page()).goto((book.build / f"site/{name}.html").as_uri())
    return page.locator("article")


def test_the_book_of_every_feature_has_no_findings():
    assert pipeline.check(Path(__file__).with_name("myst_book")) == []


@pytest.mark.slow
def test_the_site_shows_jupyter_books_own_forms(book, browser):
    blocks = article(book, browser, "one/blocks")
    counts = {
        ".sd-tab-label": 2, ".sd-card": 2, "figure": 2, "table caption": 3, ".eqno": 2, "dl.glossary": 1,
        "aside.margin": 1, ".footnote-reference": 1, ".admonition.important .dropdown": 1, ".hll": 1, ".epigraph": 1,
    }  # fmt: skip
    assert {selector: blocks.locator(selector).count() for selector in counts} == counts
    text = " ".join(article(book, browser, "two/references").text_content().split())
    for words in ("The count is 42.0.", "As Amdahl [Amd67] shows", "Exercise 1 (Halving)", "Fig. 3 A glued figure"):
        assert words in text
    assert not re.search("withheld answer|unseen_on_the_site", text)


@pytest.mark.slow
def test_references_have_the_same_numbers_in_both_forms_and_lead_somewhere(book, browser):
    links = article(book, browser, "two/references").locator("p", has_text="these blocks").locator("a")
    shown = links.evaluate_all("links => links.map(link => [link.textContent, link.href])")
    written = re.search(r"See .*?\n\n", book.text_of("two/references.ipynb"), re.S)[0]
    assert [text for text, _ in shown] == re.findall(r"\[(.*?)\]", written)
    for url in (url for _, url in shown if "#" in url):
        links.page.goto(url)
        assert links.page.locator(":target").count() == 1, url


@pytest.mark.slow
def test_notebooks_hold_no_myst(book):
    text = book.text_of("one/blocks.ipynb") + book.text_of("two/references.ipynb")
    assert re.findall(r"(?m)(?:```|:::)\{|\}`|^\(.*\)=|\{\{|\[\^|author's remark|withheld answer", text) == []
    for words in ("An H100 counts samples", "**Fortran**", "| FP8 | 1 |", r"\tag{2}", "return n / t", "*included*"):
        assert words in text
    assert "Solution to Exercise 1" in book.text_of("two/references.ipynb", "solutions")


@pytest.mark.slow
def test_a_page_shows_what_jupyterlab_shows(book, browser):
    page = article(book, browser, "x/a")
    counts = {"div.math": 1, "span.math": 2, "blockquote hr": 1, ".cell_output table em": 1, "p em:text('body')": 1}
    assert {selector: page.locator(selector).count() for selector in counts} == counts
    assert "$" not in page.inner_text()
    assert page.locator("img").evaluate_all("all => all.map(each => each.naturalWidth)") == [1, 1, 1]
    assert page.frame_locator("iframe").locator("body").inner_text().strip() == "bars"
    assert "x/clip.mp4" in book.tree("site")


@pytest.mark.slow
def test_what_cannot_be_shown_is_reported_at_the_authors_line(book):
    lines = AS_IN_JUPYTER.split("\n")
    found = re.findall(r"(?m)^(\S+):(\d+): warning: .*\[(.*)\]$", book.said)
    assert {file for file, _, _ in found} == {"labs/x/a.md"}
    assert sorted((lines[int(line) - 1][:12], rule) for _, line, rule in found) == [
        ("```mermaid", "undrawn-diagram"),
        ("```{nte}", "unknown-directive"),
        ("from IPython", "not-on-site"),
        ("{cite}`nobod", "not-on-site"),
        ("{cite}`nobod", "unknown-citation"),
    ]
    assert "did you mean 'note'?" in book.said
