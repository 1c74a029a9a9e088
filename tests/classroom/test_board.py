"""The board, the metrics and `class collect`, on workspaces whose reports are written by hand."""

import csv
import json
import os
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from attending import COURSE
from playwright.sync_api import expect
from seating import board_of, seats_of
from support import BookFolder, copy_of_course, program

from bootcamp_build import teaching
from bootcamp_build.classroom.board.summary import checks_of
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.labkit._system.files import read_tree

CHECK = "Exercise: double"
MARKUP = '<img src=x onerror="window.hacked=1">"\\'
GPU = {"uuid": "GPU-1", "busy_percent": 50, "memory_mib": 2}


def progress(score=1, unit="GB/s", **check):
    claims = {"lab1/a": {"speed": {"value": score, "unit": unit, "tier": "full"}}}
    return json.dumps({"checks": {"lab1/a": {CHECK: check}, "other": {"x": {"tries": 1}}}, "claims": claims})


DAMAGE = {
    "cut": lambda path: path.write_text(progress(tries=1)[:40]),
    "binary": lambda path: path.write_bytes(bytes(range(256))),
    "huge": lambda path: (path.touch(), os.truncate(path, 2**40)),
    "deep": lambda path: path.write_text('{"checks": ' + "[" * 100_000),
    "negative": lambda path: path.write_text(progress(tries=-1)),
    "not a number": lambda path: path.write_text(progress(score=float("nan"))),
    "pipe": os.mkfifo,
    "folder": os.mkdir,
    "someone else's": lambda path: path.symlink_to(next(path.parents[2].glob("001*")) / ".labkit/progress.json"),
}


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    book = BookFolder(tmp_path_factory.mktemp("class") / "book", COURSE)
    roster = book.write({"roster.csv": "\n".join(["name", "Ada", f"={MARKUP}", *DAMAGE])}).root / "roster.csv"
    teaching.class_up(book.root, roster, with_start=False)
    ada, bob, *others = (seat.workspace / ".labkit" for seat in seats_of(book))
    (ada / "progress.json").write_text(progress(score=7, tries=2))
    (bob / "progress.json").write_text(progress(9, "<b>", tries=3, streak=3, failure=f"{MARKUP}\x1b[2J\n" + "x" * 9999))
    for folder, damage in zip(others, DAMAGE.values(), strict=True):
        damage(folder / "progress.json")
    return book


def fetch(url, **headers):
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            urllib.request.Request(url, headers=headers)
        )
        return reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code


def test_a_damaged_report_costs_only_its_own_row(room):
    ada, bob, *others = json.loads(room("class", "status", "--format", "json").text)
    assert [(row["damaged"], row["checks"]) for row in others] == [(True, [])] * len(DAMAGE)
    assert ada["checks"] == [{"lesson": "lab1/a", "check": CHECK, "passed": True, "tries": 2}]
    (failing,) = bob["failing"]
    assert (failing["stuck"], failing["failure"].isprintable(), len(failing["failure"]) <= 200) == (True, True, True)


def test_a_board_that_stays_open_follows_the_report_the_heartbeat_and_the_course(tmp_path):
    book = BookFolder(tmp_path / "book", COURSE)
    (card,) = teaching.class_up(book.root, seats=1, with_start=False)
    workspace = Path(card.workspace)
    directory = ClassDirectory(book.root)

    def seen():
        report = directory.report_reader().of_workspace(workspace)
        return report.server_state, {name: each.tries for (_, name), each in report.checks.items()}

    (workspace / ".labkit/heartbeat.json").write_text("{}")
    for tries in (1, 2):
        (workspace / ".labkit/progress.json").write_text(progress(tries=tries))
        # Two writes may get the same time.
        os.utime(workspace / ".labkit/progress.json", (1, 1))
        assert seen() == ("up", {CHECK: tries})
    os.utime(workspace / ".labkit/heartbeat.json", (1, 1))
    assert seen() == ("down", {CHECK: 2})
    book.lessons(a=COURSE["labs/lab1/a.md"].replace(CHECK, "Exercise: twice"))
    teaching.class_up(book.root, with_start=False)
    assert seen() == ("down", {"Exercise: twice": 2})


@pytest.mark.slow
def test_the_page_shows_peoples_text_as_text(room, browser):
    with board_of(room) as url:
        (page := browser.new_page()).goto(url)
        expect(page.locator("#stuck")).to_contain_text(MARKUP)
        expect(page.locator("#failures")).to_contain_text(MARKUP)
        expect(page.locator("#rankings li")).to_have_text([f"={MARKUP}9 <b>", "Ada7 GB/s"])
        expect(page.locator("tbody tr", has_text="unreadable")).to_have_count(len(DAMAGE))
        assert (page.locator("img, li b").count(), page.evaluate("window.hacked")) == (0, None)
    expect(page.locator("#fault")).to_contain_text("Not live")
    page.close()


