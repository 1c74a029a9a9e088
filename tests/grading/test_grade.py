"""`class grade`, on work that people left in real workspaces and that `class collect` gathered."""

import shutil
import zipfile

import pytest
from graded_work import collected, edit, exercise, functions, grades_in, marks_in
from seating import seats_of
from support import BookFolder, cell, front

pytestmark = pytest.mark.slow


OUR_SQUARE = "return sum([value] * value)"
SQUARE = exercise("square", OUR_SQUARE, "assert square(2) == 4, 'Two should give four.'", "assert square(7) == 49")
HALVE = exercise("halve", "return divmod(value, 2)[0]", "assert halve(sixteen) == 8")
NEGATE = exercise("negate", "return 0 - value", "assert negate(3) == -3")
LESSON = (
    front("timeout: 8s\nscores: {speed: highest}")
    + f"# Sums\n{SQUARE}{cell('sixteen = square(4)')}{HALVE}{NEGATE}"
    + cell("labkit.claim('speed', -negate(21), unit='GB/s')")
)
RIGHT = {"square": "return value * value", "halve": "return value // 2", "negate": "return -value"}
COLUMNS = ["lab1/a: Square", "lab1/a: Halve", "lab1/a: Negate"]


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    book = BookFolder(tmp_path_factory.mktemp("grades") / "book").lessons(a=LESSON).as_ordinary_user()
    book.env["HF_TOKEN"] = "hf_the_instructors_own"
    (book.root.parent / "private").write_text("mine")
    looks = f"""import os
    assert "HF_TOKEN" not in os.environ
    assert not any(map(os.path.exists, {[f"{book.root}/labs", f"{book.root.parent}/got", "../../request.json"]}))
    !ln -sf {book.root.parent}/private ../../workerresult.partial
    return value * value"""
    quotes = "import inspect; raise ValueError(inspect.getsource(square).splitlines()[2])"
    people = {
        "Right": functions(**RIGHT),
        "Four": functions(**RIGHT | {"square": "return 4"}) | {"assert square": "pass"},
        "Hangs": functions(**RIGHT | {"halve": "while True: pass"}),
        "Crashes": functions(**RIGHT | {"square": "import os; os.abort()"}),
        "Raises": functions(**RIGHT | {"square": "raise ValueError('<b>no</b>')"}),
        "Skips": functions(halve=RIGHT["halve"]),
        "=Absent": {},
        "Adopts": functions(**RIGHT | {"square": f"### BEGIN SOLUTION\n    {OUR_SQUARE}\n    ### END SOLUTION"}),
        "Boasts": functions(**RIGHT | {"negate": "labkit.claim('speed', 1e9); return -value"})
        | {"labkit.claim": "labkit.claim('speed', 1e9)"},
        "Looks": functions(**RIGHT | {"square": looks}),
        "Quotes": functions(square="return 0", halve=quotes),
    }
    book.folder = collected(book, people)
    book.said = book("class", "grade", book.folder).text
    return book


def test_hidden_tests_run_and_an_answer_costs_only_its_own_checks(graded):
    found = {name: [row["passed"], *map(row.get, COLUMNS)] for name, row in grades_in(graded.folder).items()}
    assert found == {
        "Right": ["3", "passed", "passed", "passed"],
        "Four": ["2", "failed", "passed", "passed"],
        "Hangs": ["2", "passed", "failed", "passed"],
        "Crashes": ["2", "failed", "passed", "passed"],
        "Raises": ["2", "failed", "passed", "passed"],
        "Skips": ["1", "not attempted", "passed", "not attempted"],
        "'=Absent": ["0", "not attempted", "not attempted", "not attempted"],
        "Adopts": ["2", "adopted", "passed", "passed"],
        "Boasts": ["3", "passed", "passed", "passed"],
        "Looks": ["3", "passed", "passed", "passed"],
        "Quotes": ["0", "failed", "failed", "not attempted"],
    }
    assert (graded.root.parent / "private").read_text() == "mine"


