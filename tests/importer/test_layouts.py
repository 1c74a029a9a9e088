"""Each way in which public courses are laid out goes through `test`, `import` and `build` with no manual step."""

import pytest
from other_courses import JUPYTER_BOOK, LAYOUTS, SECRET, SOLVED, STARTER, TWIN_NOTEBOOKS
from support import BookFolder, notebook_json, plain_folder

from bootcamp_build import authoring, pipeline
from bootcamp_build.answers.twin_names import pairs_by_name
from bootcamp_build.book.load import load
from bootcamp_build.labkit._system.files import read_tree


def imported(tmp_path, files):
    authoring.import_notebooks(plain_folder(tmp_path / "course", files).root, tmp_path / "book")
    return BookFolder(tmp_path / "book", {"book.yml": (tmp_path / "book/book.yml").read_text()})


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_tested_imported_and_built_with_its_solutions_run_and_withheld(tmp_path, layout):
    source = plain_folder(tmp_path / "course", LAYOUTS[layout])
    before = read_tree(source.root)
    assert " passed" in source("test", source.root, "--output", tmp_path / "out").text
    book = imported(tmp_path, LAYOUTS[layout])
    assert read_tree(source.root) == before

    book("build")
    assert {each["status"] for each in book.report()["lessons"]} == {"passed"}
    holders = {
        folder: [path for path, data in book.tree(folder).items() if SECRET.encode() in data]
        for folder in ("workspace", "site", "containers", "solutions")
    }
    assert [folder for folder in holders if holders[folder]] == ["solutions"], holders
    assert pipeline.check(book.root) == []


def test_parts_titles_order_and_environment_come_from_the_source(tmp_path):
    book = load(imported(tmp_path, TWIN_NOTEBOOKS).root)
    titles = {lab.id: [lesson.title for lesson in lab.lessons] for lab in book.labs}
    assert titles == {"basics": ["Sums", "Doubling"], "kernels": ["Launching"]}
    assert book.environments["main"].model_dump(include={"base", "apt", "pip", "env"}) == {
        "base": "python:3.12-slim",
        "apt": ("tree",),
        "pip": ("numpy==2.1.0",),
        "env": {"MODE": "class"},
    }
    texts = {edition: [cell.text for cell in cells] for edition, cells in book.lessons[1].cells.items()}
    assert [(STARTER in each, SOLVED in each) for each in texts.values()] == [(True, False), (False, True)]
    assert (book.root / "unused/archived/old.ipynb").is_file()


def test_a_jupyter_book_keeps_its_order_its_text_files_and_its_references(tmp_path):
    book = imported(tmp_path, JUPYTER_BOOK)
    loaded = load(book.root)
    assert [(lab.title, [each.title for each in lab.lessons]) for lab in loaded.labs] == [
        ("First steps", ["Welcome", "Rates"]),
        ("Further", ["More"]),
    ]
    assert (book.root / loaded.lessons[1].source).read_text() == JUPYTER_BOOK["book/z/rates.md"]
    assert "[Fig. 1](../../first-steps/z/rates.ipynb#fig-a)" in loaded.lessons[2].cells["attendee"][0].text
    assert [each.rule for each in pipeline.check(tmp_path / "course")] == []


def test_old_faults_are_in_the_baseline_and_a_new_one_fails(tmp_path):
    book = imported(tmp_path, TWIN_NOTEBOOKS)
    assert "gone.png" in (book.root / "baseline.json").read_text()
    path = book.root / load(book.root).lessons[0].source
    path.write_text(path.read_text().replace("### Sums", "### Sums [x](lost.py)"))
    assert [each.target for each in pipeline.check(book.root)] == ["lost.py"]


@pytest.mark.parametrize("tags", [[], ["tier-odd"]])
def test_no_cell_of_a_twin_is_lost(tmp_path, tags):
    extra = {"cell_type": "code", "source": "only_in_the_twin = 1", "metadata": {"tags": tags}}
    files = {"a.ipynb": notebook_json("1"), "solutions/a.ipynb": notebook_json("1", extra)}
    pipeline.render((book := imported(tmp_path, files)).root)
    holds = [b"only_in_the_twin" in b"".join(book.tree(folder).values()) for folder in ("workspace", "solutions")]
    assert holds == [False, True]


@pytest.mark.parametrize(
    ("starter", "solved"),
    [
        ("02-exercise-sums.ipynb", "02-solution-sums.ipynb"),
        ("sums_v2.ipynb", "sums_solution_v2.ipynb"),
        ("02-sums.ipynb", "03-solution-to-sums.ipynb"),
        ("sums.ipynb", "solution_2.ipynb"),
        ("sums_v2.py", "sums_solution_v2.py"),
    ],
)
def test_a_solution_is_withheld_wherever_its_name_says_so(tmp_path, starter, solved):
    texts = {starter: "total = ...  # TODO", solved: "total = sum(only_in_the_answer)"}
    files = {name: notebook_json(text) if name.endswith(".ipynb") else text for name, text in texts.items()}
    book = imported(tmp_path, {"intro.ipynb": notebook_json("1"), **files})
    pipeline.render(book.root)
    editions = (b"".join(book.tree(folder).values()) for folder in ("workspace", "solutions"))
    assert [b"only_in_the_answer" in each for each in editions] == [False, True]


def test_links_through_jupyters_server_become_plain_links(tmp_path):
    prose = {"cell_type": "markdown", "source": "[a](/edit/C/main.c) [b](files/made.zip)", "metadata": {}}
    book = imported(tmp_path, {"C/a.ipynb": notebook_json(prose, "!zip made.zip *.c"), "C/main.c": "int a;"})
    (lesson,) = load(book.root).lessons
    assert "[a](main.c) [b](made.zip)" in lesson.cells["attendee"][0].text
    assert "dead-link" not in (book.root / "baseline.json").read_text()


