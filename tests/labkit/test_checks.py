"""What an attendee sees in a real kernel, and what the instructor is told."""

import json

import pytest
from attending import COURSE, SECRET, kernel_in
from support import cell

from bootcamp_build import teaching
from bootcamp_build.labkit._system.files import read_tree

pytestmark = pytest.mark.slow
CHECK = "assert double"


@pytest.fixture
def workspace(book):
    book.write(COURSE)("class", "up", "--seats", "1", "--no-start")
    return book.build / "class/workspaces/001-seat"


def status(book):
    return teaching.class_status(book.root)[0].for_status()


def test_a_check_ends_with_a_pass_or_one_message_and_the_board_gets_nothing_typed(book, workspace):
    early = "Run the cells above this check first: choose Run, then Run All Above Selected Cell."
    with kernel_in(workspace / "lab1/a.ipynb", PYTHONSTARTUP=f"{workspace}/labkit/server/kernel_startup.py") as run:
        assert run.cell(CHECK) == early
        run.cell("labkit.start")
        assert run.cell(CHECK) == early
        assert status(book)["checks"] == []
        run.cell("import math")
        assert run.cell(CHECK).startswith("Not yet: name 'double' is not defined. Run the cell with your answer")
        run.cell("def double")
        assert run.cell(CHECK).startswith("Not yet: this is still to be written. Exercise: double it.")

        run("class PrivateError(KeyError): pass\ndef double(value):\n    raise PrivateError('private')")
        assert run.cell(CHECK).splitlines()[:2] == [
            "Not yet: PrivateError: 'private'",
            "It came from your line 3: raise PrivateError('private')",
        ]
        assert "Traceback" in run("%tb")
        assert status(book)["failing"][0]["failure"] == "KeyError"
        run("def double(value):\n    assert False, 'private'")
        run.cell(CHECK)
        assert status(book)["failing"][0]["failure"] == "AssertionError"
        run("def double(value):\n    return 'private'\nlabkit.claim('private', 1)")
        assert run.cell(CHECK) == "Not yet: Two should give four, not private."
        where = {"lesson": "lab1/a", "check": "Exercise: double"}
        failing = {"times": 5, "stuck": True, "failure": "Two should give four, not …."}
        assert status(book)["failing"] == [where | failing]
        assert b"private" not in (workspace / ".labkit/progress.json").read_bytes().lower()

        run("def double(value):\n    return 2 * value")
        assert run.cell(CHECK) == "✓ Passed."
        assert run.cell("half.py").endswith("Not yet: the command above exited with status 1.")
        assert "Traceback" in run("1 / 0")
        run.cell("labkit.claim")
        run("double = lambda value: 1")
        run.cell("labkit.claim")
    shown = json.loads(book("class", "status", "--format", "json").text)[0]
    assert shown["checks"][0] == where | {"passed": True, "tries": 6}
    assert shown["scores"] == [{"lesson": "lab1/a", "claim": "speed", "value": 42, "unit": "GB/s", "tier": "full"}]


def test_a_check_that_misses_its_claim_has_not_passed(book):
    book.lessons(a=cell("labkit.claim('error', error, at_most=1)", "check"))("class", "up", "--seats=1", "--no-start")
    with kernel_in(book.build / "class/workspaces/001-seat/lab1/a.ipynb") as run:
        run.cell("labkit.start")
        run("error = 2")
        assert run.cell("labkit.claim").endswith("Not yet: error is out of its bounds.")
    assert status(book)["checks"] == [{"lesson": "lab1/a", "check": "Exercise 1", "passed": False, "tries": 1}]


def test_solutions_arrive_only_when_released_and_adopting_keeps_the_attempt(book, workspace):
    def holds(text):
        return any(text.encode() in data for data in read_tree(workspace).values())

    with kernel_in(workspace / "lab1/a.ipynb") as run:
        run.cell("labkit.start")
        run.cell("import math")
        assert "have not been released" in run("labkit.adopt(1)")
        assert not holds(SECRET)
        (workspace / "lab1/src/half.py").write_text("raise SystemExit('my attempt')")
        book("class", "release", "lab1/a")
        assert (holds(SECRET), holds("the answer to the later lesson")) == (True, False)

        assert "labkit.solution(1) shows the answer" in run.cell(CHECK)
        assert run("labkit.solution()").endswith("1: Exercise: double\n  2: Exercise: a script")
        assert SECRET in (shown := run("labkit.solution(1)"))
        assert "8 // 2" not in shown
        assert "Not yet" in run.cell(CHECK)
        run("labkit.adopt(1)\nlabkit.adopt(2)")
        assert [run.cell(check)[-9:] for check in (CHECK, "half.py")] == ["✓ Passed."] * 2
    assert [path.read_text() for path in workspace.glob("lab1/src/half.attempt-*.py")] == [
        "raise SystemExit('my attempt')"
    ]
    assert len(status(book)["adopted"]) == 2
    book("class", "up", "--seats", "2", "--no-start")
    assert SECRET in (workspace.with_name("002-seat") / "labkit/answers/lab1/a.json").read_text()


def test_an_attendee_resets_a_lesson_and_the_backup_runs(workspace):
    fresh = (notebook := workspace / "lab1/a.ipynb").read_text()
    notebook.write_text(fresh.replace("import math", "print('my own line')"))
    with kernel_in(workspace / "start_here.ipynb") as run:
        assert "name one of these lessons: lab1/a, lab1/b" in run("import labkit\nlabkit.reset('c')")
        assert "Your lab1/a.ipynb went to backup-" in run("labkit.reset('lab1/a')")
    assert notebook.read_text() == fresh
    with kernel_in(*workspace.glob("backup-*/lab1/a.ipynb")) as run:
        assert "Error" not in run.cell("labkit.start")
        assert run.cell("my own") == "my own line"
        assert "NotImplementedError" in run.cell("half.py")


def test_the_board_gets_a_message_from_a_variable_only_if_the_check_spells_it_out(book):
    check = cell('advice = {1: "Wait for the GPU."}.get(answer, answer)\nassert answer == 2, advice', "check")
    book.lessons(a="# A\n## Exercise\n" + cell("### BEGIN SOLUTION\nanswer = 1 + 1\n### END SOLUTION") + check)
    book("class", "up", "--seats", "1", "--no-start")
    failures = []
    with kernel_in(book.build / "class/workspaces/001-seat/lab1/a.ipynb") as run:
        run.cell("labkit.start")
        for answer in ("1", "'private'"):
            run(f"answer = {answer}")
            run.cell("assert answer")
            (report,) = teaching.class_status(book.root)[0].report.checks.values()
            failures.append(report.failure)
    assert failures == ["Wait for the GPU.", "assert answer == 2"]
