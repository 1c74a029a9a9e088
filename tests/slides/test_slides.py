import json
import re
import zipfile

import pytest
from deck_ui import open_deck, overflowing
from playwright.sync_api import expect
from support import BookFolder, cell, notebook_json, program

PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="900" height="2000"><rect width="9" height="9"/></svg>'
MARKED = (
    """\
# Marked

Before.

```{slide} A $x^2$ rate of @{{ measured("rate") }}
![tall](p.svg) See [the next](b.md).
```

```{notes}
Say SECRET-one.
```

After.

::::{tip}
Inside.

:::{notes}
SECRET-nested
:::
::::
"""
    + cell("import matplotlib.pyplot as plt\nplt.plot([1, 2]);\nlabkit.claim('rate', 15)")
    + "```{slide} The plot\n:output:\n```\n```{slide} Too much\n"
    + f"- {'word ' * 30}\n" * 12
    + '```\n+++ {"slideshow": {"slide_type": "notes"}}\nSECRET-cell\n+++\n'
    + cell("def f():\n    ### BEGIN SOLUTION\n    return 'the hidden answer of it'\n    ### END SOLUTION").replace(
        "}\n", "}\n:slideshow: {slide_type: slide}\n", 1
    )
)
NOTE = {"cell_type": "markdown", "source": "SECRET-ipynb", "metadata": {"slideshow": {"slide_type": "notes"}}}


def small_book(root):
    files = {
        "book.yml": "title: <b>Course\ncopyright: The team",
        "labs/lab1/p.svg": PICTURE,
        "labs/lab1/README.md": "Welcome.\n\n```{notes}\nSECRET-readme\n```\n",
        "labs/lab1/extra/shipped.ipynb": notebook_json("md:# Shipped", NOTE),
        "labs/lab2/c.ipynb": notebook_json("md:# Plain\n\nFirst.\n\n## Second\n\nKept.\n\nDropped.", NOTE),
    }
    return BookFolder(root, files).lessons(a=MARKED, b="# Unmarked")


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    book = small_book(tmp_path_factory.mktemp("slides") / "book")
    book("build", "--record")
    book("slides")
    return book


def secrets_in(files):
    return {found.decode() for data in files.values() for found in re.findall(rb"SECRET-(\w+)", data)}


@pytest.mark.slow
def test_notes_reach_only_the_slides_and_the_solutions(book):
    every = {"one", "nested", "cell", "readme", "ipynb"}
    assert secrets_in(book.tree("slides")) == secrets_in(book.tree("solutions")) == every
    with zipfile.ZipFile(book.build / "site/_notebooks/workspace.zip") as archive:
        assert secrets_in({name: archive.read(name) for name in archive.namelist()}) == set()
    for folder in ("workspace", "containers", "site"):
        assert secrets_in(book.tree(folder)) == set()
    assert "Before.\n\nAfter." in (text := book.text_of("lab1/a.ipynb"))
    assert ("Inside." in text, "Too much" in text) == (True, False)
    assert b"hidden answer" not in book.tree("slides")["lab1.html"]


@pytest.mark.slow
def test_a_deck_shows_figures_plots_and_notes_with_no_network(book, browser):
    with open_deck(browser, book.build / "slides/lab1.html") as deck:
        slides = deck.locator(".slides > section")
        expect(slides.locator("h1, h2")).to_have_text(
            ["lab1", re.compile(r"A .*rate of 15"), "The plot", "Too much", "Unmarked"]
        )
        expect(slides.locator("footer")).to_contain_text(["<b>Course · © The team"] * 6)
        expect(slides.nth(1).locator("mjx-container svg")).to_have_count(1)
        assert slides.evaluate_all("all => all.map(each => each.querySelector('img')?.naturalWidth > 0)")[1:3] == [1, 1]
        assert overflowing(deck) == []
        with deck.expect_popup() as popup:
            deck.keyboard.press("s")
        notes = popup.value.locator(".speaker-controls-notes .value")
        expect(notes).to_contain_text("SECRET-readme", timeout=60_000)
        deck.keyboard.press("Space")
        expect(notes).to_contain_text("Say SECRET-one.", timeout=60_000)


