"""Tiers, parameters, seeds, claims and exercises, and how results are reported."""

import json
import random
from xml.etree import ElementTree

import nbformat
import numpy as np
import pytest
from support import cell, front

from bootcamp_build.gpu import known_errors

pytestmark = pytest.mark.slow
TIERS = front("""
params: {steps: 200, name: a}
tiers:
  - {name: gpu, needs: {gpus: 1, capability: "9.0"}}
  - {name: cpu, params: {steps: 5}, omits: every GPU timing}
""")


def junit(book):
    cases = ElementTree.parse(book.build / "junit.xml").iter("testcase")
    return {case.get("name"): [(each.tag, each.get("message").partition(":")[0]) for each in case] for case in cases}


def test_reduced_and_skipped_never_look_passed(either_book):
    book = either_book
    book.lessons(low=TIERS + cell("print(steps, name)"), none=front("needs: {tools: [no-such-tool]}"), plain=cell("1"))
    assert "1 reduced, 1 skipped, 1 passed" in book("run").text
    low, none, plain = book.results().values()
    assert book.report()["schema"] == 1
    assert [(each["status"], each["tier"]) for each in (low, none, plain)] == [
        ("reduced", "cpu"),
        ("skipped", None),
        ("passed", "full"),
    ]
    assert "omits every GPU timing" in low["reason"]
    assert "no-such-tool on PATH" in none["reason"]
    assert book.printed("low").endswith("5 a\n")
    nbformat.validate(book.notebook("lab1/low.ipynb", "executed"))
    assert junit(book) == {
        "lab1/low": [("skipped", "reduced")],
        "lab1/none": [("skipped", "skipped")],
        "lab1/plain": [],
    }

    assert "2 of 3 lessons" in book("run", "--require", "full", status=1).text
    assert junit(book)["lab1/low"] == [("failure", "reduced")]
    assert "nothing ran" in book("run", "lab1/none", status=1).text
    book("run", "labs/lab1/low.md", "-p", "steps=[1, 2.5]", "-p", "name=007")
    assert book.printed("low").endswith("[1, 2.5] 007\n")
    book("run", "lab1/low", "--tier", "gpu", status=1)
    assert book.results()["low"]["status"] == "skipped"


@pytest.mark.thorough
def test_seeds_reach_cells_scripts_and_ranks_and_import_nothing(either_book):
    book = either_book
    draw = "import random, numpy, torch\n"
    # In one write, since the ranks are unbuffered and share the terminal.
    draw += "print(f'drew {random.random()} {numpy.random.rand()} {torch.rand(1).item()};', end='')"
    book.write({"book.yml": "title: x\nseed: 42", "labs/lab1/draw.py": draw}).lessons(
        a=cell("assert not {'numpy', 'torch', 'tensorflow', 'cupy'} & set(sys.modules)")
        + cell("%run draw.py")
        + cell("!python draw.py")
        + cell("!torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 draw.py")
    )
    book("run")
    expected = f"drew {random.Random(42).random()} {np.random.RandomState(42).rand()} 0.8822692632675171"
    assert " ".join(book.printed("a").split()).count(expected) == 4


def test_no_lesson_sees_anothers_state(either_book):
    book = either_book
    code = """
        import os, pathlib, tempfile
        marks = [pathlib.Path("mark"), pathlib.Path("../mark"), pathlib.Path(tempfile.gettempdir(), "mark")]
        assert not any(each.exists() for each in marks) and "MARK" not in os.environ and open("f.txt").read() == "clean"
        for each in [*marks, pathlib.Path("f.txt")]:
            each.write_text("used")
        os.environ["MARK"] = "1"
    """
    book.write({"labs/lab1/f.txt": "clean"}).lessons(a=cell(code), b=cell(code))("run", "-j", "1")
    assert [each["status"] for each in book.results().values()] == ["passed", "passed"]
    assert book.tree("workspace")["lab1/f.txt"] == b"clean"


