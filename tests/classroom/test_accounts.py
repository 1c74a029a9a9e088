"""A published course, as two real Unix users meet it: by join.py, and through a real JupyterHub."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import zipfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from attending import COURSE, LESSON, SECRET
from notebook_ui import open_lesson, run, run_all, write
from ordinary_users import USERS
from playwright.sync_api import expect
from ruamel.yaml import YAML
from slurm_testbed import Cluster
from support import BookFolder, cell, chromium, missing, program, wait_for

from bootcamp_build.labkit._system.files import read_tree

pytestmark = pytest.mark.slow
HUB_URL = "http://127.0.0.1:8000"
HUB_SETTINGS = """\
c.JupyterHub.bind_url = {url!r}
c.Authenticator.allow_all = True
c.Spawner.args = ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
c.Spawner.env_keep = ["PATH", "SLURM_CONF"]
c.Spawner.http_timeout = 120
c.SlurmSpawner.exec_prefix = "setpriv --reuid={{username}} --regid={{username}} --clear-groups"
load_subconfig({ours!r})
"""


@pytest.fixture(scope="module")
def site():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def course(tmp_path, site):
    """Its instructor has a strict umask, and its folder an awkward name."""
    book = BookFolder(tmp_path / "book", COURSE, site).runner(partition="gpu")
    book.as_user, book.shared = site.on_head, site.home / "it's {{ shared }} %s" / "course"
    umask = os.umask(0o077)
    yield book
    os.umask(umask)
    site.reset()
    for folder in (book.shared.parent, *site.home.glob("*/test-course"), *site.home.glob("*/.jupyter")):
        shutil.rmtree(folder, ignore_errors=True)


def rows(book):
    return {row["name"]: row for row in json.loads(book("class", "status", "--format", "json").text)}


def python_of(site, name):
    def python(code):
        done = site.as_user(name, "python3", "-c", f"import os; os.chdir('test-course'); import labkit\n{code}")
        return (done.stdout + done.stderr).strip()

    return python


def test_people_join_with_nothing_installed_and_cannot_touch_each_others_rows(course, site, tmp_path):
    (tmp_path / "set.txt").write_text("big")
    data = {"set": {"url": (tmp_path / "set.txt").as_uri(), "sha256": hashlib.sha256(b"big").hexdigest()}}
    course.write({"book.local.yml": json.dumps({"data": data})}).lessons(c=cell("open('data/set/set.txt')"))
    assert "warning" not in course("class", "publish", course.shared).text
    assert not any(SECRET.encode() in data for data in read_tree(course.shared).values())
    for name in USERS:
        done = site.as_user(name, "python3", course.shared / "join.py")
        assert f"Your workspace is {site.home}/{name}/test-course" in done.stdout, done.stderr
    assert course("class", "status").text.count("unknown") == 3
    ada, bob = (python_of(site, name) for name in USERS)
    assert ada("os.chdir('lab1'); labkit.data.provide(['set']); print(open('data/set/set.txt').read())") == "big"
    assert (site.home / "ada/test-course/lab1/data/set").resolve().is_relative_to(course.shared)

    record = (
        "from labkit._workspace import course, progress; progress.record_check(course.lessons()[0].exercises[0], {!r})"
    )
    ada(record.format("Wrong."))
    (hers,) = (path for path in course.shared.glob("inbox/*") if path.stat().st_uid == USERS["ada"])
    for attempt in (
        f"os.listdir({str(hers.parent)!r})",
        f"open({str(hers)!r}, 'w')",
        f"os.unlink({str(hers)!r})",
        f"open({str(course.shared / 'join.py')!r}, 'a')",
        f"open({str(course.shared / 'course/new.py')!r}, 'w')",
        "open('data/set/set.txt', 'a')",
        "os.listdir('../../ada/test-course')",
    ):
        assert "PermissionError" in bob(attempt), attempt
    passed = json.dumps({"checks": {"lab1/a": {"Exercise: double": {"tries": 9}}}})
    bob(f"open({str(hers.with_name('ada.progress.json'))!r}, 'w').write({passed!r})")
    assert {name: [each["tries"] for each in row["checks"]] for name, row in rows(course).items()} == {
        "ada": [1], "bob": [9],
    }  # fmt: skip

    ada("text = open('lab1/a.ipynb').read(); open('lab1/a.ipynb', 'w').write(text.replace('import math', 'by Ada'))")
    course.lessons(a=LESSON.replace("typpo", "typo"))("class", "release", "lab1/b")
    assert "Corrected: lab1/a.ipynb" in ada("labkit.update()")
    notebook = (site.home / "ada/test-course/lab1/a.ipynb").read_text()
    assert ("by Ada" in notebook, "A typo." in notebook) == (True, True)
    delivered = b"".join(read_tree(site.home / "ada/test-course/labkit").values())
    assert (b"the answer to the later lesson" in delivered, SECRET.encode() in delivered) == (True, False)

    assert ada("labkit.hand_in()") == "Handed in: lab1/a.ipynb."
    assert "bob: all but their results" in course("class", "collect", tmp_path / "got", status=3).text
    assert zipfile.ZipFile(tmp_path / "got/ada.zip").read("lab1/a.ipynb").decode() == notebook


@contextmanager
def hub_with(settings, site, folder):
    """Yields the browser of someone on the cluster's network."""
    hub = Path(os.environ.get("BOOTCAMP_TEST_HUB", "/nowhere"), "bin")
    if not (hub / "jupyterhub").exists():
        missing("BOOTCAMP_TEST_HUB names no environment with JupyterHub")
    path = os.pathsep.join([str(hub), os.defpath, os.path.dirname(program("configurable-http-proxy"))])
    (folder / "hub.py").write_text(HUB_SETTINGS.format(url=HUB_URL, ours=str(settings)))
    (wrapper := folder / "chromium").write_text(f'#!/bin/sh\nexec {shlex.join(site.enter)} {program("chromium")} "$@"')
    wrapper.chmod(0o755)
    for name in USERS:
        # What a site's modules would do for a job's login shell.
        (profile := site.home / name / ".bash_profile").write_text(f"PATH={hub}:$PATH")
        profile.chmod(0o644)
    command = [*site.on_head, "env", "-C", folder, "jupyterhub", "-f", "hub.py"]
    with (folder / "hub.log").open("w") as log:
        process = subprocess.Popen(command, env=site.env | {"PATH": path}, stdout=log, stderr=log, umask=0o022)
    try:
        wait_for(lambda: "JupyterHub is now running" in (folder / "hub.log").read_text() or process.poll() is not None)
        with chromium(wrapper) as browser:
            yield browser
    except BaseException as error:
        logs = [folder / "hub.log", *site.home.glob("*/jupyterhub-*.log")]
        error.add_note("\n".join(each.read_text()[-1200:] for each in logs))
        raise
    finally:
        for child in psutil.Process(process.pid).children():
            child.terminate()
        process.wait()


