"""Each way to mark an answer hides it or stops the build, and what only resembles one does neither."""

import json

import pytest
from packed import zipped
from support import BookFolder, cell, notebook_json, plain_folder

from bootcamp_build import authoring, pipeline
from bootcamp_build.diagnostics import BootcampError

ANSWER = "rate = 6 * 7"
LESSON, NOTEBOOK = "labs/lab1/a.md", "labs/lab1/a.ipynb"


def code(text, *tags):
    return {LESSON: cell(text, *tags)}


def prose(text):
    return {LESSON: text}


def notebook(*cells):
    return {NOTEBOOK: notebook_json(*cells)}


def shipped(name, content):
    return {LESSON: "# A\n", f"labs/lab1/{name}": content}


def raw(text):
    return {"cell_type": "raw", "source": text}


def with_metadata(metadata, source=ANSWER, kind="code"):
    return {"cell_type": kind, "source": source, "metadata": metadata}


def between(pair, body=ANSWER):
    return pair.replace("|", f"\n{body}\n")


REGION = between("# BEGIN SOLUTION|# END SOLUTION")
GRADED = {"nbgrader": {"solution": True, "grade": True, "grade_id": "q"}}
TASK = {"nbgrader": {"task": True, "grade_id": "t"}}

HIDDEN_CODE = [
    *map(between, [
        "# START SOLUTION|# END SOLUTION", "# SOLUTION START|# SOLUTION END", "# SOLUTION_START|# SOLUTION_END",
        "#### ~~ BEGIN ANSWER ~~|#### ~~ END ANSWER ~~", "# >>> BEGIN SOLUTION|# <<< END SOLUTION",
        "# <solution>|# </solution>", "# [[solution]]|# [[/solution]]", "# [START SOLUTION]|# [END OF SOLUTION]",
        "# BEGIN SOLUTION NO PROMPT|# END SOLUTION", "### BEGIN HIDDEN TESTS|### END HIDDEN TESTS",
    ]),
    f"{ANSWER}  # SOLUTION", f"{ANSWER} #SOLUTION NO PROMPT", "rate = (6 * 7 +\n    0)  # SOLUTION",
    "rate = int(  # SOLUTION\n    6 * 7\n)", "rate = 6 * 7 + \\\n    0  # SOLUTION",
    f"# HIDDEN\n{ANSWER}\nassert rate", f"## Hidden Test ##\n{ANSWER}", f"## Ignore ##\n{ANSWER}",
    f'""" # BEGIN TEST CONFIG\nhidden: true\n""" # END TEST CONFIG\n{ANSWER}',
]  # fmt: skip
HIDDEN_AND_RUN = [
    *map(code, HIDDEN_CODE),
    *(code(ANSWER, tag) for tag in ("Solution", "solutions", "SOLUTION")),
    prose(f"```{{code-cell}}\n\n:tags: [solution]\n{ANSWER}\n```"),
    prose(f"```{{code-cell}}\n:tags: [solution]\n:tags: [hide-input]\n{ANSWER}\n```"),
    prose(f"```{{code-cell}}\n:nbgrader: {{solution: true}}\n{ANSWER}\n```"),
    prose("```{code-cell}\n:load: s.py\n```") | {"labs/lab1/s.py": REGION},
    notebook(with_metadata(GRADED)),
    notebook(with_metadata(GRADED)) | {"labs/lab1/lab.yml": "verbatim: [a.ipynb]"},
    notebook(REGION, "'@{{'") | {"labs/lab1/lab.yml": "verbatim: [a.ipynb]"},
    code(f"# to_remove solution\n{ANSWER}"),
    notebook(with_metadata({"exercise": "solution"})),
    notebook(
        with_metadata({"solution2": "hidden", "solution2_first": True}, "Why?", "markdown"),
        with_metadata({"solution2": "hidden"}),
    ),
    notebook(with_metadata(GRADED, f"{ANSWER} # solution\n# BEGIN HIDDEN TESTS\n# END HIDDEN TESTS")),
    notebook(raw("# BEGIN QUESTION\nname: q"), raw("# BEGIN SOLUTION"), ANSWER, raw("# END SOLUTION")),
    notebook(raw("# BEGIN TESTS"), f"# HIDDEN\n{ANSWER}", raw("# END TESTS")),
]
HIDDEN_TEXT = [
    *(prose(between(pair)) for pair in [
        "% BEGIN SOLUTION|% END SOLUTION", "=== BEGIN SOLUTION ===|=== END SOLUTION ===", "BEGIN SOLUTION|END SOLUTION",
        "**BEGIN SOLUTION**|**END SOLUTION**", "__START ANSWER__|__END ANSWER__", "<solution>|</solution>",
        "> <!-- BEGIN SOLUTION -->|> <!-- END SOLUTION -->", "1. BEGIN SOLUTION|2. END SOLUTION",
        "=== BEGIN MARK SCHEME ===|=== END MARK SCHEME ===", "```{solution} first|```", "**SOLUTION:**|",
        ":::{note}\n:class: solution|:::", "```{tip}\n---\nclass: answer\n---|```",
        "````{note}\n```{solution}|```\n````",
        "<!-- BEGIN SOLUTION -->\n```{solution}|```\n<!-- END SOLUTION -->",
    ]),
    prose(f"```python\n{ANSWER}  # SOLUTION\n```"),
    notebook(with_metadata(GRADED, kind="markdown")),
    notebook(raw("# BEGIN SOLUTION"), f"md:{ANSWER}", raw("# END SOLUTION")),
    notebook("md:```\nBEGIN QUESTION\nname: q\n```", f"md:**Solution**: {ANSWER}"),
    shipped("k.cu", f"{ANSWER}; // SOLUTION\n"),
    shipped("k.f90", between("! START SOLUTION|! END SOLUTION").encode("utf-32")),
    shipped("k.py", REGION.encode("utf-32-le")),
    shipped("k.c", between("/* é BEGIN */\n/* SOLUTION BEGIN */|/* SOLUTION END */").encode("latin-1")),
    shipped("more/b.md", between("% BEGIN SOLUTION|% END SOLUTION")),
    shipped("more/b.IPYNB", notebook_json(REGION)),
    shipped("more/b.ipynb.j2", notebook_json(with_metadata(GRADED))),
    shipped("k.py", REGION) | {"labs/lab1/lab.yml": "verbatim: [k.py]"},
    notebook(with_metadata(TASK, between("=== BEGIN MARK SCHEME ===|=== END MARK SCHEME ==="), "markdown")),
    shipped("README.md", between("```{solution}|```")),
]  # fmt: skip


