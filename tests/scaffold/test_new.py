import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML
from support import REPOSITORY, BookFolder, cell, front, plain_folder, program

from bootcamp_build import pipeline


def new_book(tmp_path, *flags):
    plain_folder(tmp_path / "here", {})("new", "book", tmp_path / "gpu: it's new", *flags)
    return BookFolder(tmp_path / "gpu: it's new", {"book.yml": (tmp_path / "gpu: it's new/book.yml").read_text()})


@pytest.mark.slow
def test_a_new_book_lab_and_lesson_build_at_once_with_no_warning(tmp_path):
    book = new_book(tmp_path)
    book("new", "lesson", "02_more")
    book("new", "lab", "lab2")
    assert pipeline.check(book.root) == []
    assert "warning" not in book("build", "--edition", "attendee").text
    assert {id: each["status"] for id, each in book.results().items()} == dict.fromkeys(
        ["01_first_steps", "02_more", "lab2/01_first_steps"], "passed"
    )
    assert b"Gpu: it" in book.tree("site")["index.html"]


@pytest.mark.slow
def test_new_overwrites_nothing_and_says_what_is_left_to_do(tmp_path):
    book = new_book(tmp_path)
    before = book.tree("..")
    refused = {
        ("book", book.root): "exists already",
        ("book", tmp_path / "x", "--from", "other"): "there is gpu-bootcamp",
        ("lab", "lab1"): "exists already",
        ("lab", "../out"): "cannot be the name",
        ("lesson", "lab1/01_first_steps"): "exists already",
        ("lesson", "lab11/a"): "did you mean 'lab1'",
    }
    for arguments, says in refused.items():
        assert says in book("new", *arguments, status=2).text
    assert book.tree("..") == before
    book.write({"labs/lab1/lab.yml": "lessons: [01_first_steps]"})
    assert "Add b to 'lessons'" in book("new", "lesson", "lab1/b").text


C_SOURCE = """\
#include <stdio.h>

int sum_to(int n) {
    // BEGIN SOLUTION: add up 1 to n
    return n * (n + 1) / 2 + 0 * printf("%s", "");
    // END SOLUTION
    return 0;
}

int main(void) { printf("%d\\n", sum_to(100)); }
"""


@pytest.mark.slow
def test_a_lab_can_teach_c(book):
    program("make"), program("cc")
    book.write({"labs/lab1/sum.c": C_SOURCE, "labs/lab1/Makefile": "sum: sum.c\n\t$(CC) -o $@ $<\n"})
    prose = front("needs: {tools: [make, cc]}") + "# Sums\nEdit `sum.c`.\n@{{ snippet('sum.c', 'sum_to') }}\n"
    book.lessons(a=prose + cell("!make") + cell("!./sum | grep -x 5050", "check"))("run", "--edition", "attendee")
    assert (book.results()["a"]["status"], book.printed("a").split()[-1]) == ("passed", "5050")
    starter = book.tree("workspace")["lab1/sum.c"].decode()
    assert ("// YOUR CODE HERE" in starter, "n + 1" in starter + book.text_of("lab1/a.ipynb")) == (True, False)


@pytest.mark.slow
def test_the_schema_is_current_and_agrees_with_the_reader(book):
    schema = json.loads(book("schema").text)
    assert schema == json.loads((REPOSITORY / "book.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    loose = "title: 2026\nsummary:\nenvironments: {a: {python: 3.12, apt: git}, b: }\nrules: {no-footer: off}"
    for root in (REPOSITORY, book.write({"book.yml": loose}).lessons(a="").root):
        validator.validate(YAML(typ="safe").load(root / "book.yml"))
        pipeline.load(root)
    for wrong in ({"titel": "x"}, {"title": "x", "seed": -1}, {"title": "x", "runners": {"a": {"kind": "pbs"}}}):
        assert not validator.is_valid(wrong)


def test_bash_completes_commands_and_lessons(book):
    book.lessons(one="", two="")
    script = (
        'eval "$(bootcamp completion bash)"; COMP_WORDS=(bootcamp "$@"); COMP_CWORD=$#; _bootcamp_completion bootcamp'
    )
    env = book.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def completed(*words):
        command = ["bash", "-c", script + '; echo "${COMPREPLY[@]}"', "-", *words]
        return subprocess.run(command, cwd=book.root, env=env, capture_output=True, text=True).stdout.split()

    assert (completed("imp"), completed("run", "lab1/t"), completed("build", "")) == (
        ["import"],
        ["lab1/two"],
        ["lab1"],
    )


def test_the_pre_commit_hook_fails_on_a_dead_link(tmp_path):
    (hook,) = YAML(typ="safe").load(REPOSITORY / ".pre-commit-hooks.yaml")
    program_name, *arguments = hook["entry"].split()
    assert (program_name, hook["pass_filenames"]) == ("bootcamp", False)
    assert "[dead-link]" in plain_folder(tmp_path / "repo", {"README.md": "[a](b)"})(*arguments, status=1).text