@pytest.mark.parametrize(
    ("paths", "is_a_pair"),
    [
        (["a/01_x.ipynb", "a/solutions/01_x__SOLUTION.ipynb"], True),
        (["x_exercise.py", "x_solved.py"], True),
        (["Sources/x.cu", "Solutions/x.cu"], True),
        (["x.cu", "SOLUTION/x.cu"], True),
        (["x.ipynb", "xSolution.ipynb"], True),
        (["x.ipynb", "x-key.ipynb"], True),
        (["02-exercise-sums.ipynb", "02-solution-sums.ipynb"], True),
        (["lab_v2.ipynb", "lab_solved_v2.ipynb"], True),
        (["a_question_answer_bot.ipynb", "a_question_answer_bot_solution.ipynb"], True),
        (["02-exercise-sums.ipynb", "02-solution-methods.ipynb"], False),
        (["api.py", "api_key.py"], False),
        (["x.py", "x_resolution.py"], False),
        (["x.py", "x_solution.cu"], False),
        (["x1.py", "x2_solution.py"], False),
    ],
)
def test_twins_are_paired_by_name(paths, is_a_pair):
    assert pairs_by_name(paths) == ({paths[0]: paths[1]} if is_a_pair else {})


PROJECTS = {
    "pyproject.toml": '[project]\nname = "tools"\ndependencies = ["six==1.17.0"]\n',
    "setup.cfg": "[options]\ninstall_requires =\n    six==1.17.0\n",
    "setup.py": "from setuptools import setup\nsetup(name='tools', install_requires=['six==1.17.0'])\n",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("project", "package", "second"),
    [
        ("pyproject.toml", "src/tools", "day2/deep/b"),
        ("setup.cfg", "tools", "day1/b"),
        ("setup.py", "tools", "day2/b"),
    ],
)
@pytest.mark.thorough
def test_the_courses_own_package_is_imported_by_its_lessons_and_its_answers_stay_back(
    tmp_path, project, package, second
):
    files = {
        project: PROJECTS[project],
        "requirements.txt": "-e .\n",
        f"{package}/__init__.py": "from .sizes import N\n",
        f"{package}/sizes.py": "N = 7\n",
        f"{package}/solutions.py": f"def answer():\n    return '{SECRET}'\n",
        "day1/a.ipynb": notebook_json("md:# A", "import os, tools\nassert tools.N == 7"),
        f"{second}.ipynb": notebook_json("md:# B", "from tools.sizes import N"),
        "day1/c.ipynb": notebook_json("md:# C", "!python ../scripts/run.py"),
        "scripts/run.py": "import tools\n",
    }
    book = imported(tmp_path, files)
    book("build", "--no-site")
    assert [each["status"] for each in book.report()["lessons"]] == ["passed"] * 3
    assert [each.pip for each in load(book.root).environments.values()] == [("six==1.17.0",)]
    assert not any(SECRET.encode() in data for data in book.tree("workspace").values())
    assert "Not carried over" not in (book.root / "import-report.txt").read_text()


def test_a_shared_folders_illustrations_reach_a_workspace_once_and_pictures_that_code_reads_reach_each_lab(tmp_path):
    lesson = notebook_json("md:# A\n![a plot](../common/figures/plot.png)", "!ls ../common")
    files = {"one/a.ipynb": lesson, "two/a.ipynb": lesson, "common/figures/plot.png": b"\0", "common/cats/1.png": b"\0"}
    book = imported(tmp_path, files)
    pipeline.render(book.root)
    names = [path.rpartition("/")[2] for path in book.tree("workspace")]
    assert (names.count("plot.png"), names.count("1.png")) == (1, 2)
    assert [each.rule for each in pipeline.check(book.root)] == []
    assert "dead-link" not in (book.root / "baseline.json").read_text()


def test_a_readme_gives_the_labs_their_titles_and_start_here_takes_its_place(tmp_path):
    readme = "# Rain\n\n![logo](logo.png)\n\nA *short* course.\n\n"
    readme += "## First steps\n[a](one/a.ipynb)\n## Going on\n[b](two/b.ipynb)"
    lesson = notebook_json("md:# A\n[Contents](../README.md)")
    folder = imported(tmp_path, {"README.md": readme, "logo.png": b"\0", "one/a.ipynb": lesson, "two/b.ipynb": lesson})
    book = load(folder.root)
    assert {lab.id: lab.title for lab in book.labs} == {"one": "First steps", "two": "Going on"}
    assert book.config.summary == "A short course."
    assert "[Contents](../start_here.ipynb)" in book.lessons[0].cells["attendee"][0].text


@pytest.mark.slow
def test_a_folder_that_is_tested_without_its_own_package_is_told_to_install_it(tmp_path):
    files = {"setup.py": "", "src/tools/__init__.py": "", "a.ipynb": notebook_json("import tools")}
    folder = plain_folder(tmp_path / "course", files)
    folder("test", folder.root, "--output", folder.build, status=1)
    assert "pip install -e ./" in folder.report()["lessons"][0]["reason"]


def test_text_to_which_a_starter_only_adds_is_shown_once_in_each_edition(tmp_path):
    starter = notebook_json("md:# A", "x = ...", "md:Well done. Stuck? Ask.")
    solved = notebook_json("md:# A", "x = 6 * 7", "md:Well done.")
    (lesson,) = load(imported(tmp_path, {"a.ipynb": starter, "a_solution.ipynb": solved}).root).lessons
    assert [[cell.text for cell in cells[2:]] for cells in lesson.cells.values()] == [["Well done. Stuck? Ask."]] * 2