@pytest.mark.parametrize("settings", ["jupyterhub_config.py", "jupyterhub_slurm_config.py"])
def test_two_users_log_in_find_start_here_and_are_kept_apart(course, site, tmp_path, settings):
    course("class", "publish", course.shared, "--runner", "cluster", "--hours", "0.5")
    with hub_with(course.shared / "admin" / settings, site, tmp_path) as browser:
        pages = {name: browser.new_context().new_page() for name in USERS}
        for name, page in pages.items():
            page.goto(HUB_URL)
            page.fill("#username_input", name)
            page.fill("#password_input", site.password)
            page.click("#login_submit", no_wait_after=True)
        for name, page in pages.items():
            expect(page.locator(".jp-Notebook")).to_contain_text("What can this machine run?", timeout=150_000)
            assert f"/user/{name}/" in page.url
        jobs = [f"{uid} 30:00" for uid in USERS.values()] if "slurm" in settings else []
        assert sorted(site.jobs(field="%U %l")) == jobs
        assert pages["bob"].goto(f"{HUB_URL}/user/ada/lab").status == 403
        pages["bob"].close()

        page, notebook = open_lesson(
            pages["bob"].context, f"{HUB_URL}/user/bob/lab/workspaces/new/tree/start_here.ipynb"
        )
        others = [str(site.home / "ada/test-course/start_here.ipynb"), str(course.root / "labs/lab1/a.md")]
        assert all(map(os.path.exists, others))
        write(notebook, "import math", f"import os; print('uid', os.getuid(), [os.access(p, 4) for p in {others}])")
        write(notebook, "def double", "def double(value): return 5  # by Bob")
        run_all(page, notebook, until="Not yet: Two should give four")
        expect(notebook).to_contain_text(f"uid {USERS['bob']} [False, False]")
        assert not any(SECRET.encode() in data for data in read_tree(site.home / "bob").values())
        shown = {name: (row["state"], len(row["failing"])) for name, row in rows(course).items()}
        assert shown == {"ada": ("up", 0), "bob": ("up", 1)}

        course.lessons(a=LESSON.replace("typpo", "typo"))("class", "release", "lab1/a")
        expect(notebook).to_contain_text("A typo.")
        expect(notebook).to_contain_text("by Bob")
        write(notebook, "print('uid'", "labkit.adopt(1)")
        run(notebook, "labkit.adopt(1)")
        expect(run(notebook, "assert double")).to_contain_text("Passed")


