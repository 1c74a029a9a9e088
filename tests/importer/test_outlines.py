"""A course's labs and order come from whatever it has: a table of contents, a start page, or its folders' names."""

import pytest
from support import notebook_json, plain_folder

from bootcamp_build import authoring, pipeline
from bootcamp_build.book.load import load


def notebooks(*paths):
    return {f"{path}.ipynb": notebook_json(f"md:# {path.rpartition('/')[2]}", "1") for path in paths}


def imported(tmp_path, files):
    authoring.import_notebooks(plain_folder(tmp_path / "theirs", files).root, tmp_path / "book")
    pipeline.render(tmp_path / "book")
    return load(tmp_path / "book")


MYST = """\
project:
  title: Streams in a day
  toc:
  - file: intro.md
  - {title: Basics, children: [{file: z.ipynb}, {file: theory.md}]}
  - {title: Further, children: [{pattern: "a*.ipynb"}]}
"""
PROSE = {"intro.md": "# intro", "theory.md": "# theory"}
SHARED = notebooks("nb/a", "nb/b", "nb/c", "nb/d")
LAYOUTS = {
    "myst": (
        notebooks("z", "a1", "a2") | PROSE | {"myst.yml": MYST},
        {"basics": ["intro", "z", "theory"], "further": ["a1", "a2"]},
    ),
    "links to folders": (
        notebooks("t1/a", "t2/b", "t3/c") | {"README.md": "[2](t2/) [1](./t1) [3](t3/c.ipynb)"},
        {"t2": ["b"], "t1": ["a"], "t3": ["c"]},
    ),
    "Chinese": (
        notebooks("第一章 入门/a", "第三章 流/c", "第十章 总结/d", "第二章 内存/b", "第二十一章/e"),
        {"第一章-入门": ["a"], "第二章-内存": ["b"], "第三章-流": ["c"], "第十章-总结": ["d"], "第二十一章": ["e"]},
    ),
    "headings": (
        SHARED | {"README.md": "# T\n## One\n[d](nb/d.ipynb) [c](nb/c.ipynb)\n## Two\n[a](nb/a.ipynb) [b](nb/b.ipynb)"},
        {"one": ["d", "c"], "two": ["a", "b"]},
    ),
    "a nested list": (
        SHARED
        | {"README.md": "- One [x]\n  - [a](nb/a.ipynb) [b](nb/b.ipynb)\n- Two\n  - [c](nb/c.ipynb) [d](nb/d.ipynb)"},
        {"one": ["a", "b"], "two": ["c", "d"]},
    ),
    "a larger course in an archive": (
        notebooks("nb/a", "nb/b", "archived/x", "archived/y", "archived/z")
        | {"README.md": "[b](nb/b.ipynb) [a](nb/a.ipynb)", "archived/README.md": "[](x.ipynb) [](y.ipynb) [](z.ipynb)"},
        {"course": ["b", "a"]},
    ),
    "a heading for each notebook": (
        SHARED | {"README.md": "".join(f"## {name}\n[open](nb/{name}.ipynb)\n" for name in "dcba")},
        {"course": ["d", "c", "b", "a"]},
    ),
}


@pytest.mark.parametrize(("files", "labs"), LAYOUTS.values(), ids=LAYOUTS)
def test_labs_and_their_order(tmp_path, files, labs):
    book = imported(tmp_path, files)
    assert [(lab.id, [lesson.title for lesson in lab.lessons]) for lab in book.labs] == list(labs.items())
    assert (book.title == "Streams in a day") == ("myst.yml" in files)


def test_binders_files_are_carried_over_and_the_report_is_whole(tmp_path):
    binder = {"apt.txt": "# drawing\ngraphviz\n", "runtime.txt": "python-3.11\n", "postBuild": "#!/bin/sh\nmake\n"}
    files = {f"binder/{name}": text for name, text in binder.items()}
    files |= {f"n{number}.ipynb": notebook_json("!wget https://example.org/set.zip") for number in range(9)}
    (environment,) = imported(tmp_path, files).config.environments.values()
    assert (list(environment.apt), environment.python) == (["graphviz"], "3.11")
    report = (tmp_path / "book/import-report.txt").read_text()
    assert "Not carried over to the environment:\n  binder/postBuild" in report
    assert report.count("(wget)") == 9
