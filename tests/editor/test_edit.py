"""`bootcamp edit`: saving changes only what was edited, and cells run as in the lesson."""

import base64
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from notebook_ui import run, write
from other_courses import PNG
from playwright.sync_api import expect
from support import REPOSITORY, cell, front, notebook_json, wait_for
from tornado.web import HTTPError

from bootcamp_build.book.load import load
from bootcamp_build.book.myst.cells import parse_cells
from bootcamp_build.editor import ipynb, metadata, text
from bootcamp_build.editor.contents import SourceContents

LINES = [
    *(
        "",
        "  ",
        "# Title",
        "words  ",
        "+++",
        '+++ {"tags": ["a"]}',
        "---",
        "title: x",
        "% comment",
        "@{{ x }}",
        "- item",
    ),
    *("```{code-cell}", "  ```{code-cell} python", "````{raw-cell}", "```", "  ```", "````", ":tags: [a]", "\tx = 1"),
]
LESSON = front("params: {n: 3}  # kept\nduration:   5m") + (
    "#   Title\n\n\n% a comment\n"
    + cell("print('seen', n, open('value.txt').read(), labkit.tier(), '@{{ lab.id }}', file=open('made', 'w'))")
    + cell("print(open('made').read())", "hide-input")
    + cell("old = 1", "check")
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from(LINES), max_size=14).map("\n".join).filter(str.strip))
def test_any_text_is_saved_as_it_was_opened(source):
    assert text.to_text(text.to_notebook(source)["cells"]) == source


def test_our_own_lessons_are_saved_as_they_were_opened():
    sources = [path.read_text() for path in REPOSITORY.glob("labs/*/*.md")]
    assert sources
    assert [text.to_text(text.to_notebook(each)["cells"]) for each in sources] == sources


def test_new_moved_and_retagged_cells_read_back():
    head, title, first, second, _ = text.to_notebook(LESSON)["cells"]
    second["metadata"]["tags"] = ["solution"]
    first["source"] = "s = '''\n```\n'''"
    new = [{"cell_type": kind, "source": "new", "metadata": {}} for kind in ("markdown", "code")]
    saved = text.to_text([head, title, *new, second, first])
    assert saved.startswith(LESSON[: LESSON.index("% a comment")])
    cells = parse_cells(list(enumerate(saved.split("\n")))[4:], "")
    assert [(each.kind, each.text, list(each.tags)) for each in cells[1:]] == [
        ("markdown", "new", []),
        ("code", "new", []),
        ("code", "print(open('made').read())", ["solution"]),
        ("code", first["source"], []),
    ]


def test_an_ipynb_keeps_its_layout_and_gains_no_outputs():
    opened = notebook_json("md:# é", "old", metadata={"mine": 1})
    notebook = ipynb.to_notebook(opened)
    cells = notebook["cells"]
    cells[1] |= {"execution_count": 1, "outputs": [{"output_type": "stream"}]}
    cells[1]["metadata"] |= {"trusted": True, "editable": True, "slideshow": {"slide_type": ""}, "tags": []}
    notebook["metadata"]["language_info"] = {"name": "python"}
    assert ipynb.to_text(notebook, opened) == opened
    cells[1]["source"] = "new"
    assert ipynb.to_text(notebook, opened) == opened.replace('"old"', '"new"')
    assert len(json.loads(ipynb.to_text(notebook | {"cells": cells * 2}, opened))["cells"]) == 4


@pytest.mark.parametrize("name", ["a.md.ipynb", "b.ipynb"])
def test_a_pasted_picture_and_metadata_are_saved(book, name):
    block = "```{code-cell}\n---\nmystnb:\n  a: 1\ntags:\n- one\n---\n1\n```\n"
    files = {"a.md": f"# A\n{block}", "b.ipynb": notebook_json("md:# B", "1")}
    book.write({f"labs/lab1/{each}": content for each, content in files.items()})
    contents = SourceContents(root_dir=str(book.root))
    model = contents.get(f"labs/lab1/{name}")
    prose, code = model["content"]["cells"]
    added = {"slideshow": {"slide_type": "slide"}, "jupyter": {"source_hidden": True}}
    prose["source"] += "\n\n![a dot](attachment:a%20dot.png)"
    prose["attachments"] = {"a dot.png": {"image/png": base64.b64encode(PNG).decode()}}
    prose["metadata"].update(added)
    code["metadata"].update(added, mystnb={"b": 2}, tags=["two"])
    for _ in range(2):
        contents.save(model, model["path"])
    lesson = next(each for each in load(book.root).lessons if each.name == name[0])
    prose, code = lesson.cells["solutions"]
    assert dict(prose.metadata) == added
    assert dict(code.metadata) == added | {"mystnb": {"b": 2}, "tags": ["two"]}
    pictures = {f"images/{path.name}": path.read_bytes() for path in book.root.glob("labs/lab1/images/*")}
    assert [data for path, data in pictures.items() if path in prose.text] == [PNG] * (name[0] == "a")
    assert bool(prose.attachments) == (name[0] == "b")


def test_a_renamed_or_copied_text_lesson_stays_text(book):
    contents = SourceContents(root_dir=str(book.lessons(a="# A\n").root))
    with pytest.raises(HTTPError, match=r"end the name in \.md\.ipynb"):
        contents.rename("labs/lab1/a.md.ipynb", "labs/lab1/b.ipynb")
    contents.rename("labs/lab1/a.md.ipynb", "labs/lab1/b.md.ipynb")
    contents.copy("labs/lab1/b.md.ipynb", "labs/lab1/c.md.ipynb")
    assert {path.name: path.read_text() for path in book.root.glob("labs/lab1/*.*") if path.is_file()} == {
        "b.md": "# A\n",
        "c.md": "# A\n",
    }


@pytest.mark.slow
def test_an_author_runs_cells_and_saves_one_change(book, browser, tmp_path):
    before = LESSON.replace("\n", "\r\n").encode()
    book.write({"labs/lab1/a.md": before, "labs/lab1/value.txt": "seven"})
    private = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    book.env |= {name: str(tmp_path / name) for name in private}
    process = book.start("edit", "lab1/a")
    try:
        url = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        (page := browser.new_page(viewport={"width": 1200, "height": 1200})).goto(url)
        notebook = page.locator(".jp-NotebookPanel")
        idle = notebook.locator(".jp-Notebook-ExecutionIndicator")
        expect(idle).to_have_attribute("data-status", "idle", timeout=90_000)
        run(notebook, "'seen'")
        expect(run(notebook, "open('made').read()")).to_contain_text("seen 3 seven full lab1")
        write(notebook, "old = 1", "new = 2")
        page.keyboard.press("Control+s")
        wait_for(lambda: (book.root / "labs/lab1/a.md").read_bytes() != before)
    finally:
        process.terminate()
        process.communicate()
    assert (book.root / "labs/lab1/a.md").read_bytes() == before.replace(b"old = 1", b"new = 2")
    assert sorted(path.name for path in (book.root / "labs/lab1").iterdir()) == ["a.md", "value.txt"]


def test_a_lab_is_no_lesson(book):
    assert "name one of its lessons: lab1/a, lab1/b" in book.lessons(a="", b="")("edit", "lab1", status=2).text


def test_folding_a_cells_code_keeps_its_output_folded():
    stored = {"jupyter": {"outputs_hidden": True}}
    folded = metadata.updated(stored, {"jupyter": {"outputs_hidden": True, "source_hidden": True}})
    assert folded == {"jupyter": {"outputs_hidden": True, "source_hidden": True}}
    assert metadata.updated(folded, stored) == stored
