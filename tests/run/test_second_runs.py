"""Runs that depend on another: `--retries`, `--changed` and `compare`."""

import json

import pytest
from support import cell, front, git

from bootcamp_build import pipeline
from bootcamp_build.model.results import Claim, LessonResult
from bootcamp_build.run.report import Report


@pytest.mark.slow
def test_retries_tell_a_flaky_lesson_from_a_broken_one(either_book, tmp_path):
    def counting(name, condition):
        return cell(f"""
            with open({str(tmp_path / name)!r}, "a") as tries:
                tries.write("x")
                assert {condition}, "not yet"
        """)

    book = either_book.lessons(
        sound=counting("sound", "True"), flaky=counting("flaky", "tries.tell() > 1"), broken=counting("broken", "False")
    )
    said = book("run", "--retries", "2", status=1).text
    assert {name: (each["status"], each["flaky"]) for name, each in book.results().items()} == {
        "sound": ("passed", False), "flaky": ("passed", True), "broken": ("failed", False),
    }  # fmt: skip
    assert [(tmp_path / name).read_text() for name in ("sound", "flaky", "broken")] == ["x", "xx", "xxx"]
    assert "first failed at labs/lab1/flaky.md:4\n  Its first failure: AssertionError: not yet" in said
    book("record")
    assert json.loads((book.root / "labs/lab1/flaky.recording.json").read_text())["result"].keys() & {
        "flaky",
        "first_failure",
    } == {"flaky"}
    assert 'name="flaky"' in (book.build / "junit.xml").read_text()
    assert "1 run, 0 failed, 1 flaky" in book("history", "lab1/flaky").text


@pytest.mark.slow
def test_changed_takes_the_lessons_whose_result_could_differ(book):
    gpu = front("needs: {gpus: 1}")
    book.write({"labs/lab2/c.md": cell("import c"), "labs/lab2/c.py": "", ".gitignore": "_build"})
    book.lessons(a=cell("1"), b=cell("2"), gpu=gpu + cell("3"))
    git(book.root, "init")
    git(book.root, "commit")
    git(book.root, "switch", "--create", "proposal")

    def chosen(files):
        git(book.write(files).root, "commit")
        return [step.name for step in pipeline.dry_run(book.root, options=pipeline.RunOptions(changed="main"))]

    assert chosen({"labs/lab1/a.md": "New text.\n" + cell("1")}) == []
    assert "no lesson to run" in book("run", "--changed", "main", "--tier", "full").text
    assert chosen({"labs/lab1/gpu.md": gpu + cell("4")}) == ["lab1/gpu"]
    assert "1 skipped" in book("run", "--changed", "main").text
    assert chosen({"labs/lab2/c.py": "1 / 0"}) == ["lab1/gpu", "lab2/c"]
    book("run", "--changed", "main", status=1)
    assert len(chosen({"book.yml": "title: Test course\nenvironments: {default: {pip: [rich==14.0]}}"})) == 4
    assert "no commit that 'mian' and HEAD share" in book("run", "--changed", "mian", status=2).text


def result(name, status="passed", value=100.0, unit="GB/s", at_least=None, at_most=None, **fields):
    claims = [Claim("figure", value, unit, at_least, at_most, None, True, True)]
    return LessonResult(f"lab1/{name}", status, "gpu", claims=claims, **fields)


def saved(folder, name, results, torch="2.11"):
    machine = {"gpus": [{"name": "H100"}], "versions": {"torch": torch}}
    path = folder / name
    path.write_bytes(Report(machine, results).files()["report.json"])
    return path


@pytest.mark.parametrize(
    ("before", "after", "verdicts"),
    [
        ({}, {"value": 95}, []),
        ({}, {"value": 80}, ["worse"]),
        ({}, {"value": 120}, ["better"]),
        ({"unit": "ms"}, {"unit": "ms", "value": 120}, ["worse"]),
        ({"unit": "x"}, {"unit": "x", "value": 80}, ["different"]),
        ({"unit": "x"}, {"unit": "x", "value": 80, "at_least": 2}, ["worse"]),
        ({"unit": "%"}, {"unit": "%", "value": 80, "at_most": 200}, ["better"]),
        ({"unit": "", "value": 1e-7}, {"unit": "", "value": 5e-7, "at_most": 1e-4}, []),
        ({"seconds": 1}, {"seconds": 5}, []),
        ({"seconds": 20}, {"seconds": 40}, ["worse"]),
        ({}, {"flaky": True}, ["worse"]),
        ({}, {"status": "reduced"}, ["worse"]),
        ({"status": "reduced", "rank": 1}, {"status": "reduced", "rank": 2}, ["worse"]),
        ({}, {"status": "skipped"}, ["worse"]),
        ({"status": "failed"}, {}, ["better"]),
        ({"status": "failed"}, {"status": "failed"}, ["different"]),
    ],
)
def test_what_compare_calls_worse(tmp_path, before, after, verdicts):
    found = pipeline.compare(
        saved(tmp_path, "a", [result("a", **before)]), saved(tmp_path, "b", [result("a", **after)])
    )
    assert ([each.verdict for each in found.differences], found.exit_status) == (verdicts, int("worse" in verdicts))


@pytest.mark.slow
def test_compare_groups_failures_by_cause_and_refuses_other_files(book, tmp_path):
    broken = {"status": "failed", "reason": "ModuleNotFoundError: No module named 'cupy'", "source": "a.md", "line": 3}
    first = saved(tmp_path, "a", [result("a"), result("b"), result("c")])
    second = saved(tmp_path, "b", [result("a", **broken), result("b", **broken), result("c", value=50)], torch="2.12")
    assert book("compare", first, second, status=1).text.splitlines() == [
        "Changed: torch 2.11 -> 2.12",
        "",
        "Worse: no module named cupy",
        "  lab1/a: passed -> failed, at a.md:3",
        "  lab1/b: passed -> failed, at a.md:3",
        "",
        "Worse: figures",
        "  lab1/c: figure 100 GB/s -> 50 GB/s (-50%)",
        "",
        "Lessons that are worse: 3",
    ]
    book("compare", second, first)
    assert "no lesson in common" in book("compare", first, saved(tmp_path, "c", [result("z")]), status=2).text
    for text in ("", "[]", json.dumps({"schema": 1, "machine": {}, "lessons": [{"id": "a"}]})):
        second.write_text(text)
        assert "this is not a report" in book("compare", first, second, status=2).text
