"""What the command says when asked to --debug, and when the fault is its own."""

import re

import pytest
from support import cell, copy_of_package

pytestmark = pytest.mark.slow


def test_debug_logs_outside_commands_and_cache_decisions(either_book):
    book = either_book.lessons(a=cell("1"))
    runner = ["--runner", "cluster"] if book.cluster else []
    first, second = (book("--debug", "run", *runner).text for _ in range(2))
    assert re.search(r"bootcamp_build\.run\.session: cache miss for lab1/a, key \w+: no earlier result", first)
    assert re.search(r"starting \S+ -m ipykernel_launcher", first)
    assert ("running sbatch --parsable" if book.cluster else "-m bootcamp_build.run.worker.forkserver") in first
    assert ("cache hit for lab1/a" in second, "ipykernel_launcher" in second) == (True, False)
    assert "bootcamp_build" not in book("run").text


@pytest.mark.parametrize(
    ("file", "code"),
    [("run/plan.py", "    params = sorted("), ("run/worker/execute.py", "    result = WorkerResult()")],
    ids=["in the command", "in the worker"],
)
def test_a_crash_of_ours_exits_with_70(book, file, code):
    path = copy_of_package(book.lessons(a=cell("1"))) / file
    path.write_text(path.read_text().replace(code, f"    {{}}['slip']\n{code}"))
    text = book("run", status=70).text
    assert ("bootcamp has a bug" in text, "KeyError: 'slip'" in text) == (True, True), text
    assert "Traceback" in book("--debug", "run", status=70).text
