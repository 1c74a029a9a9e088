import json

import pytest
from support import cell

from bootcamp_build import pipeline
from bootcamp_build.answers import solutions
from bootcamp_build.book import snippets
from bootcamp_build.labkit._system.words import Words


def stripped(text, language):
    return "\n".join(
        line for _, line in solutions.strip(list(enumerate(text.split("\n"), 1)), "f", language, Words())[0]
    )


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("c", "a;\n  // BEGIN SOLUTION\n  b;\n  // END SOLUTION", "a;\n  // YOUR CODE HERE"),
        ("c", "/* BEGIN SOLUTION */\nb;\n/* END SOLUTION */", "/* YOUR CODE HERE */"),
        ("c", "//// BEGIN SOLUTION: add b\nb;\n// ### END SOLUTION", "// YOUR CODE HERE: add b"),
        ("fortran", "! BEGIN SOLUTION\n!$acc parallel\n! END SOLUTION", "! YOUR CODE HERE"),
        ("python", "f(\n    ### begin solution\n    1,\n    ### end solution\n)", "f(\n    # YOUR CODE HERE\n)"),
        ("bash", "# BEGIN SOLUTION\n#SBATCH -N2\n# END SOLUTION", "# YOUR CODE HERE"),
        ("markdown", "Why?\n<!-- BEGIN SOLUTION -->\nSo.\n<!-- END SOLUTION -->", "Why?\n*Your answer here.*"),
        (
            "python",
            "# begin solution of the system\nx = 'BEGIN SOLUTION'",
            "# begin solution of the system\nx = 'BEGIN SOLUTION'",
        ),
    ],
)
def test_markers_in_each_comment_syntax(language, text, expected):
    assert stripped(text, language) == expected


@pytest.mark.parametrize(("task", "says"), [("", r"complete rate\(\)"), (': say "how fast"', 'say "how fast"')])
def test_an_unsolved_exercise_says_what_is_left(task, says):
    names = {}
    exec(stripped(f"def rate():\n    ### BEGIN SOLUTION{task}\n    return 1\n    ### END SOLUTION", "python"), names)
    with pytest.raises(NotImplementedError, match=f"Exercise: {says}"):
        names["rate"]()


def test_solutions_leave_cells_files_and_snippets(book):
    def region(number, comment="###"):
        return f"{comment} BEGIN SOLUTION\nsecret_{number} = 1\n{comment} END SOLUTION\n"

    inner = {"cell_type": "code", "metadata": {}, "source": region(7), "outputs": [{"text": "secret_7"}]}
    text = "@{{ snippet('s.py', 'whole') }}\n" + cell(region(1)) + cell("secret_2", "solution")
    text += cell("%%writefile k.cu\n" + region(3, "//")) + '+++ {"tags": ["solution"]}\nsecret_4\n'
    book.lessons(a=text).write(
        {
            "labs/lab1/s.py": "### BEGIN SOLUTION\ndef whole():\n    secret_5\n### END SOLUTION\n",
            "labs/lab1/notes.txt": region(6).encode("utf-16"),
            "labs/lab1/more/n.ipynb": json.dumps({"cells": [inner]}),
            "labs/lab1/Makefile.j2": region(8, "#"),
            "labs/lab1/README.md": region(9),
        }
    )
    pipeline.build(book.root, with_run=False, with_site=False)
    for folder in ("workspace", "containers"):
        assert b"secret_" not in b"".join(book.tree(folder).values()).replace(b"\0", b"")
    solved = b"".join(book.tree("solutions").values()).replace(b"\0", b"").decode(errors="replace")
    assert all(f"secret_{number}" in solved for number in range(1, 10))
    assert "%%writefile k.cu\n// YOUR CODE HERE" in book.text_of("lab1/a.ipynb")


@pytest.mark.parametrize(
    ("language", "text", "name", "expected"),
    [
        (
            "python",
            "x = 1\nclass A:\n    @cache\n    def f(self):\n        pass\ny = 2",
            "A.f",
            "@cache\ndef f(self):\n    pass",
        ),
        (
            "cuda",
            'int a;\n__global__ void k(int *p) {\n  if (p) { puts("}"); }\n}\nint b;',
            "k",
            '__global__ void k(int *p) {\n  if (p) { puts("}"); }\n}',
        ),
        (
            "fortran",
            "subroutine a()\nend subroutine\nsubroutine b()\nend subroutine b",
            "b",
            "subroutine b()\nend subroutine b",
        ),
        ("bash", "a\n  # BEGIN SNIPPET go\n  b\n  # END SNIPPET\nc", "go", "b"),
    ],
)
def test_snippets(language, text, name, expected):
    assert snippets.quote(text, snippets.find(text, language)[name], "f", language) == expected


def test_markers_pasted_with_no_break_spaces_still_hide_the_solution(book):
    book.lessons(a=cell("###\xa0BEGIN\xa0SOLUTION\nanswer = 6 * 7\n###\xa0END\xa0SOLUTION\xa0"))("render")
    assert ("6 * 7" in book.text_of("lab1/a.ipynb"), "YOUR CODE HERE" in book.text_of("lab1/a.ipynb")) == (False, True)
