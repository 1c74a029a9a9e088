"""`bootcamp test`, on folders that are no books."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path
from xml.etree import ElementTree

import pytest
from other_courses import TWIN_NOTEBOOKS
from support import BookFolder, notebook_json, plain_folder

from bootcamp_build.labkit._system.files import read_tree

pytestmark = pytest.mark.slow


def run(folder, *flags, path="", status=0):
    """Returns each notebook's result."""
    folder.build = folder.root.parent / "out"
    folder.said = folder("test", folder.root / path, "--output", folder.build, *flags, status=status).text
    return folder.results() if status != 2 else None


def test_a_starter_and_another_language_are_skipped_with_their_reasons(tmp_path):
    folder = plain_folder(tmp_path / "course", TWIN_NOTEBOOKS).as_ordinary_user()
    results = run(folder, "--exclude", "archived/")
    assert {id: each["reason"] or each["status"] for id, each in results.items()} == {
        "basics/01_doubling": "it is a starter, and its solved twin is basics/solutions/01_doubling__SOLUTION.ipynb",
        "basics/02_sums": "passed",
        "basics/solutions/01_doubling__SOLUTION": "passed",
        "kernels/01_launch": "passed",
        "kernels/02_julia": "its kernel's language is julia, and only Python is run",
    }
    cases = list(ElementTree.parse(folder.build / "junit.xml").iter("testcase"))
    assert (len(cases), sum(each.find("skipped") is not None for each in cases)) == (5, 2)


def test_our_verdicts_hold_and_the_folder_is_left_as_it_was(tmp_path):
    files = {
        "shell.ipynb": notebook_json("md:# A", "!rm keep.txt; touch new; false"),
        "broken.ipynb": "<<<<<<< ours",
        "braces.ipynb": notebook_json("print('@{{ x }}')\n### BEGIN SOLUTION"),
        "keep.txt": "",
    }
    folder = plain_folder(tmp_path / "course", files)
    results = run(folder, status=1)
    assert {id: each["status"] for id, each in results.items()} == {
        "braces": "passed",
        "broken": "failed",
        "shell": "failed",
    }
    assert "false` exited" in results["shell"]["reason"]
    assert "shell.ipynb:" in folder.said
    assert read_tree(folder.root) == {name: text.encode() for name, text in files.items()}


def test_paths_above_the_folder_resolve_and_the_cache_follows_them(tmp_path):
    reads = notebook_json("assert open('../../data/n.txt').read() == '7'\n!touch ../../data/made")
    folder = plain_folder(tmp_path / "course", {"part/x/a.ipynb": reads, "data/n.txt": "7"})
    assert [run(folder, path="part")["x/a"]["cached"] for _ in range(2)] == [False, True]
    assert run(folder.write({"part/x/b.ipynb": notebook_json("1")}), path="part")["x/a"]["cached"]
    assert run(folder.write({"data/n.txt": "8"}), path="part/x/a.ipynb", status=1)["a"]["status"] == "failed"
    assert not (folder.root / "data/made").exists()


def test_settings_apply_by_glob(tmp_path):
    settings = {
        "exclude": ["old"],
        "env": {"SITE": "here"},
        "notebooks": {
            "*.ipynb": {"parameters": {"n": 2, "m": 2}},
            "slow*": {"timeout": "1s"},
            "big/*": {"needs": {"gpus": 8}},
            "later.ipynb": {"skip": "it needs a licence"},
            "gone/*": {},
        },
    }
    defaults = {"cell_type": "code", "source": "n = m = 1", "metadata": {"tags": ["parameters"]}}
    files = dict.fromkeys(["old/a.ipynb", "big/a.ipynb", "later.ipynb"], notebook_json("1 / 0"))
    files["slow.ipynb"] = notebook_json("!sleep 60")
    files["a.ipynb"] = notebook_json(defaults, "import os\nassert (n, m, os.environ['SITE']) == (2, 3, 'here')")
    folder = plain_folder(tmp_path / "course", files | {".bootcamp.yml": json.dumps(settings)})
    results = run(folder, "-p", "m=3", status=1)
    assert {id: each["status"] for id, each in results.items()} == {
        "a": "passed",
        "later": "skipped",
        "slow": "failed",
        "big/a": "skipped",
    }
    for words in ("timed out", "8 GPUs", "it needs a licence", "'gone/*' matches no notebook"):
        assert words in " ".join(folder.said.split())


