"""Real JupyterLabs on this machine, and a real browser."""

import json
import re
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from notebook_ui import run_all
from seating import Seat, read_until, seats_of, states_of
from support import BookFolder, cell, is_alive, wait_for

pytestmark = pytest.mark.slow
LESSON = "# First steps\n" + cell("""
    import os, subprocess
    orphan = subprocess.getoutput("setsid sleep 600 >/dev/null 2>&1 & echo $!")
    open("seen", "w").write(f"{orphan} {os.environ}")
    print("on GPU", os.environ["CUDA_VISIBLE_DEVICES"])
""")
# What some images and sites set for every JupyterLab.
CARELESS = {"ServerApp": {"ip": "0.0.0.0", "token": "", "port": 8888}, "IdentityProvider": {"token": ""}}


def careless(book):
    for name in ("jupyter_server_config.json", "jupyter_lab_config.json"):
        book.write({f"../site/{name}": json.dumps(CARELESS)})
    book.env |= {"JUPYTER_CONFIG_PATH": str(book.root.parent / "site"), "JUPYTER_TOKEN": ""}
    return book.lessons(a=LESSON)


def listeners(port):
    return [each for each in psutil.net_connections("tcp") if each.status == "LISTEN" and each.laddr.port == port]


@pytest.fixture(scope="module")
def seated(tmp_path_factory):
    book = careless(BookFolder(tmp_path_factory.mktemp("class") / "book", {"roster.csv": "Ada\nBob\nCy\n"}))
    book.fake_gpus(2)
    try:
        book("class", "up", book.root / "roster.csv")
        yield book
    finally:
        book("class", "down")


def test_a_browser_signs_in_from_a_card_and_runs_a_cell(seated, browser):
    ada, bob, _ = seats_of(seated)
    page = browser.new_page()
    page.set_default_timeout(90_000)
    page.goto((seated.build / "class/cards.html").as_uri())
    address, token = page.locator("article", has_text="Bob").locator("code").all_text_contents()[:2]
    page.goto(address)
    page.locator("#password_input").fill(token)
    page.keyboard.press("Enter")
    page.locator(".jp-NotebookPanel").get_by_role("link", name="First steps", exact=True).click()
    run_all(page, page.locator(".jp-NotebookPanel", has_text="Lesson 1 of 1"), until="on GPU 1")
    assert page.get_by_text("Jupyter news").count() == 0
    assert token not in (bob.workspace / "lab1/seen").read_text()

    # A browser sends a host's cookies to all its ports.
    cookies = "; ".join(f"{each['name']}={each['value']}" for each in page.context.cookies())
    as_bob = {"token": "", "Cookie": cookies, "Host": f"127.0.0.1:{bob.port}"}
    assert (bob.answer(**as_bob), ada.answer(**as_bob)) == (200, 403)
    page.goto(ada.url)
    page.locator(".jp-NotebookPanel", has_text="Troubleshooting").wait_for()
    assert "Bob   up     http" in (table := seated("class", "status").text)
    assert "kernels: 2" in table
    page.close()


def test_a_token_opens_its_own_seat_only_and_shows_nowhere(seated):
    seats = seats_of(seated)
    assert [[seat.answer(other.token) for other in seats] for seat in seats] == [
        [200, 403, 403], [403, 200, 403], [403, 403, 200],
    ]  # fmt: skip
    assert [seat.answer("") for seat in seats] == [403] * 3
    assert [each.laddr.ip for seat in seats for each in listeners(seat.port)] == ["127.0.0.1"] * 3
    public = " ".join(word for each in psutil.process_iter(["cmdline"]) for word in each.info["cmdline"] or ())
    for path in (path for path in seated.root.rglob("*") if path.is_file()):
        if path.stat().st_mode & 0o44 or path.suffix == ".log":
            public += path.read_text(errors="replace")
    assert [seat.name for seat in seats if seat.token in public] == []