def edition(book, folder):
    files = (data for path, data in book.tree(folder).items() if not path.startswith("labkit/"))
    return b"".join(files).replace(b"\0", b"")


@pytest.mark.slow
@pytest.mark.parametrize("files", HIDDEN_AND_RUN + HIDDEN_TEXT)
def test_an_answer_is_in_the_solutions_edition_only(book, files):
    pipeline.render(book.write(files).root)
    assert (b"6 * 7" in edition(book, "workspace"), b"6 * 7" in edition(book, "solutions")) == (False, True)
    if files in HIDDEN_AND_RUN:
        names = {}
        for each in book.notebook("lab1/a.ipynb", "solutions")["cells"]:
            if each["cell_type"] == "code" and each["id"] != "bootcamp-setup":
                exec("".join(each["source"]), names)
        assert names["rate"] == 42


@pytest.mark.parametrize(
    ("solved", "starter"),
    [
        ("nine = square(3) # SOLUTION", "nine = ...  # YOUR CODE HERE"),
        ("def f(x):\n  y = x # SOLUTION NO PROMPT\n  return y # SOLUTION", "def f(x):\n  return ...  # YOUR CODE HERE"),
        ("def f(x):\n  return x # SOLUTION NO PROMPT", "def f(x):\n  ..."),
        ("f(\n  a=1,\n  b=2, # SOLUTION\n)", "f(\n  a=1,\n  b=...,  # YOUR CODE HERE\n)"),
        ("if a > 1: # SOLUTION\n  f()", "if ...:  # YOUR CODE HERE\n  f()"),
        (
            'def f():\n  # BEGIN SOLUTION NO PROMPT\n  return 1\n  # END SOLUTION\n  """ # BEGIN PROMPT\n  pass\n'
            '  """; # END PROMPT',
            "def f():\n  pass",
        ),
        ("assert f(1)\n### BEGIN HIDDEN TESTS\nassert f(2)\n### END HIDDEN TESTS", "assert f(1)"),
    ],
)
def test_the_stubs_of_otter_and_nbgrader(book, solved, starter):
    pipeline.render(book.write(code(solved)).root)
    assert "".join(book.notebook("lab1/a.ipynb")["cells"][-2]["source"]) == starter


