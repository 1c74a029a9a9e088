"""A published course in other front ends than plain JupyterLab, and behind Open OnDemand's kind of proxy."""

import os
import re
import socket
import socketserver
import subprocess
import threading
import zipfile
from contextlib import contextmanager, suppress

import pytest
from attending import COURSE, LESSON, SECRET, kernel_in
from notebook_ui import code_cell, open_lesson, run, run_new, write
from playwright.sync_api import expect
from support import missing, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def published(book, tmp_path):
    book.write(COURSE)("class", "publish", tmp_path / "shared")
    book.join, book.workspace = tmp_path / "shared/join.py", tmp_path / "home/test-course"
    return book


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@contextmanager
def serving(command, home, port):
    """The site's Jupyter has Notebook 7 and jupyter-collaboration."""
    site = os.environ.get("BOOTCAMP_TEST_HUB") or missing("BOOTCAMP_TEST_HUB names no environment with Notebook 7")
    home.mkdir(exist_ok=True)
    (home / ".jupyter").mkdir()
    (home / ".jupyter/jupyter_config.py").write_text("c.ServerApp.allow_root = True\nc.LabApp.news_url = None")
    env = {"HOME": str(home), "PATH": f"{site}/bin:{os.defpath}", "JUPYTER_TOKEN": "sesame"}
    with subprocess.Popen(command, env=env) as server:
        try:
            wait_for(lambda: is_listening(port))
            yield
        finally:
            server.terminate()


@pytest.mark.parametrize("app", ["notebook", "lab"])
def test_a_correction_arrives_while_someone_types_and_erases_nothing(published, browser, tmp_path, app):
    port = free_port()
    command = ["python3", published.join, "--", "jupyter", app, "--no-browser", f"--port={port}"]
    with serving(command, tmp_path / "home", port), browser.new_context() as context:
        route = {"notebook": "notebooks", "lab": "lab/tree"}[app]
        page, notebook = open_lesson(context, f"http://127.0.0.1:{port}/{route}/start_here.ipynb?token=sesame")
        write(notebook, "def double", "# mine ")
        typed = ""
        with published.lessons(a=LESSON.replace("typpo", "typo")).start("class", "publish", tmp_path / "shared"):
            while "A typo." not in notebook.text_content():
                typed += (letter := "abcdefg"[len(typed) % 7])
                page.keyboard.type(letter, delay=50)
                assert len(typed) < 1000
        expect(page.get_by_text("Your work is kept")).to_be_visible()
        expect(code_cell(notebook, "# mine").locator(".cm-content")).to_have_text(f"# mine {typed}")

        run(notebook, "labkit.start")
        write(notebook, "# mine", "# unsaved")
        expect(run_new(notebook, "labkit.hand_in()")).to_contain_text("Handed in: lab1/a.ipynb")
    assert b"# unsaved" in zipfile.ZipFile(*tmp_path.glob("shared/inbox/*.zip")).read("lab1/a.ipynb")


@contextmanager
def proxy_to(port):
    """Yields the port of a proxy that, like OnDemand's, calls the server by the server's own name."""

    def copy(source, target, change):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(change(data))
            target.shutdown(socket.SHUT_WR)

    def rewritten(data):
        return re.sub(rb"(?m)^Host: [^\r]*", b"Host: node1:%d" % port, data)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=copy, args=(self.request, server, rewritten), daemon=True).start()
                copy(server, self.request, bytes)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()


def test_a_kernel_runs_behind_a_proxy_that_rewrites_host(published, browser, tmp_path):
    port = free_port()
    script = (tmp_path / "shared/admin/ondemand/template/script.sh").read_text()
    # On loopback, Jupyter must be told to answer to other names, as it does on every interface.
    script = script.replace("--ip=0.0.0.0", "--ip=127.0.0.1 --ServerApp.allow_remote_access=True")
    with (
        serving(["bash", "-c", f"host=node1 port={port}\n{script}"], tmp_path / "home", port),
        proxy_to(port) as outer,
        browser.new_context() as context,
    ):
        site = f"http://127.0.0.1:{outer}/node/node1/{port}/"
        # As the app's form does.
        context.request.post(f"{site}login", form={"password": "sesame", "token": "sesame"})
        _, notebook = open_lesson(context, f"{site}lab/tree/start_here.ipynb")
        run(notebook, "labkit.start")
        write(notebook, "def double", "# unsaved")
        expect(run_new(notebook, "labkit.hand_in()")).to_contain_text("Handed in: lab1/a.ipynb")


def test_a_workspace_that_is_copied_home_still_has_its_released_answers(published, tmp_path):
    published("class", "release", "lab1/a")
    subprocess.run(["python3", published.join, published.workspace], check=True)
    (tmp_path / "shared").rename(tmp_path / "far away")
    with kernel_in(published.workspace / "lab1/a.ipynb") as run_there:
        run_there.cell("labkit.start")
        assert SECRET in run_there("labkit.solution(1)")


def test_an_accented_name_prints_where_the_locale_is_ascii(book):
    book.lessons(a="# A").write({"roster.csv": "Zoë"}).env |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    assert "New seats (1): Zo" in book("class", "up", book.root / "roster.csv", "--no-start").text
    assert "Zoë" in (book.build / "class/cards.html").read_text(encoding="utf-8")
