import base64
import functools
import http.server
import io
import json
import threading
import zipfile
from urllib.parse import unquote, urldefrag, urlparse

import pytest
from playwright.sync_api import expect
from support import BookFolder, cell, front

pytestmark = pytest.mark.slow
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><rect width="9" height="9"/></svg>'
HOSTILE = "<script>window.hacked=1</script> & $5 *or* $6"
FIRST = front("""
outputs: [r/a.nsys-rep]
tiers:
  - {name: gpu, needs: {gpus: 1}, outputs: [r/gpu.bin]}
  - {name: cpu, omits: all timings}
""") + (
    """\
# First steps

The quokka has $x^2$ legs. Read `src/mon été.py` in [the folder](src), get @{{ output("r/a.nsys-rep") }} or
@{{ output("r/gpu.bin") }}, and [go on](../lab%202/b.ipynb#pasted-picture).

![drawn](p.svg) <img src="p.svg" alt="tagged"> ![remote](https://example.org/far.png)
"""
    + cell("!mkdir r; head -c 99 /dev/zero > r/a.nsys-rep; echo ran >> $COUNT\nprint(6 * 7 * 1000)")
    + cell("labkit.claim('rate', 15, at_least=1)\nlabkit.claim('steady', 10)")
    + "\nMore.\n" * 40
    + "\n## Far below\n\nA *wombat* digs \\<b>.\n"
)


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    book = BookFolder(tmp_path_factory.mktemp("site") / "book")
    pasted = {"p.svg": {"image/svg+xml": base64.b64encode(PICTURE.encode()).decode()}}
    prose = "# Second \\<b>&amp;amp; last\n\n## Pasted picture\n\n![pasted](attachment:p.svg)"
    second = {"cells": [{"cell_type": "markdown", "metadata": {}, "source": prose, "attachments": pasted}]}
    book.write(
        {
            "book.yml": f"title: '{HOSTILE}'\ncopyright: '{HOSTILE}'",
            "labs/lab1/lab.yml": f"title: '{HOSTILE}'",
            "labs/lab1/p.svg": PICTURE,
            "labs/lab1/src/mon été.py": "ANSWER = '```'  # wombat wombat wombat\n",
            "labs/lab 2/b.ipynb": json.dumps(second),
        }
    ).lessons(a=FIRST, big=front("needs: {gpus: 8}"))
    book.env["COUNT"] = str(book.root / "count")
    book("run", "lab1", "--record")
    reference = book.root / "labs/lab1/reference.json"
    reference.write_text(reference.read_text().replace("15.0", "10.0"))
    book("build", "lab 2")
    return book


@pytest.fixture(params=["file", "sub-path"])
def site(request, book, browser):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=book.root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        served = f"http://127.0.0.1:{server.server_port}/_build/site/"
        base = served if request.param == "sub-path" else (book.build / "site").as_uri() + "/"
        page, strays = browser.new_page(viewport={"width": 1400, "height": 900}), []
        expect.set_options(timeout=30_000)
        page.route(
            lambda url: not url.startswith(base), lambda route: (strays.append(route.request.url), route.abort())
        )
        page.on("pageerror", lambda error: strays.append(error.message))
        page.on("response", lambda response: response.ok or strays.append(response.url))
        yield page, base
        page.close()
        server.shutdown()
    assert strays == []


def test_every_link_and_picture_works_with_no_outside_request(book, site):
    page, base = site
    waiting, seen = [f"{base}index.html"], set()
    while waiting:
        url, anchor = urldefrag(address := waiting.pop())
        if address in seen or not url.startswith(base):
            continue
        seen.add(address)
        assert (book.build / "site" / unquote(urlparse(url.removeprefix(base)).path)).is_file(), url
        if url.endswith(".html"):
            page.goto(url)
            assert not anchor or page.evaluate("id => !!document.getElementById(id)", unquote(anchor)), address
            assert page.evaluate("[...document.images].every(image => image.naturalWidth) && !window.hacked"), url
            waiting += page.eval_on_selector_all("article a[href]:not(.headerlink)", "all => all.map(a => a.href)")
    assert {"lab%202/b.html#Pasted-picture", "lab1/r/gpu.bin.html", "lab1/src.html", "status.html"} <= {
        address.removeprefix(base) for address in seen
    }


def test_a_reader_finds_maths_outputs_sources_downloads_and_search(book, site):
    page, base = site
    page.goto(f"{base}index.html")
    article = page.locator("article.bd-article")
    expect(article.locator("h1")).to_contain_text(HOSTILE)
    article.get_by_role("link", name="First steps", exact=True).click()
    expect(article.locator("mjx-container svg")).to_have_count(1)
    expect(article.locator("img")).to_have_count(2)
    expect(article).to_contain_text("42000")
    expect(article.locator(".run-banner")).to_contain_text("Reduced on tier cpu: CPU, ")
    article.get_by_text("What it omits").click()
    expect(article.locator(".run-banner").get_by_text("omits all timings")).to_be_visible()
    for name, content in (("r/a.nsys-rep", bytes(99)), ("this notebook", book.tree("workspace")["lab1/a.ipynb"])):
        with page.expect_download() as download:
            article.get_by_role("link", name=name).click()
        assert download.value.path().read_bytes() == content
    article.get_by_role("link", name="src/mon été.py").click()
    expect(article.locator("pre")).to_contain_text("ANSWER = '```'")
    with page.expect_download() as download:
        article.get_by_role("link", name="Download this file").click()
    assert download.value.path().read_bytes() == b"ANSWER = '```'  # wombat wombat wombat\n"