def test_a_graded_cell_keeps_its_magic_and_what_its_markers_leave(book):
    cells = (with_metadata(GRADED, "%%writefile k.cu\nint x;"), with_metadata(GRADED, f"given = 1\n{REGION}"))
    pipeline.render(book.write(notebook(*cells)).root)
    assert "%%writefile k.cu\n// YOUR CODE HERE\ngiven = 1\n# YOUR CODE HERE" in book.text_of("lab1/a.ipynb")


def at(files, text):
    """Return the case with the place of `text` in its last file."""
    file, content = list(files.items())[-1]
    return files, (file, 1 if isinstance(content, bytes) else content[: content.index(text)].count("\n") + 1)


REFUSED = [
    *(at(code(between(pair)), pair.partition("|")[0]) for pair in [
        "# BEGIN SOLUTON|# END SOLUTON", "# BEIGN SOLUTION|# EDN SOLUTION", "# Solution starts here|# Solution ends",
        "# start of answer|# end of answer", "# BeginSolution|# EndSolution", "# BEGINSOLUTION|# ENDSOLUTION",
        "# --- solution ---|# --- end ---", "# solution: begin|# solution: end", "#region Solution|#endregion",
        "# START SOLUTION|", "# SOLUTION|", "# ANSWER: a product|", "# @solution|", "# answer below|",
        "BEGIN SOLUTION|END SOLUTION", '""" BEGIN SOLUTION """|""" END SOLUTION """', "<solution>|</solution>",
        "# BEGIN YOUR SOLUTION|# END YOUR SOLUTION", "# BEGIN HIDDEN TESTS|", "# INSTRUCTOR ONLY|", "if SOLUTION:|",
        "# DÉBUT SOLUTION|# FIN SOLUTION", "# Anfang der Lösung|# Ende", "# 答案开始|# 答案结束", "#@title SOLUTION|",
        "# BEGIN REMOVE|# END REMOVE", "# BEGIN SAXPY SOLUTION|# END SAXPY SOLUTION", "# Solution to exercise 2|",
        "# START SOLUTION for saxpy|# STOP SOLUTION for saxpy", "@{# BEGIN SOLUTION #}|@{# END SOLUTION #}",
    ]),
    *(at(code(f"x = 1\n{line}"), line) for line in [
        f"{ANSWER}  # ANSWER", f"{ANSWER}  # SOLUTION: multiply", f"{ANSWER}  # noqa # SOLN", "def f(x):  # SOLUTION",
        f"# BEGIN SOLUTION {ANSWER} # END SOLUTION", f'write("// BEGIN SOLUTION\\n{ANSWER}\\n// END SOLUTION")',
        ":tags: [solution]", "tags: [solution]", f"{ANSWER}  # SOLUTION (2 points)",
    ]),
    *(at(prose("Why?\n\n" + between(pair)), pair.partition("|")[0].split("\n")[0]) for pair in [
        "**Begin solution**|**End solution**", "Begin solution|End solution", "## Start of answer|## End of answer",
        "% Solution starts|% Solution ends", "=== solution ===|", "## SOLUTION|", "SOLUTION: this|", "[[answer]]|",
        "<!-- BEGIN SOLUTION --> this|<!-- END SOLUTION -->", "::: solution|:::", "::: {.answer}|:::",
        '<div class="solution">|</div>', "\\begin{solution}|\\end{solution}", "{% solution %}|{% endsolution %}",
        "**SOLUTION:**|## Next", "```{solution-start}\n```|", "`BEGIN SOLUTION`|`END SOLUTION`",
        "So: <!-- BEGIN SOLUTION -->|<!-- STOP SOLUTION -->", "It is BEGIN SOLUTION 42 END SOLUTION.|",
        "- [x] BEGIN SOLUTION|- [x] END SOLUTION", "The solution starts here.|The solution ends here.", "% solution|",
        "It is <solution>42</solution>.|", "```{code-cell} python tags=[solution]|```",
        '+++ {"tags": ["solution"]}\n```{code-cell}|```',
    ]),
    at(prose("## Exercise\n" + cell(f"# Solution\n{ANSWER}")), "# Solution"),
    *(at(code(ANSWER, tag), ANSWER) for tag in ["answer", "sol", "soluton", "sol-1", "instructor-only", "private"]),
    *(at(notebook(with_metadata(metadata)), ANSWER) for metadata in [
        {"nbgrader": {"instructor_only": True}}, {"is_solution": True},
        {"course": {"role": "answer"}}, {"tags": ["Model Answer"]},
    ]),
    at(notebook("1", raw("# BEGIN SOLUTION"), ANSWER), "# BEGIN"),
    at(notebook("1", raw("# END SOLUTION")), "# END"),
    at(shipped("more/b.md", "# B\n" + cell(ANSWER, "solution")), ":tags:"),
    at(shipped("more/b.md", between("```{code-cell}\n---\ntags:\n  - solution\n---|```")), "tags:"),
    at(shipped("more/b.md", between("```{code-cell}\n---\nnbgrader:\n  solution: true\n---|```")), "nbgrader:"),
    at(shipped("more/b.md", between("# B\n```{solution}|```")), "{solution}"),
    at(shipped("more/b.ipynb", notebook_json(with_metadata({"tags": ["answer"]}))), ANSWER),
    at({"labs/lab1/lab.yml": "verbatim: [more/b.md]"} | shipped("more/b.md", cell(ANSWER, "solution")), ":tags:"),
    at({"labs/lab1/lab.yml": "verbatim: [a.ipynb]"} | notebook(f"# BEGIN SOLUTION\n{ANSWER}"), "# BEGIN"),
    at(shipped("b.py", between('x = 1\n# %% tags=["solution"]|')), "# %%"),
    at(shipped("b.rst", between("B\n\n.. solution::|")), ".. solution"),
    at(shipped("b.txt", between("B\nBEGIN SOLUTION|END SOLUTION")), "BEGIN"),
    at(shipped("b.json", notebook_json(REGION)), "BEGIN"),
    at(shipped("k.cu", between("int a;\n#ifdef SOLUTION|#endif")), "#ifdef"),
    at(shipped("k.cu", "int a;\nint b = /* BEGIN SOLUTION */ 42 /* END SOLUTION */;"), "int b"),
    at(shipped("k.py", b"\x01" + REGION.encode()), ""),
    at(shipped("k.zip", zipped({"k.py": REGION})), ""),
    at({LESSON: "# A\n", "templates/start_here.md": "# Start\n" + cell(REGION)}, "BEGIN"),
    at(prose("# A\n```{code-cell}\n:load: gone.py\n```"), "```{code"),
    at({"labs/lab1/s.py": "1"} | prose("```{code-cell}\n:load: s.py\nx = 1\n```"), "x = 1"),
]  # fmt: skip