def test_notebooks_get_gpus_of_their_own(tmp_path):
    notes = (
        f"!echo $CUDA_VISIBLE_DEVICES >> {tmp_path}/seen; until [ $(wc -l < {tmp_path}/seen) = 2 ]; do sleep .1; done"
    )
    folder = plain_folder(tmp_path / "course", dict.fromkeys(["a.ipynb", "b.ipynb"], notebook_json(notes)))
    folder.fake_gpus(2)
    run(folder, "-j", "2")
    assert len(set((tmp_path / "seen").read_text().split())) == 2


def test_another_python_runs_the_cells_and_the_shell(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", other := tmp_path / "other"], check=True)
    files = {"a.ipynb": notebook_json("import only_there", "!python -c 'import only_there'")}
    folder = plain_folder(tmp_path / "course", files)
    assert "has no ipykernel" in folder("test", "--python", other, "--output", tmp_path / "out", status=3).text
    (packages,) = other.glob("lib/*/site-packages")
    (packages / "only_there.py").touch()
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if not each.name.startswith(("papermill", "nbclient", "nbformat", "__editable__")):
            (packages / each.name).symlink_to(each)
    assert run(folder, "--python", other)["a"]["status"] == "passed"
    assert "only_there" in run(folder, status=1)["a"]["reason"]


def test_a_folder_runs_on_slurm(tmp_path, cluster):
    files = {"a.ipynb": notebook_json('!test -n "$SLURM_JOB_ID" -a -f data.txt'), "data.txt": ""}
    files[".bootcamp.yml"] = "runners: {cluster: {kind: slurm, partition: cpu}}"
    folder = BookFolder(tmp_path / "course", files, cluster)
    for name in ("book.yml", "book.local.yml"):
        (folder.root / name).unlink()
    assert run(folder, "--runner", "cluster")["a"]["status"] == "passed"


@pytest.mark.parametrize(
    ("files", "flags", "words"),
    [
        ({"a.txt": ""}, [], "holds no notebook"),
        ({"a.ipynb": notebook_json()}, ["--exclude", "*"], "that is not excluded"),
        ({"a.ipynb": notebook_json()}, ["--python", "/nowhere"], "there is no Python"),
        ({".bootcamp.yml": "notebooks: {a: {timout: 3}}"}, [], "did you mean 'timeout'"),
        ({"book.yml": "title: x", "labs/a/a.md": ""}, [], "use `bootcamp run`"),
    ],
)
def test_bad_usage_is_explained(tmp_path, files, flags, words):
    run(folder := plain_folder(tmp_path / "course", {}).write(files), *flags, status=2)
    assert words in folder.said


@pytest.mark.thorough
def test_notebooks_run_in_order_when_one_makes_the_next_ones_files(tmp_path):
    files = {
        "1_fit.ipynb": notebook_json("open('model.txt', 'w').write('7')\nsecret = 1"),
        "2_use.ipynb": notebook_json("assert open('model.txt').read() == '7' and 'secret' not in dir()"),
    }
    folder = plain_folder(tmp_path / "course", files)
    assert "1_fit.ipynb makes model.txt; to run" in run(folder, status=1)["2_use"]["reason"]
    folder.write({".bootcamp.yml": "in_order: true"})
    assert [each["status"] for each in run(folder).values()] == ["passed", "passed"]
    assert [each["cached"] for each in run(folder).values()] == [True, True]
    folder.write({"3_more.ipynb": notebook_json("open('model.txt')")})
    assert [each["cached"] for each in run(folder).values()] == [False] * 3
    folder.write({"1_fit.ipynb": notebook_json("1")})
    assert [each["status"] for each in run(folder, status=1).values()] == ["passed", "failed", "failed"]
    assert not (folder.root / "model.txt").exists()
