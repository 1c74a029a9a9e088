"""A secret reaches the lesson that needs it, and no file or command line."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from packed import holders
from ruamel.yaml import YAML
from secret_lessons import NEEDS_A_SECRET, SECRET
from support import cell, front

from bootcamp_build import pipeline, teaching
from bootcamp_build.diagnostics import BootcampError


@pytest.mark.slow
def test_the_tier_is_chosen_only_with_the_secret_which_reaches_the_job(either_book):
    book = either_book.lessons(a=NEEDS_A_SECRET)
    if book.cluster:
        book.runner(partition="cpu", options=["--export=PATH,SLURM_CONF"])
    book.env["COURSE_LOGIN"] = ""
    assert "tier full needs the variable COURSE_LOGIN" in book("run", "--dry-run").text
    book.env["COURSE_LOGIN"] = SECRET
    said = book("--debug", "run", *["--runner", "cluster"] * bool(book.cluster), status=1).text
    assert book.results()["a"]["tier"] == "full"
    assert book.results()["a"]["reason"] == "SystemError: it arrived: ***"
    assert SECRET not in said
    assert holders(book.build, SECRET) == []


@pytest.mark.slow
@pytest.mark.parametrize("section", ["environments", "runners"])
def test_a_secret_in_the_settings_reaches_the_run_alone(either_book, section):
    book = either_book.lessons(a=NEEDS_A_SECRET)
    name, runner = ("cluster", {"kind": "slurm", "partition": "cpu"}) if book.cluster else ("local", {"kind": "local"})
    settings = {"environments": {"default": {}}, "runners": {name: runner}}
    next(iter(settings[section].values()))["env"] = {"COURSE_LOGIN": SECRET, "MODE": "class"}
    said = book.write({"book.local.yml": json.dumps(settings)})("build", "--no-site", status=1).text
    assert "needs: {secrets: [COURSE_LOGIN]}" in said
    assert book.results()["a"]["reason"] == "SystemError: it arrived: ***"
    assert holders(book.build, SECRET) == []
    assert (b'MODE="class"' in book.tree("containers")["default/Dockerfile"]) == (section == "environments")


def test_a_password_in_an_address_of_the_settings_is_masked(book):
    settings = "title: T\nenvironments: {default: {pip: ['x @ git+https://me:swordfish@example.org/x']}}"
    pipeline.containers(book.write({"book.yml": settings}).lessons(a="# A").root)
    assert b"https://me:***@example.org" in book.tree("containers")["default/requirements.txt"]
    assert holders(book.build, "swordfish") == []
    assert [each.rule for each in pipeline.check(book.root)] == ["secret-in-source"]


def test_the_nightly_jobs_pass_it_by_name_and_upload_no_solution(book, monkeypatch):
    monkeypatch.setenv("COURSE_LOGIN", SECRET)
    pipeline.ci(book.lessons(a=NEEDS_A_SECRET).root)
    pipeline.ci(book.root, gitlab=True)
    teaching.class_up(book.root, options=teaching.SeatOptions(kubernetes=True), seats=1)
    jobs = YAML().load(book.root / ".github/workflows/bootcamp.yml")["jobs"]
    given = {name: [step["run"].split()[1] for step in job["steps"] if "env" in step] for name, job in jobs.items()}
    assert given == {"check": [], "nightly": ["doctor", "build", "record"], "history": [], "publish": []}
    assert {"COURSE_LOGIN": "${{ secrets.COURSE_LOGIN }}"} in [step.get("env") for step in jobs["nightly"]["steps"]]
    *_, cron = YAML().load_all(book.build / "class/kubernetes/nightly.yaml")
    variable = cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["env"][-1]
    assert (variable["name"], variable["valueFrom"]["secretKeyRef"]["key"]) == ("COURSE_LOGIN", "COURSE_LOGIN")
    assert "COURSE_LOGIN" in (book.root / ".gitlab-ci.yml").read_text()
    assert (
        holders(book.root, SECRET) == holders(book.root, "_build/executed") == holders(book.root, "_build/cache") == []
    )


@contextmanager
def gated_server(seen):
    """It sends a caller who has the token on to a second address, as a hub does."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen[self.path] = self.headers["Authorization"]
            is_allowed = seen[self.path] == f"Bearer {SECRET}"
            self.send_response(200 if self.path == "/cdn" else 302 if is_allowed else 401)
            self.send_header("Location", "/cdn")
            self.end_headers()
            self.wfile.write(b"data")

        def log_message(self, *_): ...

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/gated"
        server.shutdown()


def with_data(book, url, content, **keys):
    data = {"set": {"url": url, "sha256": hashlib.sha256(content).hexdigest(), **keys}}
    return book.write({"book.yml": json.dumps({"title": "T", "data": data})}).lessons(a=cell("open('data/set/x')"))


def test_a_data_set_is_downloaded_with_a_secret_that_no_redirect_gets(book, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with gated_server(seen := {}) as url:
        with_data(book, url, b"data", secret="COURSE_LOGIN")
        with pytest.raises(BootcampError, match="it needs the secret COURSE_LOGIN"):
            pipeline.data(book.root)
        monkeypatch.setenv("COURSE_LOGIN", SECRET)
        pipeline.export(book.root, [])
    assert seen == {"/gated": f"Bearer {SECRET}", "/cdn": None}
    assert holders(book.build, SECRET) == []
    with pytest.raises(BootcampError, match="would be sent unencrypted"):
        pipeline.data(with_data(book, "http://course.invalid/x", b"other", secret="COURSE_LOGIN").root)


def test_a_data_set_that_holds_a_secret_is_neither_exported_nor_published(book, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    with_data(book.write({"../x": SECRET}), (tmp_path / "x").as_uri(), SECRET.encode())
    with pytest.raises(BootcampError, match="data/set/x cannot be published"):
        pipeline.export(book.root, [])
    with pytest.raises(BootcampError, match="data/set/x cannot be published"):
        teaching.class_publish(book.root, tmp_path / "shared")
    assert not (book.build / "export").exists() and not (tmp_path / "shared").exists()


@pytest.mark.slow
def test_a_seat_has_none_of_the_instructors_secrets(book):
    book.env |= {"COURSE_LOGIN": SECRET, "HF_TOKEN": SECRET[::-1]}
    book.lessons(a=front("needs: {secrets: [COURSE_LOGIN]}") + "# A")
    try:
        book("class", "up", "--seats", "1")
        (pid_file,) = (book.build / "class").rglob("pid")
        variables = psutil.Process(int(pid_file.read_text().split()[0])).environ()
    finally:
        book("class", "down")
    assert "PATH" in variables
    assert not {SECRET, SECRET[::-1]} & set(variables.values())