@pytest.mark.parametrize(("files", "place"), REFUSED)
@pytest.mark.slow
def test_a_doubtful_marker_stops_the_build_at_its_line(book, files, place):
    with pytest.raises(BootcampError) as raised:
        pipeline.render(book.write(files).root)
    assert place in [
        (each.file, each.line) for each in raised.value.diagnostics if each.severity == "error" and each.fix
    ]
    assert not (book.build / "workspace").exists()


SOLVER = """\
# solution vector
solution = solve(A, b)  # solution
solution_start = time.time()
# Solution: x = inv(A) b
# begin solution of the system
start_solution()
shown = [
    solution_start,
    solution_end,
    [solution],
]
tags = ["solution"]
if solution:
    print("Solution:", solution)  # the answer
PROMPT = '''
<answer>
...
</answer>
Answer:
'''
FORMAT = "<solution>{}</solution>"
# It has one
# solution.
solution
"""
SOUND = [
    code(SOLVER),
    code("# TEACHER\nt = 1\n# Answer the question below\ns = 2", "teacher-model"),
    prose("An answer lies between BEGIN SOLUTION\nand END SOLUTION."),
    prose("Why?\n" + cell("# Answer here") + cell("# Solution\nx = ...")),
    code("### START CODE HERE ###\nx = None\n### END CODE HERE ###"),
    code("# BEGIN YOUR SOLUTION\nraise NotImplementedError()\n# END YOUR SOLUTION"),
    code("x = 1", "plot-solution", "resolution", "hide-input", "student-answer"),
    prose("## Solution\nWe reach the\nend of the solution.\n\n## End solution\nThe answer is below.\n"),
    prose("Put it between `BEGIN SOLUTION` and `END SOLUTION`, or BEGIN SOLUTION and END SOLUTION.\n"),
    prose("- `BEGIN SOLUTION`\n- `END SOLUTION`\n\n[Solution](#solution)\n\n## Solution\n% Solution: say more\n"),
    notebook(with_metadata({"nbgrader": {"solution": False, "grade_id": "solution"}})),
    notebook(with_metadata(GRADED, "def f():\n    # YOUR CODE HERE\n    raise NotImplementedError()")),
    shipped("s.py", SOLVER),
    shipped("t.py", "# No solution\nx = 1\n# sol = a + b\ny = 2\n'''\n:class:`Set` of the solutions\n'''\n"),
    shipped("solution_vector.py", "x = 1\n"),
    shipped("exact_solution.csv", "1,2\n"),
    prose("Why?\n\n| Problem | Solution |\n|---|---|\n| a | b |\n\n**Answer:**\n\n*Your answer here.*\n"),
    shipped("s.f90", "subroutine solution(x)\n  ! SOLUTION VECTOR\n  x = 1 ! solution\nend subroutine solution\n"),
    shipped("s.h", "#ifndef SOLUTION_H\n#define SOLUTION_START 0\nenum {\n  SOLUTION_BEGIN,\n  SOLUTION_END\n};\n"),
    shipped("s.toml", "[[solution]]\nx = 1\n"),
    shipped("s.xml", "<solution>\n1\n</solution>\n"),
    shipped("s.jsonl", '{"answer": "<solution>1</solution>"}\n'),
    shipped("more/broken.ipynb", "{"),
]  # fmt: skip


