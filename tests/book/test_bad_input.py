"""Each fault gets its file, its line and a remedy, and costs nothing that was built."""

import json
import os

import pytest
from support import cell, front

from bootcamp_build import pipeline
from bootcamp_build.diagnostics import BootcampError

LESSON = "labs/lab1/a.md"
BOMB = "title: x\nvars:\n  a: &a [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"  {new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


def notebook(*sources, **metadata):
    cells = [{"cell_type": "markdown", "metadata": {}, "source": each.splitlines(True)} for each in sources]
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 2}, indent=1)


UNREADABLE = [
    ("book.yml", "", 1, "'title' is missing"),
    ("book.yml", "title: x\nsed: 1\n", 2, "unknown key 'sed'; did you mean 'seed'?"),
    ("book.yml", "title: x\nseed: many\n", 2, "seed: should be a valid integer"),
    ("book.yml", "title: x\nseed: -1\n", 2, "greater than or equal to 0"),
    ("book.yml", "title: x\nseed: 1\nseed: 2\n", 3, "duplicate key 'seed'"),
    ("book.yml", "title: x\nlinks: {a: b\nseed: 1\n", 2, "not valid YAML"),
    ("book.yml", "title: x\nvars:\n\ta: 1\n", 3, "spaces, not tabs"),
    ("book.yml", "title: GPUs: a course\n", 1, "quote text"),
    ("book.yml", "seed: 1\ntitle:\xa0x\nlicense: y\n", 2, "no-break space"),
    ("book.yml", "- title\n", 1, "key: value"),
    ("book.yml", "title: x\nschema: 2\n", 2, "schema"),
    ("book.yml", "title: x\nenvironments:\n  e:\n    pipp: []\n", 4, "did you mean 'pip'?"),
    ("book.yml", "title: x\nenvironments:\n  ../e: {}\n", 3, "is not allowed"),
    ("book.yml", "title: x\nenvironments:\n  e: {apt: ['git; reboot']}\n", 3, "one package's name"),
    ("book.yml", "title: x\nlabs:\n  - lab1\n  - ../lab2\n", 4, "not among the labs"),
    ("book.yml", BOMB, 3, "over the limit"),
    ("book.yml", "title: T\n" + "# long\n" * 150_000, 1, "over the limit of 1 MB"),
    ("book.yml", b"title: x\ncopyright: caf\xe9\n", 2, "not UTF-8"),
    ("book.local.yml", "\nseed: many\n", 2, "seed"),
    ("labs/lab1/lab.yml", "title: x\nlessons: [a, b]\n", 2, "'b' is not among the lessons"),
    ("labs/lab1/lab.yml", "environment: gone\n", 1, "no environment 'gone'"),
    ("labs/lab1/reference.json", "{\n,", 2, "not valid JSON"),
    ("labs/lab1/run.sh.j2", "a\n@{{ nobody }}\n", 2, "'nobody' is undefined"),
    ("labs/lab1/x.c", "a\n// BEGIN SOLUTION\nb\n", 2, "no END SOLUTION"),
    ("labs/lab1/b.ipynb", '{\n"cells": [\n<<<<<<< HEAD\n', 3, "merge conflict"),
    ("labs/lab1/b.ipynb", "[]", 1, "not a notebook"),
    ("labs/lab1/b.ipynb", notebook("one\ntwo @{{ nobody }}"), 8, "'nobody' is undefined"),
    ("labs/lab1/b.ipynb", notebook(bootcamp={"timeuot": 1}), 4, "did you mean 'timeout'?"),
    ("templates/footer.md", "a\n@{{ book.nothing }}\n", 2, "'nothing' is undefined"),
    (LESSON, "\n\n---\ntimeout: soon\n---\n", 4, "not a length of time"),
    (LESSON, "---\ntimeout: 1m\n# Title\n", 1, "never closed"),
    (LESSON, front("tiers:\n  - {name: a, needs: {gpu: 1}}"), 3, "did you mean 'gpus'?"),
    (LESSON, front("needs: {gpus: 1}\ntiers: [{name: a}]"), 2, "both 'needs' and 'tiers'"),
    (LESSON, front("params: {not-a-name: 1}"), 2, "cannot be a Python variable"),
    (LESSON, front("outputs: [../../x]"), 2, "outside the lab"),
    (LESSON, "a\n\n```{code-cell}\nx = 1\n\n" + cell("y = 2"), 3, "never closed"),
    (LESSON, "@{% for n in range(3) %}\nline\n@{% endfor %}\n" + cell("x", "tier-gpu"), 6, "names no tier"),
    (LESSON, "```{code-cell}\n:tags: [solution\nx\n```\n", 2, "cannot read the tags"),
    (LESSON, "```{code-cell}\n:tag: [solution]\nx\n```\n", 2, "did you mean 'tags'?"),
    (LESSON, cell("x = 1\n### END SOLUTION"), 3, "no BEGIN SOLUTION"),
    (LESSON, cell("x = 1  ### BEGIN SOLUTION"), 2, "follows code"),
    (LESSON, front("timeout: 1m") + "a\n@{{ vars.nobody }}\n", 5, "'nobody' is undefined"),
    (LESSON, "a\n@{% if %}\n", 2, "template syntax"),
    (LESSON, "a\n\n@{{ 1 / 0 }}\n", 3, "division by zero"),
    (LESSON, "a\n@{% include '../../../etc/passwd' %}\n", 2, "no template named"),
    (LESSON, "@{{ ''.__class__.__mro__ }}", 1, "unsafe"),
    (LESSON, "a\n@{{ file('/etc/passwd') }}", 2, "outside the lab"),
    (LESSON, "a\n@{{ snippet('../../book.yml', 'x') }}", 2, "outside the lab"),
    (LESSON, b"\x89PNG\x00\x00\x01", 1, "save"),
]


