"""A class in progress: real JupyterLab and the board, in Chromium."""

import json
import re

import pytest
from attending import COURSE, LESSON, SECRET
from notebook_ui import open_lesson, run, run_all, write
from playwright.sync_api import expect
from seating import board_of, read_until, seats_of
from support import BookFolder, wait_for

from bootcamp_build.labkit._system.files import read_tree

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def seated(tmp_path_factory):
    book = BookFolder(tmp_path_factory.mktemp("class") / "book", COURSE | {"roster.csv": "Ada\nBob\n"})
    book.fake_gpus(1).joinpath("busy0").touch()
    try:
        book("class", "up", book.root / "roster.csv")
        yield book
    finally:
        book("class", "down")


def test_a_correction_arrives_while_an_answer_is_unsaved_and_both_survive(seated, browser):
    ada = seats_of(seated)[0]
    page, notebook = open_lesson(browser.new_context(), ada.url)
    path = ada.workspace / "lab1/a.ipynb"
    write(notebook, "def double", "def double(value): return value + value  # by Ada")
    write(notebook, "import math", "import math  # Ada too")
    assert "Ada" not in path.read_text()

    seated.lessons(a=LESSON.replace("typpo", "typo").replace("import math", "import cmath"))("class", "up")
    expect(notebook).to_contain_text("This lesson has been corrected")
    expect(page.get_by_text("has been updated. Your work is kept")).to_be_visible()
    write(notebook, "by Ada", "def double(value): return value + value  # by Ada, again")
    page.keyboard.press("Control+s")
    wait_for(lambda: "again" in path.read_text())
    assert page.locator(".jp-Dialog").count() == 0
    for _ in ("as it is open", "as it was saved"):
        for text in ("A typo.", "by Ada, again", "import cmath", "Ada too", "You had changed this cell too"):
            expect(notebook).to_contain_text(text)
            assert path.read_text().count(text) == 1
        expect(notebook).not_to_contain_text("typpo")
        page.reload()
    assert list(ada.workspace.glob("lab1/*corrected*")) == []
    page.close()


def test_someone_fails_shows_as_stuck_gets_the_solution_and_finishes(seated, browser):
    bob = seats_of(seated)[1]
    page, notebook = open_lesson(browser.new_context(), bob.url)
    with board_of(seated) as url:
        (board := browser.new_page()).goto(url)
        expect(board.locator("#count")).to_have_text("2 of 2 up")
        expect(row := board.locator("tbody tr", has_text="Bob")).to_contain_text("%")
        write(notebook, "def double", "def double(value): return 5  # Bob's attempt")
        run_all(page, notebook, until="Not yet: Two should give four, not 5.")
        for _ in range(2):
            assert "Traceback" not in run(notebook, "assert double").text_content()
        expect(board.locator("#stuck")).to_contain_text(re.compile("Bob.*lab1/a, Exercise: double"))
        expect(board.locator("#failures")).to_contain_text("1 × Two should give four, not …")
        assert not any(SECRET.encode() in data for data in read_tree(bob.workspace).values())

        seated("class", "release", "lab1/a")
        expect(run(notebook, "assert double")).to_contain_text("labkit.adopt(1) takes it")
        page.keyboard.press("Escape")
        page.keyboard.press("b")
        notebook.locator(".jp-CodeCell.jp-mod-active .cm-content").fill("labkit.adopt(1); labkit.adopt(2)")
        run(notebook, "labkit.adopt(1); ")
        expect(notebook.locator(".jp-MarkdownCell", has_text="Your attempt")).to_contain_text("Bob's attempt")
        run_all(page, notebook, until="the end 100")
        expect(row.locator(".adopted")).to_have_count(2)
        expect(board.locator("#stuck li")).to_have_count(0)
        expect(board.locator("#rankings")).to_contain_text(re.compile("Doubling: speed.*Bob.*42 GB/s"))
    checks = json.loads(seated("class", "status", "--format", "json").text)[1]["checks"]
    assert [each["passed"] for each in checks] == [True, True]
    page.close()
    board.close()


def test_someone_alone_has_the_solutions_on_request_and_none_lies_in_the_workspace(book, browser):
    with book.write(COURSE).start("launch", "--no-browser") as process:
        try:
            page, notebook = open_lesson(
                browser.new_context(), re.search(r"Open (\S+)", read_until(process, "Ctrl-C"))[1]
            )
            assert not any(SECRET.encode() in data for data in book.tree("workspace").values())
            write(notebook, "import math", "labkit.solution(1)")
            run_all(page, notebook, until=SECRET)
            book.lessons(a=LESSON.replace("typpo", "typo"))("render")
            expect(notebook).to_contain_text("A typo.")
            page.close()
        finally:
            process.terminate()
