import re

import pytest
from packed import holders
from support import cell, front, notebook_json

from bootcamp_build import pipeline
from bootcamp_build.diagnostics import CheckError

ANSWER = "return samples / seconds"
EXERCISE = cell(f"def rate(samples, seconds):\n    ### BEGIN SOLUTION\n    {ANSWER}\n    ### END SOLUTION")
SCRIPT = {"labs/lab1/s.py": "### BEGIN SOLUTION\nscaled = [2 * each for each in range(3)]\n### END SOLUTION\n"}


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"labs/lab1/b.md": f"# B\n{cell('x = 1')}Hint: `{ANSWER.replace(' / ', '/')}`"}, "labs/lab1/b.md:5"),
        ({"labs/lab1/copy.py": f"def rate(samples, seconds):\n\t{ANSWER}"}, "labs/lab1/copy.py:1"),
    ],
)
@pytest.mark.slow
def test_a_solution_in_public_text_fails_the_build(book, files, place):
    done = book.lessons(a=EXERCISE).write(files)("build", status=1)
    assert done.text.startswith(place)
    assert "gives away the solution at labs/lab1/a.md:4" in done.text
    assert not (book.build / "workspace").exists()


@pytest.mark.parametrize(("ending", "comment", "directive"), [("c", "//", "#pragma omp"), ("f90", "!", "!$omp")])
def test_a_directive_is_a_part_of_an_answer(book, ending, comment, directive):
    loop = "total = total + weights(each) * values(each)"
    answer = f"{directive} parallel reduction(+: total)\n{loop}"
    files = {f"labs/lab1/own.{ending}": f"{comment} BEGIN SOLUTION\n{answer}\n{comment} END SOLUTION"}

    def leaks(other):
        book.write({**files, f"labs/lab1/other.{ending}": other}).lessons(a="")
        return [each.file for each in pipeline.check(book.root) if each.rule.startswith("solution-")]

    assert (leaks(loop), leaks(answer)) == ([], [f"labs/lab1/other.{ending}"])


def test_a_one_line_idiom_in_another_cell_is_only_a_warning(book):
    idiom = "loss = criterion(output, target)"
    book.lessons(a=cell(idiom) + cell(f"### BEGIN SOLUTION\n{idiom}\n### END SOLUTION"))
    found = pipeline.check(book.root, levels={"undefined-name": "off"})
    assert [(each.rule, each.severity) for each in found] == [("solution-echo", "warning")]


@pytest.mark.slow
def test_a_solution_in_an_output_never_reaches_the_site(book):
    book.write(SCRIPT).lessons(
        source=EXERCISE + cell("import inspect; inspect.getsource(rate)"),
        grep=cell("!grep -n --color=always each s.py"),
        short=cell("def f():\n    ### BEGIN SOLUTION\n    return 1\n    ### END SOLUTION") + cell("print(In[2])"),
    )
    found = [line.partition(":")[0] for line in book("build", status=1).text.splitlines() if "[solution-leak]" in line]
    assert found == [f"labs/lab1/{name}.md" for name in ("grep", "short", "source")]
    assert not (book.build / "site").exists()


@pytest.mark.slow
def test_short_common_and_shared_lines_raise_no_alarm_and_a_failure_shows_no_solution(book):
    common = "import collections.abc\nfor index in range(10):\n    x = 1\nsys.stdout.flush()"
    shared = "total = sum(range(100)) + 1"
    regions = (common, f"{shared}\nmean = total / len(range(100))")
    book.write(SCRIPT).lessons(
        a=cell(f"{common}\n{shared}")
        + "".join(cell(f"### BEGIN SOLUTION\n{each}\n### END SOLUTION") for each in regions)
        + cell(f"print({common!r}, {shared!r})")
        + cell("!cat s.py", "solution"),
        b=EXERCISE + cell("rate(1, 0)"),
    )
    assert "solution-leak" not in book("build", status=1).text
    site = b"".join(book.tree("site").values())
    assert b"The run failed at this cell" in site
    assert not any(secret in site for secret in (b"scaled =", b">scaled<", b"ZeroDivisionError", b">mean<"))


def solved(line, comment="#"):
    return f"{comment} BEGIN SOLUTION\n{line}\n{comment} END SOLUTION\n"


