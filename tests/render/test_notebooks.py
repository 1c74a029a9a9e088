import json
import re

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import BookFolder, cell, front

from bootcamp_build import pipeline
from bootcamp_build.formats import markdown, quoting

CONFIG = """\
title: Course
copyright: 2026 Example Org
license: CC-BY-4.0
links: {Slides: "https://example.org/slides"}
vars: {event: Spring school}
"""


@pytest.fixture
def course(book):
    book.write({"book.yml": CONFIG, "labs/lab2/c.md": "# Third", "labs/lab1/lab.yml": "title: Basics"})
    first = front("duration: 20m\nneeds: {gpus: 2}") + "# First\n\nAt @{{ vars.event }}.\n\n## Go\n" + cell("x = 1")
    return book.lessons(a=first, b="# Second")


@pytest.mark.slow
def test_every_notebook_is_valid_and_the_same_on_every_build(course, tmp_path):
    course("render")
    twin = BookFolder(tmp_path / "elsewhere", {k: v for k, v in course.tree("..").items() if "_build" not in k})
    twin("render")
    for folder in ("workspace", "solutions"):
        assert course.tree(folder) == twin.tree(folder)
        notebooks = [json.loads(data) for path, data in course.tree(folder).items() if path.endswith(".ipynb")]
        assert len(notebooks) == 4
        for notebook in notebooks:
            assert (notebook["nbformat"], notebook["nbformat_minor"]) == (4, 5)
            assert len({each["id"] for each in notebook["cells"]}) == len(notebook["cells"])
            nbformat.validate(notebook)


def test_header_navigation_and_footer(course):
    pipeline.render(course.root)
    header, *body, footer = ("".join(each["source"]) for each in course.notebook("lab1/a.ipynb")["cells"])
    assert "**[Basics](README.md)** · Lesson 1 of 2 · Time: 20 min · Hardware: 2 GPUs" in header
    assert [text.split("\n")[0][:10] for text in body] == ["# First", "# Run this", "## Go", "x = 1"]
    assert "At Spring school." in body[0]
    assert "© 2026 Example Org · Licence: CC-BY-4.0 · [Slides](https://example.org/slides)" in footer
    steps = "[← Previous: First](a.ipynb) · [Contents](../start_here.ipynb) · [Next: Third →](../lab2/c.ipynb)"
    assert course.text_of("lab1/b.ipynb").count(steps) == 2
    assert "| [First](a.ipynb) | 20 min | 2 GPUs |" in course.tree("workspace")["lab1/README.md"].decode()
    assert "| [First](lab1/a.ipynb) | 20 min | 2 GPUs |" in course.text_of("start_here.ipynb")


def test_templates_can_be_overridden(course):
    names = ("header.md.j2", "footer.md", "lab_readme.md.j2", "start_here.md.j2")
    pipeline.render(course.write({f"templates/{name}": f"own {name} @{{{{ book.title }}}}" for name in names}).root)
    built = b"".join(data for path, data in course.tree("workspace").items() if "labkit/" not in path).decode()
    assert all(f"own {name} Course" in built for name in names)
    assert "Licence" not in built


def test_other_languages_braces_pass_through(book):
    code = "print(f'{{1,2}}')\n!echo ${#a[@]} {% x %} {# y #} ${{ github.ref }}"
    pipeline.render(book.lessons(a="@{{ 1 + 1 }} $\\frac{{a}}{b}$\n" + cell(code)).root)
    assert "2 $\\frac{{a}}{b}$" in book.text_of("lab1/a.ipynb")
    assert code in book.text_of("lab1/a.ipynb")


def test_no_raw_myst_is_left(book):
    text = ":::{note}\n*Mind*\n```{hint}\nTry {math}`x`\n```\n:::\n"
    text += "% private\n(here)=\n[up](#here)\n\n````md\n```{note}\n```\n````"
    assert pipeline.check(book.lessons(a=text).root) == []
    pipeline.render(book.root)
    shown = MarkdownIt("commonmark").render(book.text_of("lab1/a.ipynb"))
    assert re.search('<div class="alert" [^>]+>\n<strong>Note</strong>\n<p><em>Mind</em></p>', shown)
    assert "<summary><strong>Hint</strong></summary>\n<p>Try $x$</p>\n</details>" in shown
    assert "private" not in shown
    assert shown.count("{note}") == 1


def test_a_notebook_lesson_keeps_tags_attachments_and_raw_cells(book):
    picture = {"p.png": {"image/png": "aGk="}}
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": "![p](attachment:p.png)", "attachments": picture},
        {"cell_type": "code", "id": "same", "metadata": {"tags": ["check"]}, "source": ["a\n", "b\n"], "outputs": [1]},
        {"cell_type": "raw", "id": "same", "metadata": {}, "source": "r"},
    ]
    book.write({"labs/lab1/n.ipynb": json.dumps({"cells": cells, "metadata": {"bootcamp": {"params": {"n": 2}}}})})
    pipeline.render(book.root)
    built = book.notebook("lab1/n.ipynb")
    nbformat.validate(built)
    _, _, prose, setup, code, raw, _ = built["cells"]
    assert (prose["attachments"], raw["source"]) == (picture, ["r"])
    assert (code["source"], code["metadata"], code["outputs"]) == (["a\n", "b\n"], {"tags": ["check"]}, [])
    assert "params={'n': 2}" in "".join(setup["source"])


def test_mentions_become_links_and_binaries_download(book):
    text = (
        front("outputs: [r.nsys-rep]")
        + "`t.py` `other.py` [`t.py`](t.py) @{{ output('r.nsys-rep') }} [x][k] [](b.md#my-part)\n"
    )
    book.lessons(a=text + cell("pass") + "[k]: t.py", b="# Two\n## My Part").write({"labs/lab1/t.py": ""})
    pipeline.render(book.root)
    prose = "".join(book.notebook("lab1/a.ipynb")["cells"][2]["source"])
    assert prose.startswith(
        '[t.py](t.py) `other.py` [`t.py`](t.py) <a href="r.nsys-rep" class="labkit-download" download'
    )
    assert prose.endswith("[x][k] [Two](b.ipynb#My-Part)\n\n[k]: t.py")


def test_rendering_one_lab_leaves_no_link_to_an_absent_one_and_drops_none(course):
    pipeline.render(course.root, ["lab2"])
    assert b"lab1" not in b"".join(course.tree("workspace").values())
    pipeline.render(course.root, ["lab1"])
    assert {"lab1/a.ipynb", "lab2/c.ipynb"} <= course.tree("workspace").keys()


@settings(derandomize=True, max_examples=300, database=None)
@given(st.text("ab1 *_`[]()<>&|#!\\~$-.+\n", min_size=1))
def test_users_text_stays_text(text):
    assert markdown.plain(quoting.escape(text)) == " ".join(text.split())
