"""What a lesson finds in its copy of the workspace."""

import pytest
from support import BookFolder, cell, front

pytestmark = pytest.mark.slow


def test_a_read_only_folder_does_not_outlast_its_run(book):
    book.lessons(a=cell("!mkdir -p kept/deep; touch kept/deep/old; chmod 500 kept/deep; chmod 0 kept\n1 / 0"))
    book("run", status=1)
    book.lessons(a=cell("!test ! -e kept && test $(id -u) != 0"))("run")
    book("prune", "--all")


def test_a_folder_kept_by_gitkeep_is_there(book):
    book.write({"labs/lab1/out/plots/.gitkeep": ""}).lessons(a=cell("open('out/plots/a.txt', 'w').close()"))("run")
    assert (book.build / "workspace/lab1/out/plots").is_dir()
    assert "out/plots was not made" in book.lessons(a=front("outputs: [out/plots]"))("run", status=1).text


def test_a_notebook_that_is_run_may_run_another(book):
    book.lessons(a=cell("x = 1"), b=cell("%run a.ipynb"), c=cell("%run b.ipynb\nassert x == 1"))("run", "lab1/c")
    book.lessons(a=cell("x = 2"))("run", "lab1/c", status=1)


def test_child_processes_are_seeded_under_a_path_with_a_colon(tmp_path):
    draw = cell("!python -c 'import random, labkit; print(random.random())'")
    book = BookFolder(tmp_path / "day 1: GPUs").lessons(a=draw, b=draw)
    book("run")
    assert float(book.printed("a")) == float(book.printed("b"))