def test_a_lesson_opens_with_its_title_and_one_line_of_provenance(site):
    page, base = site
    page.goto(f"{base}lab1/a.html")
    lines = [line for line in page.inner_text("article.bd-article").split("\n") if line.strip()]
    assert [line.split()[0] for line in lines[:6]] == [
        "First",
        HOSTILE.split()[0],
        "Reduced",
        "What",
        "Download",
        "The",
    ]
    assert "Tier: cpu" not in "".join(lines)
    assert page.locator(".run-banner").bounding_box()["height"] < 50
    expect(page.locator(".run-banner").get_by_text("omits all timings")).to_be_hidden()


def test_search_lands_on_the_section_and_puts_lessons_above_listings(site):
    page, base = site
    found = page.locator("ul.search > li")
    page.goto(f"{base}search.html?q=%22Wombats%22%3F")
    expect(found.locator("a")).to_have_text(["First steps › Far below", "src/mon été.py"])
    expect(found.first.locator(".context")).to_have_text("A wombat digs <b>.")
    found.first.locator("a").click()
    expect(page.locator("article .highlighted")).to_have_text("wombat")
    expect(page.locator("article .highlighted")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 500
    for query in ("omits", "labkit.start", "(%5B*"):
        page.goto(f"{base}search.html?q=quokka+{query}")
        expect(page.locator("#search-results")).to_have_text("No section has all of these words.")


SIDEBAR = [
    (None, [(HOSTILE, "index.html")]),
    (HOSTILE, [("Overview", "lab1/README.html"), ("First steps", "lab1/a.html"), ("big", "lab1/big.html")]),
    ("lab 2", [("Overview", "lab%202/README.html"), ("Second <b>&amp; last", "lab%202/b.html")]),
    ("About", [("Set up this course", "deployment.html"), ("Status", "status.html")]),
]


def test_the_sidebar_lists_the_course_in_order_and_marks_the_current_page(site):
    page, base = site
    sidebar = page.locator("nav.bd-docs-nav")
    entries = [entry for _, group in SIDEBAR for entry in group]
    texts = [text for caption, group in SIDEBAR for text in (caption, *(title for title, _ in group)) if text]
    # A source file's page lies deepest, and has no entry of its own.
    page.goto(f"{base}lab1/src/mon%20%C3%A9t%C3%A9.py.html")
    expect(sidebar.locator("a.current")).to_have_count(0)
    assert sidebar.locator("a").evaluate_all("all => all.map(a => a.href)") == [base + url for _, url in entries]
    for index, (title, url) in enumerate(entries):
        sidebar.locator("a").nth(index).click()
        page.wait_for_url(base + url)
        assert sidebar.locator(".caption, a").all_text_contents() == texts
        assert sidebar.locator("li.current > a.current").all_text_contents() == [title]
        assert "current" in sidebar.locator("a").nth(index).get_attribute("class")
        assert not page.evaluate("window.hacked")


def test_the_status_page_has_every_lab_and_marks_drift(book, browser):
    page = browser.new_page()
    page.goto((book.build / "site/status.html").as_uri())
    texts = page.locator("table:not(.strips) tbody tr").all_inner_texts()
    rows = {row.split("\t")[0].strip(): row.split("\t")[1:] for row in texts}
    assert [rows[id][0].strip() for id in ("lab1/a", "lab1/big", "lab 2/b")] == ["reduced", "skipped", "passed"]
    assert [rows["rate"][column].strip() for column in (0, 1, 3, 4)] == ["15", "at least 1", "drift +50%", "holds"]
    assert rows["steady"][3].strip() == "+0%"


def test_the_workspace_downloads_whole(book):
    archive = zipfile.ZipFile(io.BytesIO(book.tree("site")["_notebooks/workspace.zip"]))
    built = {f"{top}/{path}": data for top in ("workspace", "containers") for path, data in book.tree(top).items()}
    assert {name: archive.read(name) for name in archive.namelist()} == built


def test_the_site_never_executes_and_marks_outputs_of_other_code(book):
    book.lessons(a=FIRST.replace("6 * 7", "6 * 8"))("site")
    page = book.tree("site")["lab1/a.html"].decode()
    assert "The outputs are from an earlier version" in page
    assert ("42000" in page, "48000" in page) == (True, False)
    book.lessons(a=FIRST.replace("legs", "feet"))("site")
    assert "42000" in book.tree("site")["lab1/a.html"].decode()
    assert (book.root / "count").read_text() == "ran\n"
