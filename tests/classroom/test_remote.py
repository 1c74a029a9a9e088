"""Seats that are reached over the network: a real JupyterLab, and neighbours that misbehave."""

import io
import json
import ssl
import subprocess
import sys
import threading
import time
import urllib.request
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from attending import COURSE, LESSON
from seating import board_of, seats_of
from support import program, wait_for

from bootcamp_build.labkit._system.files import Executable, read_tree
from bootcamp_build.labkit._workspace.parcel import Parcel, version_in
from bootcamp_build.labkit._workspace.state import WorkspaceState

PASSED = json.dumps({"checks": {"lab1/a": {"Exercise: double": {"tries": 1}}}})
STATUS = {"version": 2**60, "kernels": 0, "last_activity": "", "reports": {"progress.json": [PASSED, 0]}}


def zip_with(name, text="x"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, text)
    return buffer.getvalue()


class Seats(BaseHTTPRequestHandler):
    """Seat 1 is sound. 2 never ends its answer, 3 sends nonsense, 4 too much, and 5 a harmful archive and report."""

    def answer(self):
        _, _, seat, _, what = self.path.split("/")
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = STATUS | ({"reports": {"progress.json": ["{", 0]}} if seat == "005" else {})
        archive = zip_with("../../escaped" if seat == "005" else "notes.txt")
        body = {"status": json.dumps(status).encode(), "work": archive, "home": zip_with("a/")}.get(what, b"{}")
        self.send_response(200)
        self.end_headers()
        with suppress(OSError):
            while seat == "002":
                self.wfile.write(b" ")
                time.sleep(0.2)
            self.wfile.write({"003": b"<html>", "004": bytes(10**7)}.get(seat, body))

    do_GET = do_PUT = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def certificate(book, tmp_path):
    signing = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-keyout", "key", "-out", "cert"]
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *signing]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    book.env["SSL_CERT_FILE"] = str(tmp_path / "cert")
    return tmp_path / "cert", tmp_path / "key"


@pytest.mark.thorough
@pytest.mark.slow
def test_a_seat_that_misbehaves_harms_no_other(book, certificate, tmp_path):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*certificate)
    with ThreadingHTTPServer(("127.0.0.1", 0), Seats) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"localhost:{server.server_port}"
        book.write(COURSE)("class", "up", "--seats", "5", "--kubernetes", "--host", host, "--no-start")
        with board_of(book) as url:

            def rows():
                people = json.load(urllib.request.urlopen(url.replace("?", "board.json?")))["people"]
                return [(each["state"], each["marks"][0][0], each["damaged"]) for each in people]

            away = ("down", "", False)
            wait_for(lambda: rows() == [("up", "passed", False), away, away, away, ("up", "", True)])
        said = book("class", "collect", tmp_path / "got", status=3).text
        del book.env["SSL_CERT_FILE"]
        assert "CERTIFICATE_VERIFY_FAILED" in book("class", "status").text
        server.shutdown()
    for cause in ("does not answer in time", "is not a seat's", "sends more than 8 MB", "leads outside its folder"):
        assert cause in said
    assert sorted(read_tree(tmp_path / "got")) == ["001-seat/notes.txt", "results.csv"]
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.slow
@pytest.mark.thorough
def test_a_real_seat_catches_up_and_is_reset_and_collected(book, certificate, tmp_path):
    book.write(COURSE)("render")
    workspace = tmp_path / "pod"
    subprocess.run([sys.executable, "-B", "-m", "labkit", workspace], cwd=book.build / "workspace", check=True)
    (workspace / "lab1/src/half.py").write_text("mine")
    with ThreadingHTTPServer(("127.0.0.1", 0), Seats) as trial:
        port = trial.server_port
    book.lessons(a=LESSON.replace("typpo", "typo"))
    said = book("class", "up", "--seats", "1", "--kubernetes", "--host", f"localhost:{port}").text
    assert "Not reached: Seat 1" in said
    assert "Not reached" in book("class", "release", "lab1/a").text

    (seat,) = seats_of(book)
    options = [f"--port={port}", "--ServerApp.base_url=/test-course/001/", "--allow-root", "--no-browser"]
    options += [f"--certfile={certificate[0]}", f"--keyfile={certificate[1]}"]
    env = {"JUPYTER_TOKEN": seat.token, "JUPYTER_CONFIG_PATH": str(workspace / "labkit/server"), "HOME": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=workspace, env=book.env | env) as lab:
        try:
            wait_for(lambda: "1 up" in book("class", "status").text)
            assert "A typo." in (workspace / "lab1/a.ipynb").read_text()
            assert (workspace / "labkit/answers/lab1/a.json").exists()
            book("class", "collect", tmp_path / "got")
            assert read_tree(tmp_path / "got/001-seat/lab1") == {"src/half.py": b"mine"}
            assert "Their lab1/src/half.py went to" in book("class", "reset", "1", "lab1/a").text
        finally:
            lab.kill()
    # As the image does when the pod starts again.
    subprocess.run([sys.executable, "-B", "-m", "labkit", workspace], cwd=book.build / "workspace", check=True)
    assert "A typo." in (workspace / "lab1/a.ipynb").read_text()


def test_a_seat_asks_only_for_what_it_lacks_and_never_goes_back(tmp_path):
    state = WorkspaceState(tmp_path)
    first = Parcel.of(1, {"a": b"1", "run": b"x"})
    second = Parcel.of(2, {"a": b"1", "run": Executable(b"x"), "b": b"2"})
    assert Parcel.unpack(first.pack(first.files)).deliver_to(state)["changed"] == ["a", "run"]
    assert Parcel.unpack(second.pack(())).deliver_to(state) == {"lacks": ["run", "b"]}
    assert Parcel.unpack(second.pack(["run", "b"])).deliver_to(state)["changed"] == ["run", "b"]
    assert (first.deliver_to(state), version_in(state), (tmp_path / "b").exists()) == ({}, 2, True)