@pytest.mark.slow
def test_the_metrics_need_the_token_and_promtool_accepts_them(room):
    promtool = program("promtool")
    (seats_of(room)[0].workspace / ".labkit/heartbeat.json").write_text(json.dumps({"gpus": [GPU]}))
    with board_of(room) as url:
        site, token = url.split("?token=")
        assert {fetch(site + route) for route in ("", "board.json", "metrics", "metrics?token=x")} == {403}
        assert token == (room.build / "class/board.token").read_text()
        metrics = fetch(f"{site}metrics", Authorization=f"Bearer {token}")
    subprocess.run([promtool, "check", "metrics"], input=metrics, text=True, check=True)
    assert {
        'bootcamp_seat_checks_passed{seat="001-ada"} 1.0',
        'bootcamp_seat_gpu_busy_ratio{UUID="GPU-1",seat="001-ada"} 0.5',
        f'bootcamp_check_people{{check="{CHECK}",lesson="lab1/a",stage="stuck"}} 1.0',
    } <= set(metrics.splitlines())


@pytest.mark.slow
def test_collect_takes_all_of_peoples_own_work_or_fails_and_names_the_rest(room, tmp_path):
    workspace = seats_of(room)[0].workspace
    (workspace / "lab1/src/half.py").write_text("mine")
    (workspace / "notes.txt").write_text("notes")
    (workspace / ".settings").write_text("hidden")
    (workspace / "model.bin").write_bytes(large := bytes(30_000_000))
    (workspace / "latest").symlink_to(workspace / "notes.txt")
    work = {"lab1/src/half.py": b"mine", "notes.txt": b"notes", "latest": b"notes", ".settings": b"hidden"}
    work["model.bin"] = large
    assert "Everyone's work is in" in room("class", "collect", tmp_path / "whole").text
    assert read_tree(tmp_path / "whole/001-ada") == work

    (workspace / "stolen.md").symlink_to(room.root / "labs/lab1/a.md")
    (workspace / "stolen").symlink_to(room.root / "labs")
    os.mkfifo(workspace / "pipe")
    (workspace / "large.bin").touch()
    os.truncate(workspace / "large.bin", 2**43)
    said = room("class", "collect", tmp_path / "got", status=3).text
    assert read_tree(tmp_path / "got/001-ada") == work
    assert all(f"Ada (seat 1): {name} (" in said for name in ("large.bin", "pipe", "stolen.md", "stolen"))
    assert "Everyone's" not in said
    ada, bob, *others = csv.DictReader((tmp_path / "got/results.csv").read_text().splitlines())
    assert (ada["passed"], ada[f"lab1/a: {CHECK}"], ada["lab1/a: speed"]) == ("1", "passed", "7.0")
    assert (bob["name"], bob[f"lab1/a: {CHECK}"], len(others)) == (f"'={MARKUP}", "stuck", len(DAMAGE))
    assert "holds other files" in room("class", "collect", tmp_path / "got", status=2).text


@pytest.mark.slow
def test_thirty_people_fit_a_projector_and_only_those_who_are_stuck_now_are_listed(tmp_path, browser):
    course = copy_of_course(tmp_path).write({"roster.csv": "\n".join(["Sam Lee"] * 2 + [f"P {n}" for n in range(28)])})
    cards = teaching.class_up(course.root, course.root / "roster.csv", with_start=False)
    checks = checks_of(ClassDirectory(course.root).lessons())
    first, current = checks[0], [key for key in checks if key[0].startswith("lab3/")]
    for number, card in enumerate(cards):
        # Everyone was stuck in the morning. Twelve are now, one of them still in lab1, and one has left for lunch.
        tried = {first: (9, 3 * 3600), current[0]: (4 if number < 13 else 0, 120), current[1]: (5 * (number < 13), 60)}
        tried = {11: {first: (9, 30)}, 12: {current[1]: (5, 3600)}}.get(number, tried)
        report = {}
        for (lesson, name), (streak, age) in tried.items():
            entry = {"tries": 9, "streak": streak, "failure": "Two should give four.", "time": time.time() - age}
            report.setdefault(lesson, {})[name] = entry
        Path(card.workspace, ".labkit/progress.json").write_text(json.dumps({"checks": report}))
    with board_of(course) as url:
        (page := browser.new_page(viewport={"width": 1280, "height": 720})).goto(url)
        expect(stuck := page.locator("#stuck li")).to_have_count(12)
        expect(page.locator("#shown option:checked")).to_have_text("Where the room is: lab3")
        assert {"#1 Sam Lee", "#2 Sam Lee"} <= set(stuck.locator("bdi").all_text_contents())
        for each in (*stuck.all(), *page.locator("tbody tr").all()):
            expect(each).to_be_in_viewport(ratio=1)
        page.screenshot(path=tmp_path / "board.png")
        page.select_option("#shown", "lab1/")
        expect(stuck).to_have_count(1)
    page.close()