def test_seats_are_spread_over_the_gpus(seated):
    servers = [psutil.Process(listeners(seat.port)[0].pid) for seat in seats_of(seated)]
    assert [server.environ()["CUDA_VISIBLE_DEVICES"] for server in servers] == ["0", "1", "0"]


def test_up_again_adds_and_restarts_and_down_ends_only_this_class(seated, tmp_path):
    before = seats_of(seated)
    pids = [listeners(seat.port)[0].pid for seat in before]
    psutil.Process(pids[0]).kill()
    wait_for(lambda: not is_alive(pids[0]))
    (before[0].workspace / "work.txt").write_text("mine")
    assert states_of(seated) == ["down", "up", "up"]
    assert "class down` first" in seated("class", "up", "--ip", "127.0.0.2", status=2).text

    with socket.create_server(("127.0.0.1", before[2].port + 1)):
        said = seated.write({"late.csv": "Dee\nBob"})("class", "up", seated.root / "late.csv").text
    assert "New seats (1): Dee (seat 4)" in said
    *same, dee = seats_of(seated)
    assert (same, dee.name, dee.port != before[2].port + 1) == (before, "Dee", True)
    assert [seat.answer() for seat in (*same, dee)] == [200] * 4
    assert [listeners(seat.port)[0].pid for seat in same[1:]] == pids[1:]

    seated("class", "down", "Cy")
    assert "3 up" in seated("class", "up").text
    assert states_of(seated) == ["up", "up", "down", "up"]

    marked = psutil.Process(pids[1]).environ()
    with subprocess.Popen(["sleep", "600"], env=marked) as orphan, subprocess.Popen(["sleep", "600"]) as stranger:
        # As if the seat had died, and its process's number had gone to someone else.
        (third,) = seated.build.glob("class/private/003*")
        (third / "pid").write_text(f"{stranger.pid} 0.50 {third}")
        seated.write({"labs/lab1/a.md": "@{{ broken"})("class", "down")
        assert (orphan.poll(), stranger.poll()) == (-signal.SIGKILL, None)
        stranger.kill()
    assert [seat.answer() for seat in (*same, dee)] == [None] * 4
    with suppress(FileNotFoundError):
        assert not is_alive(int((before[1].workspace / "lab1/seen").read_text().split()[0]))
    assert (before[0].workspace / "work.txt").read_text() == "mine"
    assert states_of(seated) == ["down"] * 4


def test_launch_serves_one_person_until_stopped(book, tmp_path):
    (opener := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/opened\n')
    opener.chmod(0o755)
    book.env["BROWSER"] = str(opener)
    with careless(book).start("launch") as process:
        try:
            seat = Seat("", re.search(r"Open (\S+)", read_until(process, "Ctrl-C"))[1])
            assert (seat.answer(), seat.answer("")) == (200, 403)
            assert [each.laddr.ip for each in listeners(seat.port)] == ["127.0.0.1"]
            page = Path(wait_for(lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text())[7:-1])
            assert (seat.url in page.read_text(), page.stat().st_mode & 0o77) == (True, 0)
        finally:
            process.terminate()
    assert (process.returncode, seat.answer(), page.exists()) == (143, None, False)


def test_jupyterlab_ends_when_launch_is_killed(book):
    with book.lessons(a="").start("launch", "--no-browser") as process:
        try:
            seat = Seat("", re.search(r"Open (\S+)", read_until(process, "Ctrl-C"))[1])
            server = listeners(seat.port)[0].pid
        finally:
            process.kill()
    assert wait_for(lambda: not is_alive(server))


def test_a_seat_that_cannot_start_says_why(book):
    book.lessons(a="").write({"../broken/jupyterlab/__init__.py": "raise ImportError('half installed')"})
    book.env["PYTHONPATH"] = str(book.root.parent / "broken")
    said = book("class", "up", "--seats", "2", status=3).text
    assert "2 of 2 seats did not start" in said
    assert "half installed" in said
