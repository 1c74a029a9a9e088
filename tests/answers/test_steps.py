"""Attendees edit one file again and again, and each step has an answer of its own."""

import pytest
from attending import kernel_in
from graded_work import marks_in
from seating import seats_of
from support import BookFolder, cell, notebook_json, plain_folder, program

pytestmark = pytest.mark.slow
STARTER = "total = 0\nway = 'none'\nprint(total, way)\n"
LOOP = "total = sum(number for number in range(1000))\nway = 'none'\nprint(total, way)\n"
FORMULA = "total = 999 * 1000 // 2\nway = 'by the formula'\nprint(total, way)\n"
FILES = {
    "labs/lab1/lab.yml": "steps:\n  loop: {total.py: answers/loop.py}\n  formula: {total.py: answers/formula.py}",
    "labs/lab1/total.py": STARTER,
    "labs/lab1/answers/loop.py": LOOP,
    "labs/lab1/answers/formula.py": FORMULA,
}


def step(name, check):
    return f"\n## {name}\n" + cell("said = !python total.py\nprint(said[0])", f"step-{name}") + cell(check, "check")


def course(book, second_check="assert 'formula' in said[0]"):
    text = "# Sums\n\nEdit `total.py`.\n" + step("loop", "assert '499500' in said[0]") + step("formula", second_check)
    return book.write(FILES).lessons(a=text)


def test_each_step_runs_on_its_own_answer_and_attendees_get_none(book):
    course(book)("build", "--edition", "attendee")
    book("run")
    assert book.printed("a") == "499500 none\n499500 by the formula\n"
    assert [
        name for name, data in book.tree("workspace").items() if b"999 * 1000" in data or "answers/loop" in name
    ] == []


def test_a_check_that_the_step_before_passes_is_refused(book):
    said = course(book, "assert '499500' in said[0]")("run", "--edition", "attendee", status=1).text
    assert "labs/lab1/a.md:24: this check passes on the file as it is before this step" in said


def test_steps_are_released_adopted_and_graded_one_by_one(book, tmp_path):
    program("bwrap")
    course(book)("class", "up", "--seats", "1", "--no-start")
    lab = seats_of(book)[0].workspace / "lab1"

    def adopt(number):
        with kernel_in(lab / "a.ipynb") as kernel:
            kernel.cell("labkit.start")
            kernel(f"labkit.adopt({number})")
        return (lab / "total.py").read_text()

    book("class", "release", "lab1/a", "--up-to", "1")
    assert [adopt(2), adopt(1)] == [STARTER, LOOP]
    book("class", "release", "lab1/a")
    assert adopt(2) == FORMULA
    (lab / "total.py").write_text("print(499500)")
    book("class", "collect", tmp_path / "got")
    book("class", "grade", tmp_path / "got")
    assert [mark.replace("adopted", "passed") for mark in marks_in(tmp_path / "got")["Seat 1"]] == ["passed", "failed"]


def test_import_finds_the_steps(tmp_path):
    run = "!cd ../code && python total.py"
    notebook = notebook_json(
        "md:# Sum\nUse a loop in [total.py](../code/total.py). [Answer](../code/SOLUTION/total_loop.py)",
        run,
        "md:Use a formula. [Answer](../code/SOLUTION/total_formula.py)",
        run,
    )
    common = "import sys\nassert sys\n"
    files = {"total.py": STARTER, "SOLUTION/total_loop.py": LOOP, "SOLUTION/total_formula.py": FORMULA}
    files = {f"code/{name}": common + text for name, text in files.items()} | {"notebooks/sum.ipynb": notebook}
    source = plain_folder(tmp_path / "theirs", files)
    source("import", source.root, tmp_path / "book")
    book = BookFolder(tmp_path / "book", {"book.yml": (tmp_path / "book/book.yml").read_text()})
    book("run")
    (executed,) = book.build.glob("executed/**/sum.ipynb")
    assert ("499500 none" in executed.read_text(), "499500 by the formula" in executed.read_text()) == (True, True)