@pytest.mark.slow
def test_a_lesson_with_no_slides_gets_one_for_each_section(book, browser):
    with open_deck(browser, book.build / "slides/lab2.html") as deck:
        texts = deck.locator(".content").all_text_contents()
    assert [" ".join(text.split()) for text in texts[1:]] == ["Plain First.", "Second Kept."]


@pytest.mark.slow
def test_a_pdf_has_a_page_for_each_slide_and_no_notes(book):
    from pypdf import PdfReader

    program("chromium")
    book("slides", "--pdf")
    pages = [page.extract_text() for page in PdfReader(book.build / "slides/lab1.pdf").pages]
    assert (len(pages), "Too much" in pages[3], "SECRET" in "".join(pages)) == (6, True, False)


@pytest.mark.slow
def test_a_deck_is_laid_out_for_print_although_no_frame_is_drawn(book, browser):
    with browser.new_page() as page:
        page.add_init_script("requestAnimationFrame = () => 0; Image.prototype.decode = () => new Promise(() => {})")
        page.goto(f"{(book.build / 'slides/lab1.html').as_uri()}?print-pdf")
        page.wait_for_function("!document.body.classList.contains('measuring')", polling=50)
        boxes = page.evaluate("[...document.querySelectorAll('.sheet')].map((each) => each.getBoundingClientRect().y)")
    assert boxes == [720 * number for number in range(6)]


@pytest.mark.slow
def test_slides_are_no_exercises_and_released_answers_have_no_notes(tmp_path):
    asked = "## Why?\n<!-- BEGIN SOLUTION -->\nBecause of latency.\n<!-- END SOLUTION -->\n"
    notes = "\n::::{slide} S\n:::{notes}\nSECRET-a\n:::\nSECRET-b\n::::\n\n```{notes}\nSECRET-c\n```\n"
    book = BookFolder(tmp_path / "book").lessons(a=f"# A\n{notes}{cell('1')}{asked}{notes}{cell('1', 'check')}{notes}")
    book("class", "up", "--seats", "1", "--no-start")
    book("class", "release", "lab1")
    files = book.tree("class/workspaces/001-seat")
    assert [each["name"] for each in json.loads(files["labkit/course.json"])["lessons"][0]["exercises"]] == ["Why?"]
    assert (any(b"Because of latency" in data for data in files.values()), secrets_in(files)) == (True, set())


@pytest.mark.slow
def test_a_slide_whose_output_is_missing_and_a_pdf_with_no_browser_are_reported(tmp_path):
    book = small_book(tmp_path / "book")
    assert re.search(r"labs/lab1/a.md:\d+: warning: the cell above this slide has no output", book("slides").text)
    book.env["PATH"] = ""
    assert "--pdf needs Chromium" in book("slides", "--pdf", status=3).text


def test_a_slide_shows_html_and_the_ends_of_a_long_output(book, browser):
    table = "from IPython.display import HTML; HTML('<table><td>shown<script>document.title = 1</script>')"
    slide = "```{slide} Title\n:output:\n```\n"
    book.lessons(a="# A\n" + cell(table) + slide + cell("print(*range(500), sep='\\n')") + slide)("run")
    book("slides")
    with open_deck(browser, book.build / "slides/lab1.html") as deck:
        assert deck.locator(".output td").text_content() == "shown"
        assert deck.locator("pre.output").text_content().endswith("9\n[486 more lines]\n496\n497\n498\n499")
        sizes = deck.locator(".content").evaluate_all("all => all.map(e => parseFloat(getComputedStyle(e).fontSize))")
        assert min(sizes) >= 18