@pytest.mark.parametrize(("file", "content", "line", "says"), UNREADABLE, ids=[each[3] for each in UNREADABLE])
@pytest.mark.slow
def test_an_unreadable_source_is_named_and_the_last_build_survives(book, file, content, line, says):
    pipeline.render(book.lessons(a="# A\n").root)
    built = book.tree("")
    with pytest.raises(BootcampError) as raised:
        pipeline.render(book.write({file: content}).root)
    assert raised.value.exit_status == 2
    assert str(raised.value).startswith(f"{file}:{line}: ")
    assert says in str(raised.value)
    assert book.tree("") == built


@pytest.mark.slow
def test_the_command_reports_every_fault_with_no_traceback(book):
    book.lessons(a="@{{ one }}\n@{{ two }}\n", b=front("timeout: soon")).write({"book.yml": "title: x\nsed: 1\n"})
    places = [line.partition(" ")[0] for line in book("build", status=2).text.splitlines()]
    assert places == ["book.yml:2:", "labs/lab1/a.md:1:", "labs/lab1/a.md:2:", "labs/lab1/b.md:2:"]
    assert "Traceback" in book("--debug", "render", status=2).text


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["build", "lab2"], "did you mean 'lab1'?"),
        (["run", "-p", "step=1"], "did you mean 'steps'?"),
        (["run", "-p", "steps"], "NAME=VALUE"),
        (["run", "--tier", "gpu"], "no chosen lesson has a tier 'gpu'"),
    ],
)
@pytest.mark.slow
def test_bad_usage_is_refused_before_anything_is_written(book, arguments, says):
    assert says in book.lessons(a=front("params: {steps: 1}"))(*arguments, status=2).text
    assert not (book.build / "workspace").exists()


@pytest.mark.parametrize(
    ("link", "target", "says"),
    [
        ("labs/lab1/secret.txt", "{outside}/x.md", "outside the book"),
        ("labs/lab1/b.md", "{outside}/x.md", "outside the book"),
        ("labs/lab1/lab.yml", "{outside}/x.md", "outside the book"),
        ("labs/lab2", "{outside}", "outside the book"),
        ("templates", "{outside}", "outside the book"),
        ("labs/lab1/up", "..", "in a circle"),
        ("labs/lab1/gone", "nothing", "leads nowhere"),
        ("labs/lab1/answers", "../../_build/solutions", "into _build"),
    ],
)
def test_no_symlink_leads_out(book, tmp_path, link, target, says):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/x.md").write_text("private")
    os.symlink(target.format(outside=tmp_path / "outside"), book.lessons(a="# A").root / link)
    with pytest.raises(BootcampError, match=f"{link}:1: .*{says}"):
        pipeline.render(book.root)


def test_a_named_pipe_is_refused_rather_than_read(book):
    os.mkfifo(book.lessons(a="# A").root / "labs/lab1/pipe")
    with pytest.raises(BootcampError, match="not a plain file"):
        pipeline.render(book.root)