@pytest.mark.parametrize("files", SOUND)
@pytest.mark.slow
def test_ordinary_talk_of_solutions_is_left_alone(book, files):
    findings = pipeline.check(book.write(files).root, levels={"undefined-name": "off", "unused-name": "off"})
    assert [each for each in findings if "solution" in each.rule and "plot-solution" not in each.problem] == []
    pipeline.render(book.root)
    assert book.notebook("lab1/a.ipynb")["cells"][1:] == book.notebook("lab1/a.ipynb", "solutions")["cells"][1:]
    assert all(book.tree("workspace")[path[5:]] == text.encode() for path, text in list(files.items())[1:])


IGNORE = "bootcamp: ignore doubtful-solution"


@pytest.mark.parametrize(
    ("files", "remedy"),
    [
        *(
            (prose(f"Why?\n\n{text}"), prose(f"Why?\n\n<!-- {IGNORE} -->\n{text}"))
            for text in ("**Solution:** pin the memory.", "<!-- answer: it -->", "Answer: 42", "## Solution\nSo.")
        ),
        *(
            (prose(text), prose(f"% {IGNORE}\n{text}"))
            for text in ("```{dropdown} Answer\n42\n```", "```{admonition} The solution\nPin it.\n```")
        ),
        *(
            (code(text), code(f"# {IGNORE}\n{text}"))
            for text in ("# Solution\nx = 1", "### START CODE HERE ###\nx = 1\n### END CODE HERE ###")
        ),
        *(
            (shipped(name, text), {"labs/lab1/lab.yml": f"include: [{name}]"})
            for name, text in {
                "solutions/k.cu": "int x;", "k_solution.cu": "int x;", "answers.txt": "42", "instructor/a.png": b"\0",
                "quiz.txt": "Why?\nAnswer: so.",
            }.items()
        ),
        (prose("# A") | {"labs/lab1/a_solved.md": "# B"}, {"labs/lab1/a_solved.md": f"<!-- {IGNORE} -->\n# B"}),
    ],
)  # fmt: skip
def test_what_may_be_an_answer_stops_the_build_until_one_line_says_that_it_is_none(book, files, remedy):
    with pytest.raises(BootcampError) as raised:
        pipeline.render(book.write(files).root)
    assert [(each.rule, each.severity) for each in raised.value.diagnostics] == [("doubtful-solution", "error")]
    assert not (book.build / "workspace").exists()
    assert pipeline.check(book.write(remedy).root) == []


@pytest.mark.parametrize(
    "below", [cell(ANSWER, "solution"), cell(REGION), between("<!-- BEGIN SOLUTION -->|<!-- END SOLUTION -->")]
)
def test_a_label_above_a_marked_answer_is_fine(book, below):
    assert pipeline.check(book.write(prose(f"# A\nWhy?\n\n## Solution\n\n{below}")).root) == []


def test_a_message_quotes_the_mark_and_not_the_answer_beside_it(book):
    (finding,) = pipeline.check(book.write(code(f"{ANSWER}  # ANSWER: {ANSWER}")).root)
    assert finding.problem.startswith("'# ANSWER' looks like")


def test_a_cell_option_that_does_nothing_is_a_warning(book):
    found = pipeline.check(book.write(prose("```{code-cell}\n:eval: false\nx = 1\n```")).root)
    assert [(each.rule, each.severity) for each in found] == [("stray-tag", "warning")]