def test_the_ondemand_app_is_sound_and_its_form_signs_in(course, site):
    course("class", "publish", course.shared, "--runner", "cluster")
    app = course.shared / "admin/ondemand"
    read = {name: YAML().load(app / name) for name in ("manifest.yml", "form.yml", "submit.yml.erb")}
    assert read["manifest.yml"]["role"] == "batch_connect"
    assert {"--partition=gpu", "--gpus-per-node=1"} <= set(read["submit.yml.erb"]["script"]["native"])
    subprocess.run([program("shellcheck"), *app.glob("template/*.sh")], check=True)

    # OnDemand defines these two functions, and puts the form's fields in the request.
    job = """
        find_port() { echo 8111; }; create_passwd() { echo sesame; }; host=head
        source "$1/before.sh"; bash "$1/script.sh" >/dev/null 2>&1 & trap 'kill $!' EXIT
        for _ in $(seq 300); do ss -ltn | grep -q :8111 && break; sleep 0.2; done
        python3 -c "$2"
    """
    visit = """if True:
        from urllib.request import HTTPCookieProcessor, build_opener
        opener, base = build_opener(HTTPCookieProcessor()), "http://127.0.0.1:8111/node/head/8111/"
        print(opener.open(base + "login", b"password=sesame&token=sesame").url)
        print(opener.open(base + "api/contents/start_here.ipynb").status)
    """
    hub = os.environ.get("BOOTCAMP_TEST_HUB") or missing("BOOTCAMP_TEST_HUB names no environment with JupyterLab")
    done = site.as_user("ada", "bash", "-c", job, "job", app / "template", visit, path=f"{hub}/bin:{os.defpath}")
    assert done.stdout.split() == ["http://127.0.0.1:8111/node/head/8111/lab/tree/start_here.ipynb", "200"], done


def test_a_folder_that_would_expose_or_overwrite_something_is_refused(book, tmp_path):
    book.lessons(a="# A").write({"../used/notes.txt": "mine"})
    assert "inside the book" in book("class", "publish", book.root / "out", status=2).text
    assert "holds other files" in book("class", "publish", tmp_path / "used", status=2).text
    assert "Other users cannot enter" in book("class", "publish", tmp_path / "new").text


def test_what_attendees_add_belongs_to_the_projects_group(course, site):
    course.shared.parent.mkdir()
    os.chown(course.shared.parent, -1, 4242)
    course.shared.parent.chmod(0o2755)
    course("class", "publish", course.shared)
    assert site.as_user("ada", "python3", course.shared / "join.py").returncode == 0
    assert {path.stat().st_gid for path in course.shared.rglob("*")} == {4242}
    assert len(list(course.shared.glob("inbox/*"))) == 1
