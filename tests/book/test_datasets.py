"""Data sets, as `bootcamp` fetches them and as an attendee's labkit does."""

import hashlib
import http.server
import io
import json
import os
import socket
import ssl
import struct
import subprocess
import sys
import tarfile
import threading
import zipfile
from urllib.parse import unquote

import pytest
from support import cell, program

from bootcamp_build import pipeline
from bootcamp_build.diagnostics import BootcampError


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members):
    """A member is its bytes, or a type and a link's target."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (member.type, member.linkname), content = content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.headers["User-Agent"].startswith("Python-urllib"):
            return self.send_error(403)
        if self.path == "/reset":
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\nhalf")
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return self.connection.close()
        if (content := self.server.files.get(unquote(self.path).removeprefix("/cut"))) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if self.path.startswith("/cut") else content)
        return None

    def log_message(self, *_): ...


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    command = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *command.split(), "-keyout", path, "-out", path], check=True, capture_output=True
    )
    return path


@pytest.fixture
def server(certificate, monkeypatch, book):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(name, book.env.update({name: str(certificate)}) or str(certificate))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
        served.socket = context.wrap_socket(served.socket, server_side=True)
        served.files, served.asked, served.url = {}, [], f"https://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def entry(server, name, content, **keys):
    server.files[f"/{name}"] = content
    return {"url": f"{server.url}/{name}", "sha256": hashlib.sha256(content).hexdigest(), "unpack": True} | keys


def with_data(book, **entries):
    return book.write({"book.yml": f"title: T\ndata: {json.dumps(entries)}"})


def attendee(book, code):
    """A Python that has only its standard library."""
    command = [sys.executable, "-S", "-c", f"import sys; sys.path[0] = '..'; import labkit; {code}"]
    return subprocess.run(command, cwd=book.build / "workspace/lab1", env=book.env, capture_output=True, text=True)


@pytest.mark.slow
def test_data_is_fetched_once_and_shared_by_lessons_on_either_back_end(either_book, server, certificate, tmp_path):
    book = either_book
    book.env["REQUESTS_CA_BUNDLE"] = str(certificate)
    (tmp_path / "a b.csv").write_text("local")
    table = {"url": (tmp_path / "a b.csv").as_uri(), "sha256": "SHA256:" + hashlib.sha256(b"local").hexdigest().upper()}
    digits = entry(server, "d.zip", zipped({"x/one.txt": "1", "__MACOSX/x": ""}))
    with_data(book, digits=digits, table=table, unused=entry(server, "u.zip", zipped({})))
    look = cell("!cat data/digits/x/one.txt ../data/table/'a b.csv'; ls data/digits; realpath data/digits")
    book.write({"labs/lab1/data/own.txt": ""}).lessons(a=look, b=look)
    # The cluster's network is its own, so fetch ahead, as for compute nodes that have none.
    cluster, book.cluster = book.cluster, None
    assert "data/digits: [" in book("data").text
    book.cluster = cluster
    book("run")
    assert book.printed("a") == book.printed("b") == f"1localx\n{next(book.build.glob('data/digits-*/'))}\n"
    assert (book.build / "workspace/lab1/data/digits/x/one.txt").read_text() == "1"
    assert server.asked == ["/d.zip", "/u.zip"]


@pytest.mark.slow
def test_a_run_fetches_what_it_needs_and_a_lesson_may_not_change_it(book, server):
    with_data(book, digits=entry(server, "d.tgz", tarred({"n": b"1"})), unused=entry(server, "u.zip", zipped({})))
    book.lessons(a=cell("!touch data/digits/new"), b=cell("!ls data/digits; cat data/digits/n"))
    assert "changed data/digits" in book("run", "-j", "1", status=1).text
    assert (book.printed("b"), server.asked) == ("n\n1", ["/d.tgz"])
    with_data(book, digits=entry(server, "d.tgz", tarred({"n": b"2"})))("run", "lab1/b")
    assert book.printed("b") == "n\n2"
    book("prune")
    assert len(list(book.build.glob("data/*/"))) == 1


@pytest.mark.slow
def test_an_optional_set_is_used_once_it_has_been_fetched(book, server):
    with_data(book, extra=entry(server, "e.zip", zipped({"n": "1"}), optional=True))
    book.lessons(a=cell("import os; print(os.path.exists('../data/extra/n'))"))("run")
    assert (book.printed("a"), server.asked) == ("False\n", [])
    assert attendee(book, "labkit.fetch_data(['extra']); print(open('../data/extra/n').read())").stdout[-2:] == "1\n"
    book("data")
    book("run")
    assert book.printed("a") == "True\n"


def test_an_attendee_fetches_with_only_the_standard_library(book, server):
    links = {"d/f": b"1", "d/soft": (tarfile.SYMTYPE, "../hard"), "hard": (tarfile.LNKTYPE, "d/f")}
    with_data(book, digits=entry(server, "d.tgz", tarred(links))).lessons(a=cell("open('data/digits/hard')"))
    pipeline.render(book.root)
    assert server.asked == []
    assert "data=['digits']" in book.text_of("lab1/a.ipynb")
    for _ in range(2):
        assert (
            attendee(book, "labkit.start(data=['digits']); print(open('data/digits/d/soft').read())").stdout[-2:]
            == "1\n"
        )
    assert server.asked == ["/d.tgz"]


def test_a_download_is_kept_and_reused_while_it_is_intact(book, server):
    spec = entry(server, "mon été.zip", content := zipped({"n": "1"}))
    with_data(book, digits=spec).lessons(a="")
    kept = book.build / "data/downloads" / spec["sha256"]
    for damage, requests in ((b"", 1), (b"", 1), (b"x", 2)):
        if damage:
            kept.write_bytes(damage)
        pipeline.data(book.root)
        assert (kept.read_bytes(), len(server.asked)) == (content, requests)
        next(book.build.glob("data/digits-*/n")).unlink()


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_private_certificate_authority_is_trusted_once_named(book, server, certificate, monkeypatch, variable):
    with_data(book, digits=entry(server, "d.zip", zipped({"n": "1"}))).lessons(a="")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name)
    with pytest.raises(BootcampError, match="CERTIFICATE_VERIFY_FAILED"):
        pipeline.data(book.root)
    monkeypatch.setenv(variable, str(certificate))
    pipeline.data(book.root)
    assert next(book.build.glob("data/digits-*/n")).read_text() == "1"


OUTSIDE = "leads outside its folder"
REFUSED = {
    "checksum": (zipped({"a": ""}), {"sha256": "0" * 64}, 2, "wrong checksum: its sha256 is "),
    "cut": (zipped({"a": os.urandom(9999)}), {"url": "/cut/d"}, 3, ""),
    "reset": (b"", {"url": "/reset"}, 3, ""),
    "absent": (b"", {"url": "/absent"}, 3, "404"),
    "scheme": (b"", {"url": "ftp://127.0.0.1/d"}, 2, "must start with https:// or file://"),
    "parent": (zipped({"ok": "", "../../../escaped": ""}), {}, 2, OUTSIDE),
    "backslash": (zipped({"..\\escaped": ""}), {}, 2, OUTSIDE),
    "absolute": (tarred({"/escaped": b""}), {}, 2, OUTSIDE),
    "link": (tarred({"l": (tarfile.SYMTYPE, "../..")}), {}, 2, OUTSIDE),
    "through a link": (tarred({"l": (tarfile.SYMTYPE, ".."), "l/escaped": b""}), {}, 2, "clash"),
    "two links": (tarred({"a": (tarfile.SYMTYPE, "b/.."), "b": (tarfile.SYMTYPE, ".")}), {}, 2, OUTSIDE),
    "hard link": (tarred({"h": (tarfile.LNKTYPE, "../x")}), {}, 2, OUTSIDE),
    "device": (tarred({"p": (tarfile.FIFOTYPE, "")}), {}, 2, "a device or a pipe"),
    "zip bomb": (zipped({"z": bytes(3 * 10**6)}), {"max_size": "2MB"}, 2, "more than the limit of 0.002 GB"),
    "tar bomb": (tarred({"z": bytes(3 * 10**6)}), {"max_size": "2MB"}, 2, "more than the limit of 0.002 GB"),
    "large": (bytes(3 * 10**6), {"max_size": "2MB", "unpack": False}, 2, "larger than the limit"),
    "no archive": (b"<html>Sign in</html>", {}, 2, "neither a zip nor a tar"),
    "damaged": (tarred({"a": os.urandom(99999)})[:50000], {}, 2, "cannot be read"),
}


@pytest.mark.parametrize("case", REFUSED)
@pytest.mark.slow
def test_bad_data_is_refused_and_leaves_nothing(book, server, tmp_path, case):
    content, keys, status, says = REFUSED[case]
    spec = entry(server, "d", content, **keys)
    spec["url"] = server.url * spec["url"].startswith("/") + spec["url"]
    with_data(book, digits=spec).lessons(a=cell("'digits'"))
    with pytest.raises(BootcampError, match=r"^book\.yml:2: data set 'digits' ") as refusal:
        pipeline.data(book.root)
    assert (refusal.value.exit_status, says in str(refusal.value)) == (status, True)

    pipeline.render(book.root)
    last = attendee(book, "labkit.fetch_data()").stderr.splitlines()[-1]
    assert "data/digits could not be fetched" in last
    assert says in last
    left = [*book.build.glob("data/**/*"), *book.build.glob("workspace/data/**/*"), *tmp_path.rglob("escaped")]
    assert left in ([], [book.build / "data/downloads"])


@pytest.mark.parametrize(
    ("code", "listed", "used"),
    [
        ("open('data/a/x')", None, ("a",)),
        ("os.listdir('data')", None, ("a", "a-b")),
        ("data = 1", None, ()),
        ("open('data/a/x')", "[a-b]", ("a-b",)),
    ],
)
def test_a_lab_uses_the_data_that_it_names(book, code, listed, used):
    with_data(book, **{name: {"url": "file:///x", "sha256": "..."} for name in ("a", "a-b")}).lessons(one=cell(code))
    book.write({"labs/lab1/lab.yml": f"data: {listed or ''}"})
    assert pipeline.load(book.root).labs[0].data == used


@pytest.mark.slow
def test_a_data_set_appears_at_a_path_of_the_labs_choice(book, tmp_path):
    (tmp_path / "n.txt").write_text("42")
    entry = {"url": (tmp_path / "n.txt").as_uri(), "sha256": hashlib.sha256(b"42").hexdigest(), "path": "src/input"}
    book.write({"book.yml": json.dumps({"title": "T", "data": {"d": entry}}), "labs/lab1/lab.yml": "data: [d]"})
    book.lessons(a=cell("print(open('src/input/n.txt').read())"))("run")
    assert book.printed("a") == "42\n"
    book("class", "up", "--seats", "1", "--no-start")
    assert next(book.build.glob("class/workspaces/*/lab1")).joinpath("src/input/n.txt").read_text() == "42"
