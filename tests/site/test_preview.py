import re
import urllib.error
import urllib.request

import pytest
from support import cell, wait_for

pytestmark = pytest.mark.slow


def test_a_browser_follows_edits_and_shows_faults(book, browser, tmp_path):
    def write(prose, number=1, title="First"):
        book.lessons(a=f"# {title}\n{prose}\n" + cell(f"!echo ran >> {tmp_path}/runs; echo result$(({number} * 111))"))

    def shows(selector, text):
        page.locator(selector, has_text=text).first.wait_for(timeout=90_000)

    book.write({"book.yml": "title: T\nrules: {image-alt: warning}"})
    write("Old words.")
    book("run")
    book.lessons(b="# Second\n" + cell("print('never', 'built')"))
    process = book.start("preview", "--port", "0")
    page = browser.new_page()
    try:
        url = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        page.goto(f"{url}lab1/b.html")
        shows("article", "never built")
        page.goto(f"{url}lab1/a.html")
        shows("article", "Old words.")

        write("New words. ![](https://example.org/a.png)")
        shows("article", "New words.")
        assert "result111" in page.inner_text("article")

        write("@{{ missing }} <b>")
        shows("#bootcamp-faults", "labs/lab1/a.md:2: 'missing' is undefined")
        assert "New words." in page.inner_text("article")
        write("[Dead](gone.py)")
        shows("#bootcamp-faults", "dead link")
        assert (tmp_path / "runs").read_text() == "ran\n"

        book.lessons(a="# First\n" + cell(f"!touch {tmp_path}/endless; sleep 600"))
        wait_for((tmp_path / "endless").exists)
        write("Mended.", number=2, title="Renamed")
        shows("article", "result222")
        assert page.locator("#bootcamp-faults").count() == 0
        page.goto(f"{url}lab1/b.html")
        shows("nav", "Renamed")

        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(urllib.request.Request(url, headers={"Host": "example.org"}))
    finally:
        page.close()
        process.terminate()
        said = process.communicate()[0]
    assert (process.returncode, "Traceback" in said) == (143, False)
    assert "[image-alt]" in said
