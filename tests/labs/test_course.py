"""This repository's own book, on its CPU tiers."""

import re

import pytest
from deck_ui import open_deck, overflowing
from support import IS_THOROUGH, REPOSITORY, copy_of_course

from bootcamp_build import pipeline
from bootcamp_build.book.load import load
from bootcamp_build.book.selection import select_event
from bootcamp_build.steps.course import Course


@pytest.mark.slow
def test_it_has_no_dead_link_leak_or_unrecorded_figure():
    found = [(each.rule, each.file) for each in pipeline.check(REPOSITORY)]
    # Only a GPU can renew a recording, so the docs must own up to each stale one.
    admitted = re.findall(r"The recording of (\S+) is stale", (REPOSITORY / "docs/course.md").read_text())
    assert found == [("stale-recording", f"labs/{id}.md") for id in admitted]


@pytest.mark.slow
@pytest.mark.thorough
def test_the_start_page_opens_with_the_recorded_figures_of_its_own_lessons():
    book = load(REPOSITORY)

    def highlights(book):
        text = Course.of(book).editions["attendee"].pages["start_here.ipynb"].cells[0].text
        return re.findall(r"\| ([\d.]+[x%]) \(NVIDIA H100", text)

    figure = book.labs[0].reference.lessons["03_repair"]["speedup_over_tf32"]
    assert highlights(book.only(["lab1"])) == [f"{figure.value:.3g}x"]
    assert highlights(select_event(book, "two-hours")) == []


@pytest.mark.thorough
@pytest.mark.slow
def test_each_lesson_runs(tmp_path):
    """Labs 4 and 7 run in images, in test_ranks_in_an_image.py and test_lab7_image.py.

    Lab 4's lesson on Megatron runs in test_lab4_megatron.py.
    """
    book = copy_of_course(tmp_path)
    labs = [lab for lab in load(REPOSITORY).labs if lab.id not in ("lab4", "lab7")]
    book("build", *(lab.id for lab in labs))
    assert [each["id"] for each in book.report()["lessons"]] == [lesson.id for lab in labs for lesson in lab.lessons]
    for result in book.report()["lessons"]:
        needs_no_gpu = result["id"] in ("lab2/01_formats", "lab2/06_diagnosis")
        assert (result["status"], result["tier"]) == (("passed", "full") if needs_no_gpu else ("reduced", "cpu"))
        # Figures are compared if this CPU has the recording's name, and a busy machine moves them.
        warnings = [each for each in result["warnings"] if "has drifted" not in each]
        assert (result["reason"].startswith("omits "), warnings) == (not needs_no_gpu, [])
        # A picture that a cell drew has its file's name for alt text.
        has_plot = re.search(r'<img alt="[^"]*\.png"', (book.build / f"site/{result['id']}.html").read_text())
        assert has_plot or result["id"] == "lab3/07_diagnosis"
    if IS_THOROUGH:
        book("run", "lab1", "--edition", "attendee")
        assert all(result["checks_proven"] for result in book.report()["lessons"])


@pytest.mark.slow
def test_no_page_is_wider_than_a_phone_and_wide_code_scrolls(tmp_path, browser):
    (book := copy_of_course(tmp_path))("site")
    page, errors = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("pageerror", errors.append)
    # Listings are all alike, so the one with the longest name stands for them.
    pages, listings = (list((book.build / "site").glob(each)) for each in ("**/*.html", "lab*/*/**/*.html"))
    pages = [path for path in pages if path not in listings and "_static" not in path.parts]
    for path in [*pages, max(listings, key=lambda path: len(str(path)))]:
        page.goto(path.as_uri())
        page.evaluate("() => window.MathJax?.startup?.promise")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
        can_be_read = "e => e.scrollWidth <= e.clientWidth + 1 || getComputedStyle(e).overflowX == 'auto'"
        assert page.locator("pre").evaluate_all(f"all => all.every({can_be_read})"), path
    assert (len(pages) > 30, errors) == (True, [])


@pytest.mark.slow
def test_each_lab_has_a_deck_whose_slides_fit_and_have_timed_notes(tmp_path, browser):
    book = copy_of_course(tmp_path)
    assert all("stale-recording" in line for line in book("slides").text.splitlines() if "warning" in line)
    for lab in load(REPOSITORY).labs:
        with open_deck(browser, book.build / f"slides/{lab.id}.html") as deck:
            notes = deck.locator(".slides aside.notes").all_text_contents()
            sizes = deck.locator(".content").evaluate_all(
                "all => all.map(e => parseFloat(getComputedStyle(e).fontSize))"
            )
            assert (overflowing(deck), len(notes), min(sizes) >= 20) == ([], len(sizes), True), lab.id
            assert all(re.search(r"\d min", each) for each in notes), lab.id
            assert "(as expected" not in deck.text_content(".slides"), f"{lab.id} shows claims in place of a plot"


@pytest.mark.stress
def test_every_check_fails_on_the_starter(tmp_path):
    book = copy_of_course(tmp_path)
    book("run", "--edition", "attendee")
    assert all(result["checks_proven"] for result in book.report()["lessons"])
