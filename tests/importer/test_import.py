import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BookFolder, notebook_json, plain_folder

from bootcamp_build import authoring, pipeline
from bootcamp_build.book.load import load
from bootcamp_build.folder.tree import GENERATED_CELLS
from bootcamp_build.labkit._system.files import read_tree

FOOTER = "## Licensing\n\nCopyright © Example Org. See [the terms](https://example.org)."
REPOSITORY = {
    "README.md": "# Read me @{{ not_a_template }}\n[start](English/start_here.ipynb)",
    "Dockerfile": "FROM nvcr.io/nvidia/nvhpc:25.1\n",
    "English/start_here.ipynb": notebook_json(
        "md:# Profiling course\n1. [z](C/notebooks/z.ipynb)\n2. [a](C/notebooks/a%20b.ipynb)", f"md:{FOOTER}"
    ),
    "English/C/notebooks/z.ipynb": notebook_json(
        "md:# Zed\n[source](../source_code/x.py), [made](../source_code/out.txt), [gone](gone.png), [next](z2.ipynb)",
        "!cd ../source_code && python x.py > out.txt",
        f"md:Goodbye.\n\n{FOOTER}",
    ),
    "English/C/notebooks/z2.ipynb": notebook_json("md:# Zed two", "!nsys profile ls", f"md:{FOOTER}"),
    "English/C/notebooks/a b.ipynb": notebook_json(
        "md:# Ay", "print(open('../source_code/x.py').read())", f"md:{FOOTER}"
    ),
    "English/C/source_code/x.py": "print('from the script')\n",
    "English/C/source_code/t.j2": "@{{ theirs }}\n",
    "English/extra.ipynb": notebook_json("1"),
    "English/broken.ipynb": "{ solution",
    "English/julia.ipynb": notebook_json("1", metadata={"kernelspec": {"language": "julia"}}),
    "English/.ipynb_checkpoints/old.ipynb": notebook_json("1"),
}


@pytest.fixture
def imported(tmp_path):
    source = plain_folder(tmp_path / "Their Repo", REPOSITORY)
    (source.root / "elsewhere").symlink_to(tmp_path)
    said = source("import", source.root, tmp_path / "book").text
    (source.root / "elsewhere").unlink()
    assert read_tree(source.root) == {name: text.encode() for name, text in REPOSITORY.items()}
    book = BookFolder(tmp_path / "book", {"book.yml": (tmp_path / "book/book.yml").read_text()})
    book.said = said
    return book


@pytest.mark.slow
def test_order_footer_and_front_matter_come_from_the_source(imported):
    book = load(imported.root)
    lessons = {lesson.id.rpartition("/")[2]: lesson for lesson in book.lessons}
    assert list(lessons) == ["start_here", "z", "z2", "a b", "extra"]
    assert (book.config.title, book.environments["main"].base) == ("Profiling course", "nvcr.io/nvidia/nvhpc:25.1")
    assert lessons["z"].outputs == ("their-repo/English/C/source_code/out.txt",)
    assert lessons["z2"].tiers[0].needs.model_dump(exclude_defaults=True) == {"gpus": 1, "tools": ("nsys",)}
    assert lessons["z"].cells["solutions"][-1].text == "Goodbye."
    for words in (
        "stop nothing: 1 dead-link",
        "English/broken.ipynb:1",
        "come last: English/extra",
        "Python: English/julia",
        "elsewhere",
    ):
        assert words in imported.said

    imported("render")
    assert imported.text_of(lessons["z"].path).count("Copyright © Example Org") == 1
    assert imported.tree("workspace")["course/their-repo/English/C/source_code/t.j2"].startswith(b"@{{ theirs }}")


@pytest.mark.slow
def test_nested_lessons_run_in_their_own_folders_and_reach_the_site(imported):
    imported("build")
    assert [each["status"] for each in imported.report()["lessons"]] == ["passed"] * 2 + ["skipped"] + ["passed"] * 2
    site, folder = imported.tree("site"), "course/their-repo/English/C"
    assert site[f"{folder}/source_code/out.txt"] == b"from the script\n"
    assert b'href="../source_code/x.py.html"' in site[f"{folder}/notebooks/z.html"]
    assert b"from the script" in site[f"{folder}/notebooks/a b.html"]
    assert "Removed 0 " in imported("prune").text


def test_a_readme_orders_several_courses_and_an_exercise_is_no_footer(tmp_path):
    files = {"README.md": "# All\n[1](hpc/Start_Here.ipynb) [2](ai/Start_Here.ipynb)", "hpc/reports/.gitkeep": ""}
    for part in ("hpc", "ai"):
        files[f"{part}/Start_Here.ipynb"] = notebook_json(f"md:# {part}\n[z](z.ipynb)")
        files[f"{part}/z.ipynb"] = notebook_json("1", "md:## Exercise\nDo it.")
    authoring.import_notebooks(plain_folder(tmp_path / "src", files).root, tmp_path / "book")
    book = load(tmp_path / "book")
    assert [each.id for each in book.lessons] == ["hpc/Start_Here", "hpc/z", "ai/Start_Here", "ai/z"]
    assert (book.config.title, book.lessons[1].cells["attendee"][-1].text) == ("All", "## Exercise\nDo it.")
    assert "reports/.keep" in book.labs[0].files["attendee"]


@pytest.mark.slow
def test_nothing_is_overwritten(tmp_path):
    source = plain_folder(tmp_path / "source", {"a.ipynb": notebook_json("1"), "../taken/mine": "", "empty/x": ""})
    assert "is not empty" in source("import", source.root, tmp_path / "taken", status=2).text
    assert "is inside" in source("import", source.root, source.root / "book", status=2).text
    assert "no Python notebook" in source("import", source.root / "empty", tmp_path / "new", status=2).text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["source", "taken"]


