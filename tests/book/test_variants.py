"""One source gives a lesson in two languages."""

import tarfile

import pytest
from graded_work import grades_in
from playwright.sync_api import expect
from seating import seats_of
from support import BookFolder, cell, front, program

from bootcamp_build.book.load import load
from bootcamp_build.diagnostics import BootcampError

VARIANTS = front("variants:\n  py: {title: Python, command: python, file: sum.py}\n  sh: {command: sh, file: sum.sh}")
FIRST = (
    f"{VARIANTS}# Sums\n\nEdit `@{{{{ variant.file }}}}`.\n\n## Add\n"
    + cell("print('only in the shell')", "variant-sh")
    + cell("import os\nprint(sorted(name for name in os.listdir() if name.startswith('sum.')))")
    + cell("said = !@{{ variant.command }} @{{ variant.file }}\nassert said == ['55']", "check")
)
FILES = {
    "labs/lab1/lab.yml": "variants: {py: ['*.py'], sh: ['*.sh']}",
    "labs/lab1/sum.py": "### BEGIN SOLUTION\nprint(sum(range(11)))\n### END SOLUTION\n",
    "labs/lab1/sum.sh": "### BEGIN SOLUTION\necho $((10 * 11 / 2))\n### END SOLUTION\n",
}


def course(book):
    return book.write(FILES).lessons(a=FIRST, b=f"{VARIANTS}# Second\n", c="# Shared\n", d=f"{VARIANTS}# Last\n")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    book = course(BookFolder(tmp_path_factory.mktemp("variants") / "book"))
    book("build")
    return book


@pytest.mark.slow
def test_each_variant_runs_with_its_own_cells_and_files(built):
    assert list(built.results()) == ["a-py", "a-sh", "b-py", "b-sh", "c", "d-py", "d-sh"]
    assert built.printed("a-py") == "['sum.py']\n"
    assert built.printed("a-sh") == "only in the shell\n['sum.sh']\n"


@pytest.mark.slow
def test_a_lesson_is_listed_once_and_next_stays_in_the_variant(built):
    (row,) = (line for line in built.text_of("start_here.ipynb").splitlines() if "| [Sums]" in line)
    assert "a-py.ipynb" in row
    assert "a-sh.ipynb" in row
    assert "Next: Second →](b-sh.ipynb)" in built.text_of("lab1/a-sh.ipynb")
    assert "Lesson 2 of 4" in built.text_of("lab1/b-sh.ipynb")


@pytest.mark.slow
def test_the_site_keeps_a_reader_in_their_variant(built, browser):
    page = browser.new_page()
    page.goto((built.build / "site/lab1/a-py.html").as_uri())
    page.locator("article").get_by_role("link", name="Sh", exact=True).click()
    expect(page.locator("article")).to_contain_text("only in the shell")
    for title, name in (("Second", "b-sh"), ("Shared", "c"), ("Last", "d-sh")):
        assert page.locator("nav").get_by_role("link", name="Sums").count() == 1
        page.get_by_role("link", name=f"Next: {title}").first.click()
        page.wait_for_url(f"**/{name}.html")


@pytest.mark.slow
def test_an_export_an_event_and_a_class_can_take_one_variant(book, tmp_path):
    def own(names):
        return sorted({name.rpartition("/")[2] for name in names if "lab1/" in name and "README" not in name})

    wanted = ["a-sh.ipynb", "b-sh.ipynb", "c.ipynb", "d-sh.ipynb", "sum.sh"]
    course(book).write({"book.yml": "title: T\nevents: {short: {title: S, variant: sh, agenda: [lab1]}}"})
    book("export", "--variant", "sh")
    with tarfile.open(next(book.build.rglob("*.tar.gz"))) as archive:
        assert own(archive.getnames()) == wanted
    book("class", "up", "--seats", "1", "--no-start", "--event", "short")
    book("class", "up", "--no-start")
    assert own(map(str, seats_of(book)[0].workspace.glob("lab1/*"))) == wanted
    assert "py" in book("render", "--variant", "pi", status=2).text


@pytest.mark.slow
def test_results_and_grades_count_an_exercise_once(book, tmp_path):
    program("bwrap")
    course(book)("class", "up", "--seats", "3", "--no-start")
    first, second, third = (seat.workspace for seat in seats_of(book))
    (first / "lab1/sum.py").write_text("print(55)")
    (second / "lab1/sum.py").write_text("print(0)")
    (second / "lab1/sum.sh").write_text("echo 55")
    (third / "lab1/sum.sh").write_text("echo 0")
    book("class", "collect", tmp_path / "got")
    book("class", "grade", tmp_path / "got")
    assert (tmp_path / "got/results.csv").read_text().count(": Add") == 1
    rows = grades_in(tmp_path / "got").values()
    assert [(row["passed"], row["lab1/a: Add"]) for row in rows] == [("1", "passed"), ("1", "passed"), ("0", "failed")]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"labs/lab1/lab.yml": "variants: {shh: ['*.sh']}"}, "no lesson of this lab has the variant 'shh'"),
        ({"labs/lab1/lab.yml": "variants: {sh: ['*.f90']}"}, "no file that matches"),
        ({"labs/lab1/b.md": VARIANTS + cell("1", "variant-shh")}, "variant-shh"),
        ({"labs/lab1/a-py.md": "# Another"}, "a-py"),
    ],
)
def test_a_mistake_is_named(book, files, said):
    with pytest.raises(BootcampError, match=said):
        load(course(book).write(files).root)
