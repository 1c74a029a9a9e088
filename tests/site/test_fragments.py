"""No output or cell takes the rest of its page with it, or leaves a blank with no word."""

import pytest
from playwright.sync_api import expect
from support import cell

pytestmark = pytest.mark.slow
OPEN = [
    '<iframe src="chart.html" />',
    '<iframe src="chart.html">',
    "<textarea>",
    "<div hidden>",
    "</div></div></section></article>",
    "<script>let a = 1;",
    "<!-- never closed",
    "<table><tr><td><details>",
]


def test_the_page_goes_on_after_each_unclosed_tag(book, browser):
    outputs = "".join(cell(f"HTML({each!r})") + f"\nAfter {number}.\n\n" for number, each in enumerate(OPEN))
    remote = cell("""HTML('<script src="https://cdn.example.org/plot.js"></script>')""")
    prose = '<iframe src="chart.html"/>\n\nAfter the prose. It costs \\\\$4 on one card and \\\\$30 on eight.\n'
    book.write({"labs/lab1/chart.html": "<p>A chart</p>"})
    book.lessons(a="# A\n" + cell("from IPython.display import HTML") + outputs + remote + prose)
    assert "loads a script from cdn.example.org" in book("build").text
    page = browser.new_page()
    page.route("https://**", lambda route: route.abort())
    page.goto((book.build / "site/lab1/a.html").as_uri())
    for text in [*(f"After {number}." for number in range(len(OPEN))), "needs a connection to cdn.example.org"]:
        expect(page.locator("article").get_by_text(text)).to_be_visible()
    expect(page.locator("article")).to_contain_text("After the prose. It costs $4 on one card and $30 on eight.")
    expect(page.frame_locator("iframe").first.locator("p")).to_have_text("A chart")


def test_a_printed_table_scrolls_on_a_phone(book, browser):
    book.lessons(a="# A\n" + cell("print('column  ' * 12)"))("build")
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto((book.build / "site/lab1/a.html").as_uri())
    assert page.locator(".cell_output pre").evaluate("(pre) => pre.scrollWidth > pre.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_page_has_its_language_title_names_notes_and_folded_checks(book, browser):
    text = "#\xa0Titel\n\nSee `src/__init__.py`.[^1]\n\n[^1]: The note.\n\n## Later\n\nA wombat, wombat, wombat.\n"
    text += "## Last\n\nA *wombat* digs.\n" + cell("print('Correct', end='.')", "check")
    book.write({"book.yml": "title: T\nlanguage: de", "labs/lab1/src/__init__.py": ""}).lessons(a=text)("build")
    page = browser.new_page()
    page.goto((book.build / "site/lab1/a.html").as_uri())
    assert (page.get_attribute("html", "lang"), page.title()) == ("de", "Titel — T")
    shown = page.inner_text("article")
    assert ("See src/__init__.py." in shown, "Correct." in shown) == (True, False)
    assert shown.index("The note.") < shown.index("This is the last lesson")
    page.get_by_text("once solved").click()
    expect(page.get_by_text("Correct.", exact=True)).to_be_visible()
    page.goto((book.build / "site/search.html").as_uri() + "?q=wombat")
    expect(page.locator("ul.search a")).to_have_text(["Titel › Last", "Titel › Later"])
