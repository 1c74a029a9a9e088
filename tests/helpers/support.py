"""Small books on disk, and the real command run on them."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from bootcamp_build.labkit._system.files import read_tree

REPOSITORY = Path(__file__).parents[2]
WITHOUT_A_SANDBOX = {"--no-start", "--kubernetes", "--openshift", "--trust-attendees", "--container"}
IS_THOROUGH = bool(os.environ.get("THOROUGH"))


def missing(reason):
    """CI installs every program, so there a skip would hide a test."""
    (pytest.fail if os.environ.get("BOOTCAMP_NO_SKIPS") else pytest.skip)(reason)


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


@contextmanager
def chromium(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield launched
        launched.close()


def git(folder, *words):
    """`commit` commits everything, and returns the commit's id. A new repository's branch is main."""
    settings = ["-c", "user.name=x", "-c", "user.email=x", "-c", "init.defaultBranch=main"]
    if words == ("commit",):
        git(folder, "add", "--all")
        git(folder, "commit", "--allow-empty", "--message=x")
        words = ("rev-parse", "HEAD")
    command = [program("git"), *settings, *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def cell(code, *tags):
    options = f":tags: [{', '.join(tags)}]\n" if tags else ""
    return f"```{{code-cell}}\n{options}{textwrap.dedent(code).strip()}\n```\n"


def front(text):
    return f"---\n{textwrap.dedent(text).strip()}\n---\n"


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@dataclass
class Done:
    status: int
    text: str


class BookFolder:
    needs_sandbox = False

    def __init__(self, root, files=None, cluster=None):
        self.root, self.build = root, root / "_build"
        self.env = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "BOOTCAMP_LEASE_DIR": str(root.parent / "leases")}
        self.env["XDG_STATE_HOME"] = str(root.parent / "state")
        # Compiled files halve the start-up time of each of the hundreds of kernels.
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.write({"book.yml": "title: Test course\n", **(files or {})})
        self.cluster, self.as_user, self.is_teachers = cluster, [], False
        if cluster:
            self.env |= cluster.env
            self.runner(partition="cpu")

    def runner(self, **settings):
        """`run` and `build` use it."""
        return self.write({"book.local.yml": json.dumps({"runners": {"cluster": {"kind": "slurm", **settings}}})})

    def as_ordinary_user(self):
        """Root ignores permissions, which hides faults. In a user namespace it can give that up and keep its files."""
        if not os.geteuid():
            self.as_user = [program("unshare"), "--map-user=65534", "--map-group=65534"]
            if subprocess.run([*self.as_user, "true"], capture_output=True).returncode:
                missing("root needs a user namespace to act as an ordinary user")
        return self

    def pid(self, seen_by_lesson):
        return self.cluster.outer_pid(seen_by_lesson) if self.cluster else seen_by_lesson

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def lessons(self, **texts):
        return self.write({f"labs/lab1/{name}.md": text for name, text in texts.items()})

    def start(self, *arguments, **options):
        starts_seats = arguments[:2] == ("class", "up") and not WITHOUT_A_SANDBOX.intersection(map(str, arguments))
        self.needs_sandbox = self.needs_sandbox or starts_seats
        if self.needs_sandbox:
            program("bwrap")
        command = [*self.as_user, sys.executable, "-m", "bootcamp_build", "-C", self.root, *arguments]
        if self.is_teachers:
            from ordinary_users import give_to_teacher

            give_to_teacher(self.root.parent)
        if self.cluster:
            command = [*([] if self.as_user else self.cluster.as_teacher(self.root.parent)), *command]
            command += ["--runner", "cluster"] * (arguments[0] in ("run", "build") and "--runner" not in arguments)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, env=self.env, text=True, **pipes, **options)

    def __call__(self, *arguments, status=0):
        process = self.start(*arguments)
        text = process.communicate()[0]
        assert status is None or process.returncode == status, text
        return Done(process.returncode, text)

    def report(self):
        return json.loads((self.build / "report.json").read_text())

    def results(self):
        return {lesson["id"].removeprefix("lab1/"): lesson for lesson in self.report()["lessons"]}

    def notebook(self, path, folder="workspace"):
        return json.loads((self.build / folder / path).read_text())

    def text_of(self, path, folder="workspace"):
        return "\n".join("".join(each["source"]) for each in self.notebook(path, folder)["cells"])

    def printed(self, name, lab="lab1"):
        cells = self.notebook(f"{lab}/{name}.ipynb", "executed")["cells"]
        return "".join("".join(output.get("text", "")) for each in cells for output in each.get("outputs", ()))

    def tree(self, folder):
        return read_tree(self.build / folder)

    def fake_gpus(self, count, visible=None, driver="580.1", mig=False):
        """An nvidia-smi that answers for H100s. A lesson "uses" GPU N by making the file `busyN` beside it."""
        folder = self.root.parent / "bin"
        folder.mkdir(exist_ok=True)
        (folder / "gpus.json").write_text(json.dumps({"count": count, "driver": driver, "mig": mig}))
        script = folder / "nvidia-smi"
        script.write_text(f"#!{sys.executable} -I\n" + Path(__file__).with_name("fake_nvidia_smi.py").read_text())
        script.chmod(0o755)
        self.env["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        self.env |= {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
        return folder


def notebook_json(*cells, **top):
    """A cell is a dict, or text: Markdown if it starts with "md:", and otherwise code."""

    def made(number, given):
        if isinstance(given, str):
            is_prose = given.startswith("md:")
            given = {"cell_type": "markdown" if is_prose else "code", "source": given.removeprefix("md:")}
        unrun = {"execution_count": None, "outputs": []} if given["cell_type"] == "code" else {}
        lines = re.findall(r"[^\n]*\n|[^\n]+", given["source"])
        return dict(sorted({"id": f"c{number}", "metadata": {}, **unrun, **given, "source": lines}.items()))

    made_cells = [made(*each) for each in enumerate(cells)]
    return json.dumps({"cells": made_cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5} | top, indent=1)


def plain_folder(root, files):
    """A repository that is no book. Call it to run a command there."""
    folder = BookFolder(root, files)
    (root / "book.yml").unlink()
    return folder


def copy_of_package(book):
    """Makes the book's commands use a copy of bootcamp, which the test may edit. Returns the copy's folder."""
    top = book.root.parent / "installed"
    for name in ("bootcamp_build", "templates", "containers"):
        shutil.copytree(REPOSITORY / name, top / name)
    book.env |= {"PYTHONPATH": str(top), "PYTHONSAFEPATH": "1"}
    return top / "bootcamp_build"


def copy_of_course(tmp_path, cluster=None):
    book = BookFolder(tmp_path / "book", {"book.yml": (REPOSITORY / "book.yml").read_text()}, cluster)
    shutil.copytree(REPOSITORY / "labs", book.root / "labs")
    return book
