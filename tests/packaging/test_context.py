import hashlib
import json
import os
import re
import shutil
import subprocess

import pytest
from ruamel.yaml import YAML
from support import program

from bootcamp_build import pipeline
from bootcamp_build.backends.engines import Container, find_engine

USER = f"{os.getuid()}:{os.getgid()}"
VALUE = 'it\'s "$(touch hacked)" `x` \\'
CONFIG = f"""\
title: Course
copyright: "2026 Org\\nRUN false"
environments:
  main:
    base: example.org/torch:1
    python: 3.10
    apt: [git]
    pip: ["rich>=13; python_version > '3'"]
    env:
      V: {json.dumps(VALUE)}
  other:
"""


@pytest.fixture
def context(book):
    book.write({"book.yml": CONFIG, "labs/lab2/b.md": "", "labs/lab2/lab.yml": "environment: other"}).lessons(a="")
    pipeline.containers(book.root)
    return {path: data.decode() for path, data in book.tree("containers").items()}


def test_one_spec_gives_four_files_that_agree(context):
    for name in ("Dockerfile", "Apptainer.def"):
        text = context[f"main/{name}"]
        assert text.startswith("# Copyright 2026 Org RUN false\n")
        assert "BASE_IMAGE=example.org/torch:1\n" in text
        assert "--no-install-recommends git &&" in text
        assert "install.py /opt/bootcamp/requirements.txt" in text
        assert "BASE_IMAGE=docker.io/library/python:3.12-slim\n" in context[f"other/{name}"]
    python, _, pip = YAML(typ="safe").load(context["main/environment.yml"])["dependencies"]
    listed = [line for line in context["main/requirements.txt"].splitlines() if not line.startswith("#")]
    assert (python, pip["pip"]) == ("python=3.10", listed)
    assert listed[0] == "rich>=13; python_version > '3'"


def test_each_context_holds_its_own_labs(context):
    lessons = [path for path in context if re.search(r"/lab\d/.*ipynb", path)]
    assert lessons == ["main/workspace/lab1/a.ipynb", "other/workspace/lab2/b.ipynb"]


def test_a_variables_value_stays_text(context, tmp_path):
    export = re.search(r"export V=.*", context["main/Apptainer.def"])[0]
    assert subprocess.check_output(["sh", "-c", f'{export}; printf %s "$V"'], cwd=tmp_path, text=True) == VALUE
    assert 'ENV V="it\'s \\"\\$(touch hacked)\\" `x` \\\\"\n' in context["main/Dockerfile"]


def test_the_start_script_passes_shellcheck(context):
    done = subprocess.run([program("shellcheck"), "-"], input=context["main/start.sh"], text=True, capture_output=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_an_unpinned_requirement_is_a_warning_at_its_line(context, book):
    assert [(each.rule, each.line, each.severity) for each in pipeline.check(book.root)] == [
        ("unpinned-requirement", 8, "warning")
    ]


@pytest.mark.parametrize("command", [["containers", "--build"], ["run", "--container"]])
@pytest.mark.slow
def test_a_missing_engine_is_exit_3_with_what_to_install(book, command):
    book.lessons(a="").env["PATH"] = ""
    assert "apptainer is not on PATH; install Apptainer" in book(*command, "apptainer", status=3).text


@pytest.mark.parametrize(
    ("engine", "flags"),
    [
        ("docker", ['--gpus="device=GPU-a,GPU-b"', "--shm-size=8g", "--ulimit=memlock=-1", f"--user={USER}"]),
        ("podman", ["--device=nvidia.com/gpu=GPU-a", "--device=nvidia.com/gpu=GPU-b", "--shm-size=8g"]),
        ("apptainer", ["--nv"]),
    ],
)
def test_each_engine_gets_its_own_gpu_flags(engine, flags):
    words = find_engine(engine).run_command("image", ["true"], Container("/a,b", gpus=["GPU-a", "GPU-b"]))
    assert {*flags, '--mount=type=bind,"source=/a,b","destination=/a,b"'} <= set(words[: words.index("image")])
    assert flags[0] not in find_engine(engine).run_command("image", ["true"], Container())


@pytest.mark.slow
def test_a_newer_image_corrects_what_is_untouched_and_keeps_what_is_not(book, tmp_path):
    (work := tmp_path / "work").mkdir()

    def start(text):
        book.lessons(a=text, b=text).write({"labs/lab1/Makefile": text, "labs/lab1/own.txt": text})("containers")
        (context,) = (book.build / "containers").iterdir()
        script = (
            (context / "start.sh").read_text().replace("/opt/bootcamp", str(context)).partition("# An arbitrary")[0]
        )
        subprocess.run(["sh", "-c", script], cwd=work, check=True)
        return {path.name: path.read_text() for path in (work / "lab1").iterdir()}

    (work / "lab1").mkdir()
    (work / "lab1/own.txt").write_text("mine")
    start("first words")
    (work / "lab1/Makefile").write_text("mine")
    (notebook := work / "lab1/a.ipynb").write_text(notebook.read_text().replace("labkit.start(", "mine; labkit.start("))
    found = start("second words")
    assert sorted(name for name, text in found.items() if re.search(r"\bmine\b", text)) == [
        "Makefile",
        "a.ipynb",
        "own.txt",
    ]
    corrected = [re.sub("-[0-9a-f]{6}", "", name) for name, text in found.items() if "second words" in text]
    assert sorted(corrected) == ["Makefile.corrected", "a.ipynb", "b.ipynb", "own.corrected.txt"]
    assert start("second words") == found

    # As an image of format 1 left it.
    shutil.rmtree(work / ".labkit")
    (work / ".bootcamp-delivered").write_text(f"{hashlib.sha256(b'mine').hexdigest()} ./lab1/own.txt\n")
    found = start("third words")
    assert (found["own.txt"], found["Makefile"]) == ("third words", "mine")