def severities(book):
    return {each.severity for each in pipeline.check(book.root) if "solution" in each.rule}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("int i = blockIdx.x * blockDim.x + threadIdx.x;", set()),
        ("i = (blockIdx%x - 1) * blockDim%x + threadIdx%x", set()),
        ("cudaMemcpy(device_x, host_x, bytes, cudaMemcpyHostToDevice);", {"warning"}),
        ("y[row * width + column] = alpha * x[row * width + column] + beta;", {"error"}),
    ],
)
def test_an_idiom_may_stand_in_a_worked_example(book, line, expected):
    book.lessons(a=cell(f"%%writefile scale.cu\nvoid scale() {{\n{line}\n}}"))
    book.write(
        {"labs/lab1/add.cu": f"void add() {{\n{solved(line, '//')}}}", "labs/lab1/mul.cu": f"void mul() {{\n{line}"}
    )
    assert severities(book) == expected


@pytest.mark.parametrize(
    ("place", "expected"), [("lab2/use.py", "warning"), ("lab2/b.md", "warning"), ("lab0/b.md", "error")]
)
def test_a_later_lab_may_use_an_earlier_answer(book, place, expected):
    answer = "total = sum(each * each for each in values)\nspread = total / len(values) - mean**2"
    book.lessons(a=cell(solved(answer))).write({"labs/lab2/a.md": "# Later", f"labs/{place}": cell(answer)})
    assert severities(book) == {expected}


def test_a_shipped_binary_is_searched_like_text(book):
    answer = "total = sum(each * each for each in values)\nspread = total / len(values) - mean**2"
    book.lessons(a=cell(solved(answer))).write({"labs/lab1/k.ncu-rep": b"NVR\0\1x" + answer.encode()})
    assert severities(book) == {"error"}
    assert severities(book.write({"labs/lab1/k.ncu-rep": b"NVR\0\1x" + answer.encode()[:44]})) == set()


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (cell("total = sum(each * each for each in all_values)\nn = 3"), "warning"),
        (cell("total = sum(each * each for each in all_values)\nn = 2"), "error"),
        ("Try `total = sum(each * each for each in all_values)`.\n", "error"),
    ],
)
def test_other_code_may_share_a_part_of_a_whole_solved_cell(book, other, expected):
    book.lessons(a=other + cell("total = sum(each * each for each in all_values)\nn = 2", "solution"))
    assert severities(book) == {expected}


@pytest.mark.parametrize("shows", ["![It](figures/it.png)", "```{figure} figures/it.png\n```", "[It](figures/it.png)"])
def test_a_file_that_only_an_answer_shows_is_withheld(book, shows):
    pictures = {"labs/lab1/figures/it.png": b"\0it", "labs/lab1/figures/both.png": b"\0both"}
    both = "![Both](figures/both.png)"
    book.write(pictures).lessons(a=f"# A\n{both}\n\n````{{solution}}\n{both}\n\n{shows}\n````")
    pipeline.render(book.root)
    assert [path for path in book.tree("workspace") if path.endswith(".png")] == ["lab1/figures/both.png"]
    assert "lab1/figures/it.png" in book.tree("solutions")
    pipeline.render(book.write({"labs/lab1/lab.yml": "include: [figures/it.png]"}).root)
    assert "lab1/figures/it.png" in book.tree("workspace")


@pytest.mark.parametrize(("name", "use"), [("fast.py", "import fast"), ("weights.bin", "open('weights.bin')")])
def test_a_file_that_only_an_answers_code_uses_stops_the_build(book, name, use):
    book.write({f"labs/lab1/{name}": "x = 1"}).lessons(a=cell(solved(use)))
    (finding,) = pipeline.check(book.root, levels={"unused-name": "off"})
    assert (finding.file, finding.rule, finding.severity) == (f"labs/lab1/{name}", "doubtful-solution", "error")
    assert severities(book.lessons(a=f"Use `{name}`.\n" + cell(solved(use)))) == set()


