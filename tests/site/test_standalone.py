"""A notebook that is downloaded from the site, and run with nothing beside it."""

import functools
import http.server
import threading

import pytest
from attending import COURSE, SECRET, kernel_in
from support import BookFolder

from bootcamp_build.labkit._system.files import read_tree

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    book = BookFolder(tmp_path_factory.mktemp("site") / "book", COURSE)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=book.build)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = f"site_url: http://127.0.0.1:{server.server_port}/site\n"
        settings += "notebooks_url: https://github.com/us/course/tree/pages/_notebooks\n"
        book.write({"book.local.yml": settings})("site")
        yield book
        server.shutdown()


def download(book, folder):
    (path := folder / "a.ipynb").write_bytes(book.tree("site")["_notebooks/lab1/a.ipynb"])
    return path


def test_it_fetches_its_lab_and_labkit(published, tmp_path):
    with kernel_in(download(published, tmp_path), no_proxy="*") as kernel:
        for _ in range(2):
            assert kernel.cell("Run this cell first") == ""
        assert "Error" not in kernel.cell("labkit.start")
        assert kernel("labkit.__file__").startswith(f"'{tmp_path}/test-course-")
        assert "YOUR CODE HERE" in kernel("!cat src/half.py")
        kernel("def double(value): return value * 2")
        assert "Passed" in kernel.cell("assert double")
    assert not any(SECRET.encode() in data for data in read_tree(tmp_path).values())


def test_files_that_are_not_the_notebooks_are_refused(published, tmp_path):
    archive = published.build / "site/_notebooks/lab1.zip"
    archive.write_bytes((right := archive.read_bytes()) + b" ")
    with kernel_in(download(published, tmp_path), no_proxy="*") as kernel:
        said = kernel.cell("Run this cell first")
    archive.write_bytes(right)
    assert "RuntimeError: The site's files are not the ones for this notebook" in said
    assert list(read_tree(tmp_path)) == ["a.ipynb"]


def test_the_page_has_a_colab_badge(published):
    address = "https://colab.research.google.com/github/us/course/blob/pages/_notebooks/lab1/a.ipynb"
    assert f'href="{address}"' in published.tree("site")["lab1/a.html"].decode()