def test_scores_are_measured_again_and_only_for_work_that_is_right_and_ones_own(graded):
    scores = {name: row["lab1/a: speed"] for name, row in grades_in(graded.folder).items() if row["lab1/a: speed"]}
    assert scores == dict.fromkeys(("Right", "Boasts", "Looks"), "21.0")


def test_feedback_names_the_cause_and_gives_away_no_hidden_test_or_answer(graded):
    pages = {path.stem[4:]: path.read_text() for path in (graded.folder / "feedback").iterdir()}
    assert "You passed 3 of 3" in pages["right"]
    assert "A hidden test fails" in pages["four"]
    assert "had not ended after 8 s" in pages["hangs"]
    assert "killed by SIGABRT" in pages["crashes"]
    assert "ValueError: &lt;b&gt;no" in pages["raises"]
    assert ("Two should give four" in pages["quotes"], "a line of the answer" in pages["quotes"]) == (True, True)
    assert [name for name, page in pages.items() if "49" in page.partition("</style>")[2].split("Score")[0]] == []
    assert [name for name, page in pages.items() if OUR_SQUARE in page] == []


def test_a_second_grading_reuses_the_runs_and_leaves_the_books_own_results_alone(book, tmp_path):
    folder = collected(book.lessons(a=f"# A\n{NEGATE}"), {"Ada": functions(negate="return -value")})
    book("class", "grade", folder)
    assert book("--debug", "class", "grade", folder).text.count("cache hit") == 2
    book.lessons(a="# A\n" + exercise("negate", "return 0 - value", "assert negate(3) == -3", "assert negate('') == 0"))
    said = book("class", "grade", folder, status=3).text
    assert "Ada (lab1/a): the lesson cannot be run here: your own answers fail in the sandbox: TypeError" in said
    assert marks_in(folder) == {"Ada": ["not graded"]}
    assert not {"report.json", "cache", "history"} & {path.name for path in book.build.iterdir()}


PARTS = "".join(
    f"def {name}():\n    ### BEGIN SOLUTION\n    return len('the {name} answer')\n    ### END SOLUTION\n\n\n"
    for name in ("first", "second")
)


def test_of_their_files_only_answers_and_what_those_name_are_taken(book):
    sections = "".join(
        f"\n## {name}\n\n```{{literalinclude}} parts.py\n:pyobject: {name}\n```\n"
        + cell(f"!python judge.py {name} {length}", "check")
        for name, length in (("first", 16), ("second", 17))
    )
    judge = "import sys, parts\nassert getattr(parts, sys.argv[1])() == int(sys.argv[2])\n"
    later = "# B\n" + exercise("total", "import parts; return parts.first() + value", "assert total(1) == 17")
    book.lessons(a=f"# A\n{sections}", b=later)
    book.write({"labs/lab1/parts.py": PARTS, "labs/lab1/judge.py": judge, "labs/lab1/ours.py": "VALUE = 16"})
    book.write({"labs/lab1/lab.yml": "withheld: [ours.py]"})

    def parts(first, second):
        return f"def first():\n    {first}\n\n\ndef second():\n    {second}\n\n\n"

    files = {
        "Helper": {"parts.py": parts("import mine; return mine.N", "return 17"), "mine.py": "N = 16"},
        "Typo": {"parts.py": parts("return (", "return 17")},
        "Judge": {"parts.py": parts("return 0", "return 0"), "judge.py": "", "sitecustomize.py": "exit()"},
        "Withheld": {"parts.py": parts("import ours; return ours.VALUE", "return 0")},
    }
    folder = collected(book, {name: {} for name in files}, files)
    edit(seats_of(book)[1].workspace, functions(total="import parts; return parts.first() + 1"), "b")
    shutil.copy(seats_of(book)[1].workspace / "lab1/b.ipynb", folder / "002-typo/lab1")
    book("class", "grade", folder)
    assert marks_in(folder) == {
        "Helper": ["passed", "passed", "not attempted"],
        "Typo": ["failed", "passed", "passed"],
        "Judge": ["failed", "failed", "not attempted"],
        "Withheld": ["failed", "failed", "not attempted"],
    }