def test_record_saves_figures_that_a_lower_tier_never_replaces(book):
    book.lessons(
        a=TIERS
        + "We saw @{{ measured('rate') }}. Just @{{ measured('rate', hardware=false) }}!\n"
        + "That was on one @{{ measured_on('rate') }}.\n"
        + cell("labkit.claim('rate', steps, at_least=1, unit='ms')")
    )
    assert "a.md:7: warning: the figure 'rate' is not yet recorded" in book("render").text
    assert "We saw *(not yet recorded)*." in book.text_of("lab1/a.ipynb")
    assert "That was on one *(not yet recorded)*." in book.text_of("lab1/a.ipynb")
    book.fake_gpus(1)
    book("run", "--record")
    assert [(each["name"], each["value"], each["at_least"]) for each in book.results()["a"]["claims"]] == [
        ("rate", 200, 1)
    ]
    book("run", "--record", "--tier", "cpu")
    figure = json.loads((book.root / "labs/lab1/reference.json").read_text())["lessons"]["a"]["rate"]
    assert (figure["value"], figure["versions"]["driver"], len(figure["date"])) == (200, "580.1", 10)
    assert "We saw 200 ms (NVIDIA H100 80GB HBM3). Just 200 ms!" in book.text_of("lab1/a.ipynb")
    assert "That was on one NVIDIA H100 80GB HBM3." in book.text_of("lab1/a.ipynb")
    book.lessons(a=TIERS + "@{{ params.steps }} steps.\n" + cell("labkit.claim('renamed', steps)"))
    assert "'rate' is recorded, but no longer claimed" in book("run").text
    assert "200 steps." in book.text_of("lab1/a.ipynb")


def test_failures_that_share_a_cause_are_grouped_under_it(book):
    book.lessons(a=cell("import gone"), b=cell("1 / 0"), c=cell("!python -c 'import gone.part'"))
    text = book("run", status=1).text
    places = [
        text.index(each) for each in ("2 failures share a cause: no module named gone", "a.md:2", "c.md:2", "b.md:2")
    ]
    assert places == sorted(places)
    assert text.count("The cell:") == 2
    assert "no module named gone (lab1/a, lab1/c)" in (book.build / "summary.md").read_text().replace("\\", "")


def test_the_attendee_edition_proves_each_check(either_book):
    book = either_book
    exercise = cell("def f():\n    ### BEGIN SOLUTION\n    return 1\n    ### END SOLUTION")
    strict = cell("assert f() == 1", "check")
    book.write({"labs/lab1/s.py": "### BEGIN SOLUTION\npass\n### END SOLUTION"}).lessons(
        good=exercise + strict + cell("f()") + cell("!python s.py", "check"),
        lax=exercise + strict + cell("assert callable(f)", "check"),
        wrong=exercise + cell("assert f() == 2", "check"),
        unchecked=exercise,
    )
    book("run", "--edition", "attendee", status=1)
    good, lax, unchecked, wrong = book.results().values()
    assert [each["checks_proven"] for each in (good, lax, unchecked)] == [2, 0, 0]
    assert good["status"] == "passed"
    assert (lax["status"], lax["line"], "untouched starter" in lax["reason"]) == ("failed", 13, True)
    assert (wrong["status"], wrong["reason"]) == ("failed", "AssertionError")
    assert unchecked["warnings"] == ["the lesson has an exercise, but no cell tagged check"]


def test_an_output_that_holds_a_secret_or_leads_outside_is_not_kept(either_book):
    book = either_book
    book.env["CI_JOB_TOKEN"] = "made-up-for-this-test"
    book.lessons(
        a=front("outputs: [r]") + cell("!mkdir r; env > r/env; ln -s ../../labkit/seeds.py r/link; echo > r/ok")
    )
    assert "r/env is not kept, since it holds the value of CI_JOB_TOKEN" in book("run").text
    assert [path for path in book.tree("executed") if "/r/" in path] == ["lab1/r/ok"]


GPU_ERRORS = {
    "CUDA error: invalid device ordinal": "--gpus-per-node",
    "Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1000": "set_device",
    "CUDA error: no kernel image is available for execution on the device": "compute capability",
    "CUDA driver version is insufficient for CUDA runtime version": "update the driver",
    "The NVIDIA driver on your system is too old (found version 11040).": "update the driver",
    "CUDA out of memory. Tried to allocate 3725.29 GiB.": "smaller batch",
    "This might be caused by insufficient shared memory (shm).": "--shm-size",
    "unable to write to file </torch_18693_1954506624>: No space left on device (28)": "--shm-size",
    "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission": "NVreg_RestrictProfilingToAdminUsers",
    "code: -98, name: EADDRINUSE, message: address already in use": "free port",
    "The client socket has timed out after 60000ms while trying to connect to (gpu001, 29500).": "MASTER_ADDR",
}


@pytest.mark.parametrize("message", GPU_ERRORS)
def test_known_gpu_errors_have_a_fix(message):
    assert GPU_ERRORS[message] in known_errors.explain(message).fix


def test_a_known_error_is_explained_even_far_up_a_commands_output(either_book):
    book = either_book
    book.lessons(a=cell("!echo 'CUDA error: invalid device ordinal'; seq 100; false"), b=cell("raise MemoryError"))
    assert "cause: the code asked for a GPU number" in book("run", status=1).text
    assert "cause" not in book.results()["b"]["reason"]