@pytest.mark.slow
def test_a_traceback_shows_no_line_of_an_answer_however_short(book):
    area = cell("def area(w, h):\n" + "".join(f"    {line}\n" for line in solved("return w * h + 777").split("\n")))
    script = {"labs/lab1/s.py": solved("import warnings\nwarnings.warn('7' * 3)\nNone + 888")}
    raises = cell("area(1, None)", "raises-exception") + cell("!python s.py", "raises-exception")
    book.write(script).lessons(a=area + raises, b=area + cell("area(1, None)"), c=cell(solved("!false 999")))
    said = book("build", "--record", status=1).text
    page = re.sub("<[^>]*>", "", book.tree("site")["lab1/a.html"].decode())
    assert page.count("a line of the answer") >= 2 and "unsupported operand" in page
    assert "[a line of the answer] exited with status 1" in said
    for answer in ("h + 777", "None + 888", "'7' * 3", "false 999"):
        assert answer not in said
        assert holders(book.build / "site", answer) == []
        assert [path for path in holders(book.build, answer) if "/" not in path] == []
        assert answer not in (book.root / "labs/lab1/a.recording.json").read_text()
    assert "h + 777" in book.text_of("lab1/b.ipynb", "executed")


@pytest.mark.slow
def test_an_output_that_shows_an_answer_is_not_recorded_unless_its_author_allows_it(book):
    book.write(SCRIPT).lessons(a=front("tiers: [{name: a}, {name: b}]") + cell("!grep each s.py"))
    assert "[solution-leak]" in book("run", "--record", status=1).text
    assert not (book.root / "labs/lab1/a.recording.json").exists()
    book.lessons(a=front("tiers: [{name: a}, {name: b}]") + cell("# bootcamp: ignore solution-leak\n!grep each s.py"))
    book("build", "--record")
    assert "2 * each" in book.text_of("lab1/a.ipynb")


@pytest.mark.slow
def test_what_jupyterlab_folds_is_folded_on_the_site(book, browser):
    folded = {"metadata": {"jupyter": {"source_hidden": True}}}
    cells = ({"cell_type": kind, "source": f"folded_{kind}", **folded} for kind in ("code", "markdown"))
    book.write({"labs/lab1/a.ipynb": notebook_json("md:# A", "open_code", *cells)})("build", "--no-run")
    page = browser.new_page()
    page.goto((book.build / "site/lab1/a.html").as_uri())
    page.wait_for_selector("details.toggle-details")
    visible = [page.get_by_text(text).first.is_visible() for text in ("open_code", "folded_code", "folded_markdown")]
    assert visible == [True, False, False]


@pytest.mark.parametrize("kind", ["slide", "notes"])
def test_a_deck_shows_an_answer_only_if_its_author_says_so(book, kind):
    box = f"```{{{kind}}} Rates\nWrite `{ANSWER}`.\n```\n"
    with pytest.raises(CheckError, match=r"a\.md:7: this slide or note gives away"):
        pipeline.slides(book.lessons(a=EXERCISE + box).root)
    pipeline.slides(book.lessons(a=f"{EXERCISE}% bootcamp: ignore solution-leak\n{box}").root)
    assert holders(book.build / "slides", ANSWER) == ["lab1.html"]


@pytest.mark.parametrize(
    ("text", "is_a_mark"),
    [
        ("<details><summary>Click here for the solution</summary>\n\nIt is 7.\n</details>", True),
        ("Double-click **here** for the solution.\n\n<!-- The correct answer is: 7 -->", True),
        (cell('#@title Solution { display-mode: "form" }\nn = 7'), True),
        (cell("# One possible solution:\nn = 7"), True),
        ("## Exercise\n" + cell("# Solution: use a list\nn = [7]"), True),
        (cell("# Solution: x = inv(A) b\nn = [7]"), False),
        (cell('prompt = """### Question:\n{}\n### Answer:\n{}"""'), False),
    ],
)
def test_marks_from_other_platforms_are_found_and_a_models_prompt_is_none(book, text, is_a_mark):
    found = pipeline.check(book.lessons(a=f"# A\n\n{text}").root)
    assert ("doubtful-solution" in [each.rule for each in found]) == is_a_mark


@pytest.mark.slow
def test_short_lines_of_an_answer_tell_together(book):
    answer = cell("def quad(x):\n    return x**8884", "solution")
    book.lessons(a=answer + cell("import inspect; print(inspect.getsource(quad))"))
    assert "[solution-leak]" in book("build", status=1).text