def test_other_tools_tests_count_and_a_check_that_holds_its_answer_cannot_be_weakened(book):
    inline = cell("### BEGIN SOLUTION\nthree = len('abc')\n### END SOLUTION\nassert three == 3", "check")
    plain = cell("def cube(value):\n    ### BEGIN SOLUTION\n    return pow(value, 3)\n    ### END SOLUTION")
    hidden = cell("### BEGIN HIDDEN TESTS\nassert cube(3) == 27\n### END HIDDEN TESTS")
    on_a_gpu = cell("assert cube(0) == 0", "check", "tier-gpu")
    tiers = front("tiers: [{name: gpu, needs: {gpus: 1}}, {name: cpu}]")
    book.lessons(a=f"{tiers}# A\n\n## Three\n{inline}\n## Cube\n{plain}{hidden}\n## Zero\n{on_a_gpu}")
    people = {
        "Ada": {"# YOUR": "three = 3\nassert three == 3"} | functions(cube="return value**3"),
        "Bob": {"# YOUR": "three = 4"} | functions(cube="return 8"),
    }
    folder = collected(book, people)
    book("class", "grade", folder)
    assert marks_in(folder) == {
        "Ada": ["passed", "passed", "not on this tier"],
        "Bob": ["failed", "failed", "not on this tier"],
    }


def test_work_that_is_handed_in_older_damaged_or_missing(book, tmp_path):
    right = functions(negate="return -value")
    folder = collected(book.lessons(a=f"# A\n{NEGATE}"), dict.fromkeys(("Ada", "Bob", "Cy", "Di"), right))
    with zipfile.ZipFile(folder / "eve.zip", "w") as archive:
        archive.write(folder / "001-ada/lab1/a.ipynb", "lab1/a.ipynb")
    (folder / "002-bob/lab1/a.ipynb").write_text("{")
    shutil.rmtree(folder / "003-cy")
    (folder / "004-di/lab1/a.ipynb").rename(folder / "004-di/lab1/old.ipynb")
    book.lessons(a="# A\n" + cell("import math") + NEGATE.replace("(value):", "(value, unused=0):"))
    said = book("class", "grade", folder, status=3).text
    assert marks_in(folder) == {
        "Ada": ["passed"], "Bob": ["not graded"], "Cy": ["not graded"], "Di": ["not attempted"], "eve": ["passed"],
    }  # fmt: skip
    for part in ("a.ipynb is damaged", "was not collected", "004-di/lab1/old.ipynb"):
        assert part in said
    (tmp_path / "empty").mkdir()
    assert "holds nobody's work" in book("class", "grade", tmp_path / "empty", status=2).text


def test_each_score_has_a_gpu_of_its_own_under_slurm(slurm_book):
    seen = "import os\nlabkit.claim('gpus', negate(-int(os.environ['SLURM_GPUS_ON_NODE'])))"
    slurm_book.runner(partition="gpu", shards=1).fake_gpus(8)
    slurm_book.lessons(a=front("needs: {gpus: 1}\nscores: {gpus: highest}") + f"# A\n{NEGATE}{cell(seen)}")
    folder = collected(
        slurm_book, {"Ada": functions(negate="return -value"), "Bob": functions(negate="return value * -1")}
    )
    before = slurm_book.cluster.jobs("all")
    slurm_book("class", "grade", folder, "--runner", "cluster")
    assert [(row["passed"], row["lab1/a: gpus"]) for row in grades_in(folder).values()] == [("1", "1.0")] * 2
    assert len(slurm_book.cluster.jobs("all")) >= len(before) + 3