def test_a_file_named_like_a_solution_is_fine_once_it_is_marked(book):
    files = shipped("answer/k.py", f"### BEGIN SOLUTION NO PROMPT\n{ANSWER}\n### END SOLUTION\n")
    assert pipeline.check(book.write(files).root) == []


@pytest.mark.parametrize(
    "files",
    [
        code(f"# bootcamp: ignore solution-leak\n{ANSWER}  # SOLUTION"),
        code(f"# bootcamp: ignore solution-leak\n{ANSWER}", "answer"),
        code("# bootcamp: ignore-file solution-leak\n" + between("# Solution starts|# Solution ends")),
    ],
)
def test_the_author_can_say_that_it_is_no_marker(book, files):
    pipeline.render(book.write(files).root)
    assert b"6 * 7" in edition(book, "workspace")


def imported(tmp_path, files):
    review = authoring.import_notebooks(plain_folder(tmp_path / "src", files).root, tmp_path / "book")
    return BookFolder(tmp_path / "book", {"book.yml": (tmp_path / "book/book.yml").read_text()}), "\n".join(review)


def test_an_imported_course_loses_its_marked_answers(tmp_path):
    cells = [f"{ANSWER} # SOLUTION", f"# ANSWER\n{ANSWER}", with_metadata(GRADED), with_metadata({"tags": ["sol"]})]
    files = {f"{number}.ipynb": notebook_json(each) for number, each in enumerate(cells)}
    files |= {"odd.ipynb": notebook_json("'@{{'", REGION), "k.py": REGION, "t.j2": REGION, "k_answer.txt": ANSWER}
    book, _ = imported(tmp_path, files)
    pipeline.render(book.root)
    assert b"6 * 7" not in edition(book, "workspace")
    assert all(b"6 * 7" in book.tree("solutions")[f"course/src/{name}"] for name in files)


def test_what_import_cannot_decide_stops_the_build_and_is_in_no_baseline(tmp_path):
    files = {"a.ipynb": notebook_json("md:**Answer:** 42"), "k.cu": between("#ifdef SOLUTION|#endif")}
    book, review = imported(tmp_path, files)
    assert review.count("The build stops until you decide") == 2
    assert "solution" not in (book.root / "baseline.json").read_text()
    with pytest.raises(BootcampError):
        pipeline.render(book.root)


def test_an_earlier_baseline_excuses_no_leak(book):
    book.write(code(f"# BEGIN SOLUTON\n{ANSWER}") | {"book.yml": "title: T\nbaseline: known.json"})
    assert "[solution-leak]" in book("check", "--write-baseline", status=1).text
    assert json.loads((book.root / "known.json").read_text())["findings"] == []
    (finding,) = pipeline.check(book.root)
    known = {"file": finding.file, "rule": finding.rule, "problem": finding.problem}
    assert pipeline.check(book.write({"known.json": json.dumps({"findings": [known]})}).root) == [finding]


@pytest.mark.parametrize("language", ["python", "bash"])
@pytest.mark.parametrize(
    ("starter", "solved"),
    [
        ("student/a.ipynb", ["instructor/a.ipynb", "a.ipynb"]),
        ("a_student.ipynb", ["a_master.ipynb"]),
        ("release/a.ipynb", ["source/a.ipynb"]),
        ("a.ipynb", ["a_solution.ipynb", "master/a.ipynb"]),
    ],
)
def test_master_instructor_and_student_copies_are_paired(tmp_path, starter, solved, language):
    kernel = {"kernelspec": {"language": language}}
    files = {name: notebook_json("md:# A", ANSWER, metadata=kernel) for name in solved}
    files |= {starter: notebook_json("md:# A", "# to do", metadata=kernel), "start.ipynb": notebook_json("1")}
    book, _ = imported(tmp_path, files)
    pipeline.render(book.root)
    assert (b"# to do" in edition(book, "workspace"), b"6 * 7" in edition(book, "workspace")) == (True, False)
    assert b"6 * 7" in edition(book, "solutions")


@pytest.mark.parametrize(
    "files",
    [
        prose("---\nkernelspec: {name: bash, language: bash}\n---\n# A"),
        {NOTEBOOK: notebook_json("echo", metadata={"kernelspec": {"name": "bash"}})},
    ],
)
def test_a_lesson_for_another_kernel_is_refused_by_name(book, files):
    with pytest.raises(BootcampError, match=r"labs/lab1/a\.\w+:1: this lesson's kernel is bash"):
        pipeline.render(book.write(files).root)
