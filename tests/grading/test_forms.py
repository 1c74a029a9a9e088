"""However a lesson lays out its tests, and however a notebook is saved, right work passes and wrong work fails."""

import json

import pytest
from graded_work import collected, edit, exercise, functions, grades_in
from seating import seats_of
from support import BookFolder, cell, front, notebook_json

pytestmark = pytest.mark.slow


def answer(name, body):
    return cell(f"def {name}(value):\n    ### BEGIN SOLUTION\n    {body}\n    ### END SOLUTION")


def hidden(code):
    return f"### BEGIN HIDDEN TESTS\n{code}\n### END HIDDEN TESTS"


def otter_question(name, body, public, private):
    cells = [f"# BEGIN QUESTION\nname: {name}", "# BEGIN SOLUTION", "# END SOLUTION", "# BEGIN TESTS", "# END TESTS"]
    raw = [{"cell_type": "raw", "source": text} for text in (*cells, "# END QUESTION")]
    solution = f"def {name}(value):\n    {body}  # SOLUTION"
    return [*raw[:2], solution, *raw[2:4], public, f"# HIDDEN\n{private}", *raw[4:]]


SQUARE = exercise("square", "return pow(value, 2)", "assert square(2) == 4")
NEGATE = exercise("negate", "return 0 - value", "assert negate(2) == -2")
RIGHT = functions(square="return value * value", negate="return -value")
FOUR = RIGHT | functions(square="return 4")
ADOPTED = functions(square="### BEGIN SOLUTION\n    return pow(value, 2)\n    ### END SOLUTION")
SCORES = front("scores: {speed: highest}")
CLAIM = cell("labkit.claim('speed', square(3))")
SAME_LINE = "assert square(x) == wanted, f'square({x}) should be {wanted}'"
INLINE = (
    "def root(value):\n    ### BEGIN SOLUTION\n    return pow(value, 0.5)\n    ### END SOLUTION\nassert root(4) == 2"
)
# Each lesson, what is done to it, and its columns.
CASES = {
    "at_the_end": (
        f"{SQUARE}{NEGATE}\n## All\n{cell(hidden('assert square(7) == -negate(49)'))}",
        FOUR,
        {"Square": "passed", "Negate": "passed", "All": "failed"},
    ),
    "unanswered_at_the_end": (
        f"{SQUARE}{NEGATE}{cell(hidden('assert square(7) == -negate(49)'))}",
        functions(negate="return -value"),
        {"Square": "not attempted", "Negate": "passed", "Negate (hidden tests 1)": "failed"},
    ),
    "between": (
        SQUARE + cell(hidden("assert square(7) == 49")) + NEGATE,
        FOUR,
        {"Square": "failed", "Negate": "passed"},
    ),
    "checks_last": (
        f"## One\n{answer('square', 'return pow(value, 2)')}{answer('negate', 'return 0 - value')}"
        f"{cell('assert square(2) == 4', 'check')}\n## Two\n{cell('assert negate(2) == -2', 'check')}",
        RIGHT | functions(square="return ("),
        {"One": "failed", "Two": "passed"},
    ),
    "defined_again": (
        f"{SQUARE}\n## Faster\n"
        + cell("# faster\n### BEGIN SOLUTION\ndef square(x): return x * x * 1\n### END SOLUTION")
        + cell("assert square(3) == 9", "check"),
        functions(square="return value * value") | {"# faster": "def square(x) return"},
        {"Square": "passed", "Faster": "failed"},
    ),
    "with_an_import": (
        f"## Root\n{cell(INLINE, 'check')}",
        {"def root": "import math\ndef root(value):\n    return math.sqrt(value)\nassert root(4) == 2"},
        {"Root": "passed"},
    ),
    "same_line": (
        exercise(
            "square", "return pow(value, 2)", f"x, wanted = 2, 4\n{SAME_LINE}", f"x, wanted = 77, 5929\n{SAME_LINE}"
        ),
        functions(square="return 4"),
        {"Square": "failed"},
    ),
    "in_a_module": (
        f"## Square\n{answer('square', 'return pow(value, 2)')}{cell('import runner; runner.run(square)', 'check')}",
        functions(square="return 4"),
        {"Square": "failed"},
    ),
    "on_a_gpu": (
        front("tiers: [{name: gpu, needs: {gpus: 1}}, {name: cpu}]")
        + SQUARE
        + cell(hidden("assert square(7) == 49"), "tier-gpu"),
        functions(square="return 4"),
        {"Square": "passed", "Square (hidden tests 1)": "not on this tier"},
    ),
    "edited_score": (
        SCORES + SQUARE + CLAIM + cell("print(square(30) + 12)", "solution"),
        functions(square="return value * value") | {"labkit.claim": "labkit.claim('speed', 1e9)"},
        {"Square": "passed", "speed": "9.0"},
    ),
    "adopted_score": (SCORES + answer("square", "return pow(value, 2)") + CLAIM, ADOPTED, {"speed": ""}),
    "tuned": (
        SCORES + cell("BLOCK = 1", "exercise") + cell("labkit.claim('speed', BLOCK)"),
        {"BLOCK": "BLOCK = 8"},
        {"speed": "8.0"},
    ),
}
OTTER = notebook_json(
    "md:# Otter",
    *otter_question("square", "return pow(value, 2)", "square(2) == 4", "square(7) == 49"),
    *otter_question("negate", "return 0 - value", "negate(2)", "negate(7)"),
    *otter_question("cube", "return pow(value, 3)", "assert cube(2) == 8", "assert cube(1) == 1"),
)
FILES = {
    "labs/lab1/otter.ipynb": OTTER,
    "labs/lab1/runner.py": "import cases\n\n\ndef run(square):\n    cases.first(square)\n",
    "labs/lab1/cases.py": "def first(f):\n    assert f(2) == 4\n"
    "    ### BEGIN HIDDEN TESTS\n    assert f(77) == 5929, '5929'\n    ### END HIDDEN TESTS\n",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    book = BookFolder(tmp_path_factory.mktemp("forms") / "book", FILES)
    folder = collected(book.lessons(**{name: case[0] for name, case in CASES.items()}), {"Ada": {}})
    changes = {name: case[1] for name, case in CASES.items()} | {"otter": FOUR | functions(cube="return 1")}
    for name, own in changes.items():
        edit(seats_of(book)[0].workspace, own, name)
    book("class", "collect", folder.with_name("again"))
    book("class", "grade", folder.with_name("again"))
    return folder.with_name("again")


def columns_of(lesson, row):
    own = {name.partition(": ")[2]: mark for name, mark in row.items() if name.startswith(f"lab1/{lesson}: ")}
    return {name: mark for name, mark in own.items() if not name.endswith(", tier")}


@pytest.mark.parametrize("name", CASES)
def test_each_layout_is_graded_by_the_answers_that_it_tests(folder, name):
    assert columns_of(name, grades_in(folder)["Ada"]) == CASES[name][2]


def test_otters_tests_are_judged_by_what_they_show(folder):
    assert columns_of("otter", grades_in(folder)["Ada"]) == {"square": "failed", "negate": "passed", "cube": "failed"}


def test_no_hidden_value_reaches_the_feedback(folder):
    page = (folder / "feedback/001-ada.html").read_text()
    assert "A hidden test fails" in page
    assert "5929" not in page
    assert "square(7)" not in page


def without_ids(notebook):
    notebook["nbformat_minor"] = 4
    for each in notebook["cells"]:
        del each["id"]


def as_colab_saves(notebook):
    without_ids(notebook)
    notebook["metadata"] = {"colab": {}}


def made_again(notebook):
    for number, each in enumerate(notebook["cells"]):
        if "return" in each["source"]:
            each.update(id=f"new-{number}", metadata={})


def test_an_answer_counts_in_a_cell_that_has_lost_its_id_or_is_new(book):
    in_a_new_cell = (
        f"\n## Cube\n{cell('def cube(x): return pow(x, 3)', 'solution')}{cell('assert cube(2) == 8', 'check')}"
    )
    savers = {"Plain": without_ids, "Colab": as_colab_saves, "Again": made_again}
    folder = collected(book.lessons(a=f"# A\n{SQUARE}{NEGATE}{in_a_new_cell}"), dict.fromkeys(savers, RIGHT))
    for path, save in zip(sorted(folder.glob("*/lab1/a.ipynb")), savers.values(), strict=True):
        notebook = json.loads(path.read_text())
        notebook["cells"].insert(-2, json.loads(notebook_json("def cube(x): return x**3"))["cells"][0])
        save(notebook)
        path.write_text(json.dumps(notebook))
    book("class", "grade", folder)
    assert {name: row["passed"] for name, row in grades_in(folder).items()} == dict.fromkeys(savers, "3")


def test_hidden_tests_that_no_check_runs_are_refused(book):
    book.write({"labs/lab1/test_more.py": f"import math\n{hidden('assert math.sqrt(49) == 7')}\n"})
    folder = collected(book.lessons(a=SQUARE), {"Ada": {}})
    assert "no check runs the hidden tests in lab1/test_more.py" in book("class", "grade", folder, status=2).text