AWKWARD = [
    "@{{ x }}",
    "@{% if",
    "${#a[@]}",
    "```{code-cell}",
    "```{odd}\n```",
    "\r\n",
    "\n",
    "\n\n",
    "  ",
    "!ls \\",
    "%%bash",
    "%cd",
    "{ref}`a`",
    "[a](b)",
    "## H",
    "+++",
    "---",
    "é",
    "\x0c",
    "\u2028",
    "\0",
]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=8), max_size=6).map("".join)
TAGS = st.lists(
    st.sampled_from(["attendee-only", "check", "tier-gpu", "parameters", "a b", "[x]"]), unique=True, max_size=2
)
PICTURE = {"a.png": {"image/png": "aGk="}}
CELLS = st.builds(
    lambda kind, text, tags, is_attached: (
        {"cell_type": kind, "source": text, "metadata": {"tags": tags} if tags else {}}
        | ({"attachments": PICTURE} if is_attached and kind != "code" else {})
    ),
    st.sampled_from(["code", "code", "markdown", "raw"]),
    TEXTS,
    TAGS,
    st.booleans(),
)


@pytest.mark.thorough
@pytest.mark.slow
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.lists(CELLS, max_size=5), min_size=1, max_size=2))
def test_import_then_render_keeps_any_notebooks_cells(tmp_path_factory, notebooks):
    def kept(cells):
        shown = ((each["cell_type"], "".join(each["source"]), each["metadata"].get("tags", [])) for each in cells)
        return [each for each in shown if each[0] != "markdown"], [each.get("attachments") for each in cells].count(
            PICTURE
        )

    home = tmp_path_factory.mktemp("import")
    source = plain_folder(home / "src", {f"d/{n}.ipynb": notebook_json(*cells) for n, cells in enumerate(notebooks)})
    pipeline.check(source.root, levels={"undefined-name": "off"})
    authoring.import_notebooks(source.root, home / "book")
    pipeline.render(home / "book")
    for number, cells in enumerate(notebooks):
        for edition in ("workspace", "solutions"):
            rendered = json.loads((home / f"book/_build/{edition}/course/src/d/{number}.ipynb").read_bytes())["cells"]
            assert kept([each for each in rendered if each["id"] not in GENERATED_CELLS]) == kept(cells)


def test_each_dockerfile_gives_an_environment_and_a_level_1_heading_the_title(tmp_path):
    files = {
        "Dockerfile": "FROM example.org/compilers:1\nRUN mkdir /opt/tools\nCOPY c /labs/c\n",
        "Dockerfile_python": "FROM example.org/cuda:1\nRUN pip3 install cupy-cuda12x\nCOPY py /labs/py\n",
        "c/a.ipynb": notebook_json("md:## Goals\n\n# Loops in C", "1"),
        "py/b.ipynb": notebook_json("md:## Goals\n\n# Arrays in CuPy", "import cupy"),
    }
    source = plain_folder(tmp_path / "theirs", files)
    source("import", source.root, tmp_path / "book")
    book = load(tmp_path / "book")
    found = {lesson.title: book.config.environments[book.lab_of(lesson).environment] for lesson in book.lessons}
    assert {title: each.base for title, each in found.items()} == {
        "Loops in C": "example.org/compilers:1",
        "Arrays in CuPy": "example.org/cuda:1",
    }
    assert list(found["Loops in C"].run) == ["mkdir /opt/tools"]
    assert "cupy-cuda12x" in found["Arrays in CuPy"].pip


ANSWER = "total = weights.multiply(inputs).sum()"
FOLDED_ANSWERS = [
    f"::::{{admonition}} Exercise\nAdd them up.\n:::{{admonition}} Solution\n:class: tip dropdown\n{ANSWER}\n:::\n::::",
    f"Add them up.\n\n````{{dropdown}} Show the answer\n```python\n{ANSWER}\n```\n````",
    f"Add them up.\n\n<details>\n<summary><b>Click for the solution</b></summary>\n\n```\n{ANSWER}\n```\n</details>",
    f"1. Add them up.\n\n   <details><summary>Answer</summary>{ANSWER}</details>",
]
OTHER_FOLDS = [
    "```{dropdown} Hint\nThink of a loop.\n```",
    "<details><summary>Why the solution oscillates</summary>The step is too long.</details>",
]


def test_an_answer_that_was_only_folded_away_is_kept_from_attendees(tmp_path):
    cells = [f"md:{text}\n\nGo on." for text in (*FOLDED_ANSWERS, *OTHER_FOLDS)]
    files = {"_toc.yml": "format: jb-book\nroot: a\n", "a.ipynb": notebook_json("md:# A", *cells, "1")}
    source = plain_folder(tmp_path / "theirs", files)
    assert "now marked as solutions in: a.ipynb" in source("import", source.root, tmp_path / "book").text
    pipeline.render(tmp_path / "book")
    given, solved = (
        next((tmp_path / "book/_build" / edition).rglob("a.ipynb")).read_text()
        for edition in ("workspace", "solutions")
    )
    assert (given.count(ANSWER), solved.count(ANSWER)) == (0, len(FOLDED_ANSWERS))
    assert given.count("Add them up.") == given.count("Your answer here") == len(FOLDED_ANSWERS)
    assert given.count("Go on.") == len(cells)
    assert "Think of a loop." in given and "The step is too long." in given
