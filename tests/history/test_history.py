"""The history, as the commands keep it and show it."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest
from made_up_nights import Nights
from support import cell, copy_of_course, git

from bootcamp_build.book.load import load
from bootcamp_build.model.results import Claim

pytestmark = pytest.mark.slow
MEASURES = cell("""
    import os
    labkit.claim("rate", float(os.environ["RATE"]), at_least=1, unit="GB/s")
    labkit.claim("error", 1e-9 * 2 ** float(os.environ["RATE"]) % 1e-6, at_most=1e-4)
""")


def night(book, rate, *flags):
    book.env["RATE"] = str(rate)
    return book("run", "--force", *flags).text


def history(book, *targets):
    return json.loads(book("history", *targets, "--format", "json").text)


@pytest.mark.thorough
def test_a_slide_is_found_although_each_night_is_recorded(book):
    book.lessons(a=MEASURES)
    said = [night(book, round(100 * 0.93**number, 1), "--record") for number in range(5)]
    assert ["drifted" in each for each in said] == [False] * 4 + [True]
    (drift,) = book.results()["a"]["drift"]
    assert (drift["name"], drift["kind"], round(drift["after"])) == ("rate", "slide", 74)
    case = ElementTree.parse(book.build / "junit.xml").find(".//testcase")
    assert "'rate' has drifted by -25%" in case.find(".//property[@name='drift']").get("value")
    assert "in a slide that began on" in case.findtext("system-out")
    # A run from the cache adds nothing, and still reports it.
    assert "has drifted by -25%" in book("run").text
    assert [each["figures"]["rate"]["value"] for each in history(book, "lab1/a")] == [100, 93, 86.5, 80.4, 74.8]
    shown = book("history", "lab1").text
    assert ("5 runs, 0 failed, 0 flaky" in shown, "86.5 GB/s" in shown, "Found on" in shown) == (True, True, True)
    assert "no lab or lesson 'lab1/b'" in book("history", "lab1/b", status=2).text


@pytest.mark.thorough
def test_a_step_names_its_commit_and_a_clone_has_the_history(book, tmp_path):
    book.lessons(a=MEASURES).write({".gitignore": "_build"})
    git(book.root, "init")
    first = git(book.root, "commit")
    for _ in range(3):
        night(book, 100)
    origin = tmp_path / "origin"
    shutil.move(book.root, origin)
    git(origin, "switch", "--orphan", "bootcamp-history")
    shutil.copytree(origin / "_build/history", origin, dirs_exist_ok=True)
    shutil.rmtree(origin / "_build")
    (origin / "runs/torn.json").write_text("{")
    git(origin, "commit")
    git(origin, "switch", "main")
    git(tmp_path, "clone", origin, book.root)
    second = git(book.lessons(a=MEASURES + cell("pass")).root, "commit")
    assert "runs/torn.json: warning: this file of the history cannot be read" in night(book, 80)
    assert book.results()["a"]["drift"] == []
    night(book, 80)
    (drift,) = book.results()["a"]["drift"]
    assert (drift["kind"], drift["before"], drift["after"]) == ("step", 100, 80)
    assert drift["changes"] == ["the lesson's code or files", f"commit {first[:10]} -> {second[:10]}"]


def test_running_only_the_starter_adds_no_measurement(book):
    exercise = cell("### BEGIN SOLUTION\nx = 1\n### END SOLUTION") + cell("assert x", "check")
    night(book.lessons(a=MEASURES + exercise), 100)
    book("run", "--edition", "attendee")
    assert (book.results()["a"]["checks_proven"], len(history(book))) == (1, 1)


@pytest.mark.parametrize(
    ("unit", "at_most", "values", "is_near"),
    [
        ("", None, (2e-7, 9e-7), True),
        ("%", None, (0.02, 0.5), True),
        ("x", 2, (0.11, 0.19), True),
        ("", 0, (0, 3), False),
        ("s", 10, (0.002, 0.004), False),
    ],
)
def test_what_is_near_zero(unit, at_most, values, is_near):
    assert Claim("x", 0, unit, None, at_most, None, True, True).is_near_zero(*values) == is_near


def course_with_nights(tmp_path, ago):
    book = copy_of_course(tmp_path)
    results = [lesson.recording.result for lesson in load(book.root).lessons]
    nights = Nights(results, seed=0, first=datetime.now(UTC) - timedelta(days=59 + ago))
    nights.noise["lab2/02_tensor_cores", "bf16_rate"] = 0.01
    for number in range(60):
        factors = {("lab2/02_tensor_cores", "bf16_rate"): 0.85} if number >= 55 else {}
        statuses = {"lab1/03_repair": {"status": "failed"}} if number in (20, 21) else {}
        statuses |= {"lab4/04_hangs": {"flaky": True}} if number % 20 == 5 else {}
        nights.add(factors, statuses, driver="590.2" if number >= 55 else "580.1", engine="docker")
    nights.write(book.root)
    return book, nights


def test_the_status_page_plots_sixty_nights_and_every_page_says_when_they_stop(tmp_path, browser):
    book, nights = course_with_nights(tmp_path, ago=0)
    assert "nightly job" not in book("check").text
    book("site")
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.goto((book.build / "site/status.html").as_uri())
    assert "60 runs, 2 failed, 0 flaky" in page.locator("tr", has_text="lab1/03_repair").last.inner_text()
    assert page.locator("rect.status-flaky").count() == 3
    assert f"in a step on {nights.runs[55].date} (changed then: driver 580.1 -> 590.2)" in page.inner_text("article")
    row = page.locator("tr", has_text="bf16_rate")
    assert len(row.locator("polyline").get_attribute("points").split()) == 60
    assert (row.locator("line").count(), "drift" in row.inner_text()) == (1, True)
    assert page.locator(".overdue").count() == 0
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=5))
    page.goto((book.build / "site/lab1/01_timing.html").as_uri())
    assert nights.runs[-1].date in page.locator(".overdue").inner_text()


def test_check_notices_a_schedule_that_has_stopped(tmp_path):
    book, nights = course_with_nights(tmp_path, ago=5)
    assert f"the nightly job last ran on {nights.runs[-1].date}" in book("check").text
