"""What is tested is what attendees get."""

import subprocess

import pytest
from support import cell, program

pytestmark = pytest.mark.slow


def test_a_program_that_the_author_built_is_neither_run_nor_shipped(book):
    book.write({"labs/lab1/Makefile": "k: main.c\n\tgcc -o k main.c", "labs/lab1/main.c": "int main(){return 0;}"})
    subprocess.run([program("make"), "-C", book.root / "labs/lab1"], check=True, capture_output=True)
    book.write({"labs/lab1/main.c": "this does not compile"}).lessons(a=cell("!make && ./k"))
    assert "labs/lab1/k:1: warning: this file is not shipped, since it was compiled" in book("run", status=1).text
    assert "lab1/k" not in book.tree("workspace")
    book.write({"labs/lab1/lab.yml": "include: [k]"})("render")
    assert "lab1/k" in book.tree("workspace")


@pytest.mark.parametrize("head", [":slideshow: {slide_type: notes}", "## Ignore ##"])
def test_a_cell_that_attendees_lack_cannot_help_the_lesson_to_pass(book, head):
    book.lessons(a=f"```{{code-cell}}\n{head}\nwarp = 32\n```\n" + cell("print(warp)"))("run", status=1)
    assert "name 'warp' is not defined" in book.results()["a"]["reason"]
