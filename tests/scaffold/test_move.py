"""`bootcamp move`."""

import difflib
import json
import re

import pytest
from support import cell, copy_of_course, front, git, notebook_json

from bootcamp_build import authoring, pipeline
from bootcamp_build.book.load import load
from bootcamp_build.diagnostics import BootcampError
from bootcamp_build.labkit._system.files import read_tree

SETTINGS = """\
title: Moves
labs: [lab1, lab2]  # in this order
events:
  day:
    agenda:
      - lab1/a
      - {lesson: lab1/b, duration: 5m}
      - lab2
"""
FILES = {
    "book.yml": SETTINGS,
    "labs/lab1/lab.yml": "lessons: [a, b]\n",
    "labs/lab1/README.md": "Start with [this](a.md).",
    "labs/lab1/src/tool.py": "from src import other",
    "labs/lab1/src/other.py": "",
    "labs/lab1/src/unused.py": "",
    "labs/lab1/p.svg": "<svg/>",
    "labs/lab1/a.md": front("duration: 5m")
    + "# A\n![p](p.svg) [b](b.md#b) @{{ lesson('b') }}\n"
    + cell("import src.tool; src.tool"),
    "labs/lab1/b.md": front("requires: [a]") + '# B\n@{{ lesson("a") }}\n```{note}\n[a](./a.ipynb) {doc}`a`\n```\n',
    "labs/lab2/c.ipynb": notebook_json(
        'md:# C\n<a href="../lab1/a.ipynb#a">a</a> @{{ lesson("lab1/a") }} [tool](../lab1/src/tool.py)',
        metadata={"bootcamp": {"duration": "5m", "requires": ["lab1/a"]}},
    ),
}


def sources(book):
    return {name: data for name, data in read_tree(book.root).items() if not name.startswith(("_build", ".git/"))}


@pytest.mark.parametrize(
    ("old", "new", "lessons"),
    [
        ("lab1/a", "first", ["lab1/first", "lab1/b", "lab2/c"]),
        ("labs/lab1/a.md", "lab2", ["lab1/b", "lab2/a", "lab2/c"]),
        ("lab1/a", "lab3/z", ["lab1/b", "lab2/c", "lab3/z"]),
        ("lab1", "basics", ["basics/a", "basics/b", "lab2/c"]),
    ],
)
def test_all_that_names_it_follows(book, old, new, lessons):
    book.write(FILES | {"book.yml": SETTINGS.replace("- lab2\n", "- lab2/c\n")})
    assert pipeline.check(book.root) == []
    authoring.move(book.root, old, new)
    moved = load(book.root)
    assert ([each.id for each in moved.lessons], pipeline.check(book.root)) == (lessons, [])
    assert sorted(moved.agendas["day"].lesson_ids) == sorted(lessons)
    assert "# in this order" in (book.root / "book.yml").read_text()
    first = next(each for each in moved.lessons if each.title == "A")
    shipped = moved.lab_of(first).files["attendee"]
    assert {"p.svg", "src/tool.py", "src/other.py"} <= shipped.keys()
    assert ("src/unused.py" in shipped) == (first.lab_id in ("lab1", "basics"))


@pytest.mark.parametrize(
    ("files", "old", "new", "says"),
    [
        ({}, "lab1/x", "y", "no lab or lesson 'lab1/x'"),
        ({}, "lab1/a", "b", "exists already"),
        ({}, "lab1", "../out", "cannot be the name"),
        ({}, "lab1/a", "lab2", "has lab2/a twice"),
        ({"labs/lab2/p.svg": "<svg></svg>"}, "lab1/a", "lab2", "another file of that name"),
        ({"labs/lab1/lab.yml": "withheld: [src/other.py]"}, "lab1/a", "lab3/a", "only lab1 withholds"),
        ({"labs/lab2/d.md": "[a](../lab1/@{{ 'a' }}.md)"}, "lab1/a", "lab3/a", "dead link"),
        (
            {".gitignore": "/labs/lab1/own.txt", "labs/lab1/own.txt": ""},
            "lab1",
            "new",
            "would now get labs/new/own.txt",
        ),
    ],
)
def test_a_move_that_would_do_harm_changes_nothing(book, files, old, new, says):
    git(book.write(FILES | files).root, "init")
    before = sources(book)
    with pytest.raises(BootcampError, match=says):
        authoring.move(book.root, old, new)
    assert sources(book) == before
    assert sorted(path.name for path in (book.root / "labs").iterdir()) == ["lab1", "lab2"]


@pytest.mark.slow
@pytest.mark.thorough
def test_this_course_keeps_its_recordings_and_figures(tmp_path):
    book = copy_of_course(tmp_path)
    before = [(each.rule, each.file) for each in pipeline.check(book.root) if each.rule != "untested-version"]
    settings = (book.root / "book.yml").read_text()
    assert "Moved labs/lab5 to labs/kernels" in book("move", "lab5", "kernels").text
    book("move", "lab7/02_openacc", "02_acc")
    book("move", "lab1/04_diagnosis", "extra/diagnosis")
    assert [(each.rule, each.file) for each in pipeline.check(book.root) if each.rule != "untested-version"] == before
    assert "mended_speedup" in json.loads((book.root / "labs/extra/reference.json").read_text())["lessons"]["diagnosis"]
    changes = difflib.ndiff(settings.splitlines(), (book.root / "book.yml").read_text().splitlines())
    assert all(re.search("lab5/|lab7/02|lab1/04|agenda: ", line) for line in changes if line[0] == "-")
