import hashlib
import json
import os
import subprocess
import sys
import tarfile

import pytest
from support import cell

from bootcamp_build import pipeline
from bootcamp_build.formats import markdown
from bootcamp_build.labkit._system.files import read_tree

SECRET = "the_answer_is_here = sum(range(1234567))"
LINKS = """\
# One
See @{{ lesson("lab2/b") }}, [its script](../lab2/s.py), <a href="../lab2/b.ipynb">this</a>, [that][ref],
![a plot](../lab2/p.svg) and [ours](own.py).

[ref]: ../lab2/s.py
"""


@pytest.fixture
def course(book, tmp_path):
    data = {}
    for name in ("ours", "theirs"):
        (tmp_path / f"{name}.txt").write_text(name)
        data[name] = {"url": (tmp_path / f"{name}.txt").as_uri(), "sha256": hashlib.sha256(name.encode()).hexdigest()}
    config = {"title": "Course", "data": data, "environments": {"first": {}, "second": {}}}
    exercise = cell(f"def f():\n    ### BEGIN SOLUTION\n    {SECRET}\n    ### END SOLUTION")
    use = cell("import importlib.util\nassert not importlib.util.find_spec('bootcamp_build')\n!cat data/ours/ours.txt")
    book.lessons(a=LINKS + exercise + use).write({"book.yml": json.dumps(config), "labs/lab1/own.py": ""})
    lab2 = {"b.md": "# Two\n" + cell("'data/theirs'"), "s.py": "", "p.svg": "", "lab.yml": "environment: second"}
    return book.write({f"labs/lab2/{name}": text for name, text in lab2.items()})


def unpacked(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
    (top,) = folder.iterdir()
    return top


@pytest.mark.slow
def test_an_export_has_just_its_labs_and_no_dangling_link(course, tmp_path):
    course("render")
    course.write({"_build/workspace/lab1/own.py": "someone's work"})
    archive = pipeline.export(course.root, ["lab1"])
    assert list(archive.parent.iterdir()) == [course.build / "export/course-lab1.tar.gz"]
    top = unpacked(archive, tmp_path / "out")
    assert sorted(os.listdir(top)) == ["containers", "data", "deployment.md", "lab1", "labkit", "start_here.ipynb"]
    assert (os.listdir(top / "containers"), os.listdir(top / "data")) == (["first"], ["ours"])
    files = read_tree(top)
    assert (files["lab1/own.py"], "containers/first/Dockerfile" in files) == (b"", True)
    assert [path for path, data in files.items() if SECRET.encode() in data or b"lab2" in data] == []
    assert b"See Two (not included here), its script (not included here)" in files["lab1/a.ipynb"]
    for path in (path for path in files if path.endswith((".ipynb", ".md"))):
        cells = json.loads(files[path])["cells"] if path.endswith(".ipynb") else [{"source": files[path].decode()}]
        found = [link for each in cells for link in markdown.links("".join(each["source"])) if link.is_local]
        assert [link.target for link in found if not (top / link.path_from(path)).exists()] == []

    before = archive.read_bytes()
    assert pipeline.export(course.root, ["lab1"]).read_bytes() == before


@pytest.mark.slow
def test_solutions_are_a_second_archive_and_only_on_request(course, tmp_path):
    course("export", "lab1", "--solutions", "-o", tmp_path / "class.tar.gz")
    plain, solved = (unpacked(tmp_path / f"{name}.tar.gz", tmp_path / name) for name in ("class", "class-solutions"))
    assert [SECRET in (top / "lab1/a.ipynb").read_text() for top in (plain, solved)] == [False, True]
    assert "end the name class.zip" in course("export", "-o", "class.zip", status=2).text
    assert "did you mean 'lab1'" in course("export", "lab11", status=2).text


@pytest.mark.slow
@pytest.mark.thorough
def test_an_exported_lab_runs_in_a_clean_venv_with_its_source_gone(course, tmp_path):
    top = unpacked(pipeline.export(course.root, ["lab1"]), tmp_path / "out")
    course.root.rename(tmp_path / "moved")
    (tmp_path / "ours.txt").unlink()
    env = {name: value for name, value in course.env.items() if name != "PYTHONPATH"}
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", top / ".venv"], check=True)
    install = ["--python", top / ".venv/bin/python", "install", "-q", "--no-compile", "-r"]
    subprocess.run([sys.executable, "-m", "pip", *install, top / "containers/first/requirements.txt"], check=True)
    execute = [top / ".venv/bin/jupyter-execute", "--inplace", "start_here.ipynb", "lab1/a.ipynb"]
    subprocess.run(execute, cwd=top, env=env | {"PATH": f"{top}/.venv/bin:/usr/bin:/bin"}, check=True)
    outputs = [
        each for cell in json.loads((top / "lab1/a.ipynb").read_text())["cells"] for each in cell.get("outputs", ())
    ]
    assert "".join(outputs[-1]["text"]) == "ours"
