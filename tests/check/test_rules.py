"""`bootcamp check` on folders that are no books, and the same rules in a book."""

import http.server
import json
import os
import shutil
import subprocess
import sys
import threading

import pytest
from check.look_alikes import FILES, FIRES, QUIET
from other_courses import TWIN_NOTEBOOKS
from support import REPOSITORY, cell, missing, notebook_json, plain_folder

from bootcamp_build import pipeline
from bootcamp_build.check.rules import OFF_IN_FOLDERS, RULES
from bootcamp_build.labkit._system.machine import find_tool

TESTED_ELSEWHERE = {
    "stopped-schedule",
    "unanswered-exercise",
    "untested-version",
    "dead-url",
    "missing-prerequisite",
    "untimed-lesson",
    "solution-leak",
    "solution-echo",
    "doubtful-solution",
    "secret-in-source",
    "withheld-file",
    "unknown-rule",
    "unpinned-requirement",
    "unrecorded-figure",
    "stale-recording",
    "stray-tag",
    "unlisted-package",
    "unknown-directive",
    "unknown-citation",
    "undrawn-diagram",
    "not-on-site",
}


def cases(table):
    return [pytest.param(rule, *case, id=f"{rule}-{n}") for rule in table for n, case in enumerate(table[rule])]


def found(tmp_path, rule, cells, files):
    if rule.endswith("-name"):
        find_tool("ruff") or missing("ruff is not installed")
    folder = plain_folder(tmp_path / "repo", {**FILES, "nb/a.ipynb": notebook_json(*cells), **files})
    findings = pipeline.check(folder.root, levels=dict.fromkeys([*OFF_IN_FOLDERS, "image-alt"], "warning"))
    # A link that is sound must not be doubted either.
    rules = ("dead-link", "doubtful-link") if rule == "dead-link" else (rule,)
    return [each for each in findings if each.rule in rules and (each.file, rule) != ("nb/b.ipynb", "no-footer")]


def test_every_rule_has_cases():
    assert set(FIRES) == set(QUIET) == set(RULES) - TESTED_ELSEWHERE


@pytest.mark.parametrize(("rule", "cells", "files"), cases(FIRES))
def test_a_fault_is_found_once(tmp_path, rule, cells, files):
    assert [each.rule for each in found(tmp_path, rule, cells, files)] == [rule]


@pytest.mark.parametrize(("rule", "cells", "files"), cases(QUIET))
def test_a_look_alike_is_not(tmp_path, rule, cells, files):
    assert found(tmp_path, rule, cells, files) == []


@pytest.mark.slow
def test_the_three_formats_give_the_place_and_the_levels_can_be_set(tmp_path):
    text = notebook_json("1", "md:Words\n[x](train%2Epy)\n\n© Us")
    folder = plain_folder(tmp_path / "repo", {"src/train.py": "", "a,b.ipynb": text})
    line = next(number for number, each in enumerate(text.split("\n"), 1) if "[x]" in each)
    message = "dead link: 'train%2Epy' does not exist; did you mean 'src/train.py'?"
    assert json.loads(folder("check", "--format", "json", status=1).text) == [
        {"rule": "dead-link", "severity": "error", "file": "a,b.ipynb", "line": line, "cell": 2}
        | {"target": "train%2Epy", "message": message}
    ]
    assert folder("check", folder.root / "a,b.ipynb", status=1).text == (
        f"a,b.ipynb:{line}: {message} (cell 2) [dead-link]\n1 error\n"
    )
    annotation = folder("check", "--format", "github", "--rule", "dead-link=warning").text
    assert annotation.startswith("::warning file=")
    assert annotation.endswith(f"a%2Cb.ipynb,line={line},title=dead-link::{message.replace('%', '%25')}\n")
    assert "did you mean 'dead-link'" in folder("check", "--rule", "dead-lnk=off", status=2).text
    assert folder.write({".bootcamp.yml": "rules: {dead-link: off}"})("check").text == "No faults found\n"


@pytest.mark.slow
def test_fix_corrects_only_what_is_certain_and_keeps_every_other_byte(tmp_path):
    corrections = {
        "![é](../Images/plot%20one.png)": "![é](../images/Plot%20one.png)",
        "[a](www.example.org) and www.example.org": "[a](https://www.example.org) and www.example.org",
        "[b]((https://example.org))": "[b](https://example.org)",
        "[c](../src/src/train.py?raw=1) " * 2: "[c](../src/train.py?raw=1) " * 2,
        '<img src="../SRC/train.py" alt-text="x">': '<img src="../src/train.py" alt="x">',
        "[d](b.ipynb#AGAIN)": "[d](b.ipynb#Again)",
        "[moved](train.py)": "[moved](train.py)",
    }
    before, after = (
        notebook_json("md:" + "\n".join(lines), "'[a](www.example.org)'").replace("\n", "\r\n")
        for lines in (corrections, corrections.values())
    )
    folder = plain_folder(tmp_path / "repo", {**FILES, "nb/a.ipynb": before})
    folder.write({".bootcamp.yml": "rules: {image-alt: warning}"})
    assert "--fix can correct 7" in folder("check", status=1).text
    text = folder("check", "--fix", status=1).text
    assert (folder.root / "nb/a.ipynb").read_bytes() == after.encode()
    assert '+    "[b](https://example.org)\\n",' in text
    assert text.count("[dead-link]") == 1


def test_a_badge_counts_as_a_link_and_noisy_rules_are_off(tmp_path):
    root = plain_folder(tmp_path / "course", TWIN_NOTEBOOKS).root
    assert [(each.file, each.rule) for each in pipeline.check(root, exclude=["archived", "*julia*"])] == [
        ("basics/01_doubling.ipynb", "lfs-pointer"),
        ("basics/02_sums.ipynb", "dead-link"),
    ]


@pytest.mark.parametrize(("remote", "rules"), [("us/course", ["dead-link"]), ("them/other", [])])
def test_a_badge_is_judged_only_if_it_opens_this_repository(tmp_path, remote, rules):
    badge = "md:[open](https://colab.research.google.com/github/us/course/blob/main/old/a.ipynb)"
    files = {"a.ipynb": notebook_json(badge), ".git/config": f'[remote "origin"]\nurl = https://github.com/{remote}'}
    assert [each.rule for each in pipeline.check(plain_folder(tmp_path / "repo", files).root)] == rules


@pytest.mark.slow
def test_a_baseline_excuses_old_findings_wherever_they_move_and_no_new_one(tmp_path):
    folder = plain_folder(tmp_path / "repo", {"a.md": "[x](gone)", ".bootcamp.yml": "baseline: known.json"})
    assert "--write-baseline" in folder("check", status=2).text
    assert "Findings now in the baseline: 1" in folder("check", "--write-baseline").text
    assert pipeline.check(folder.write({"a.md": "# A\n\n[x](gone)"}).root) == []
    found = pipeline.check(folder.write({"a.md": "[x](gone)\n[x](gone)\n[y](lost)"}).root)
    assert [each.line for each in found] == [2, 3]


def test_other_sites_are_tried_only_on_request(tmp_path):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response_only(int(self.path[1:]))
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        links = (f"[x](http://127.0.0.1:{server.server_port}/{code})" for code in (200, 404, 403, "200#a"))
        root = plain_folder(tmp_path / "repo", {"README.md": "\n".join(links)}).root
        assert (pipeline.check(root), asked) == ([], [])
        findings = pipeline.check(root, with_urls=True)
        server.shutdown()
    assert ([(each.line, each.rule) for each in findings], len(asked)) == ([(2, "dead-url"), (3, "doubtful-link")], 3)


@pytest.mark.slow
def test_a_book_gets_the_same_rules_at_its_authors_lines(book):
    code = "import numpy\nn = numpy.random.rand()\nnumpy.random.default_rng()\n!echo {n} $HOME"
    book.lessons(a="# A\n" + cell(code)).write({"labs/lab1/job.sh": "#!/bin/sh\n#SBATCH --gpus=8\n"})
    assert [(each.file, each.line, each.rule) for each in pipeline.check(book.root)] == [
        ("labs/lab1/a.md", 5, "unseeded"),
        ("labs/lab1/a.md", 6, "unexpanded-variable"),
        ("labs/lab1/job.sh", 2, "total-gpus"),
    ]
    assert [each.file for each in pipeline.check(book.root / "labs/lab1/job.sh")] == ["job.sh"]
    book.write({"book.local.yml": "rules: {total-gpus: error}"})
    assert "[total-gpus]" in book("build", "--no-run", "--no-site", status=1).text
    (fault,) = json.loads(book.write({"book.yml": "titel: x\ntitle: x"})("check", "--format", "json", status=2).text)
    assert (fault["rule"], fault["file"], fault["line"]) == ("source", "book.yml", 1)


def test_a_large_folder_gets_the_rules_for_prose_and_for_code(tmp_path):
    notebook = notebook_json("md:[x](gone)", "open('/home/x')")
    root = plain_folder(tmp_path / "repo", {f"{number}.ipynb": notebook for number in range(60)}).root
    rules = [each.rule for each in pipeline.check(root, levels={"absolute-path": "warning"})]
    assert (rules.count("dead-link"), rules.count("absolute-path")) == (60, 60)


def test_a_books_stray_tags_and_unlisted_packages(book):
    code = cell("import matplotlib, os\nimport scipy.fft\nfrom sklearn import svm", "checks", "hide-input")
    book.write({"book.yml": "title: T\nenvironments: {main: {pip: [scikit-learn==1.7.0]}}"})
    book.lessons(a=code + "```python\n:tags: [check]\nassert True\n```\n")
    found = [(each.rule, each.line) for each in pipeline.check(book.root, levels={"unused-name": "off"})]
    assert sorted(found) == [("stray-tag", 3), ("stray-tag", 7), ("unlisted-package", 3)]
    book.write({"book.yml": "title: T\nenvironments: {main: {base: 'ours:1'}}"})
    assert "unlisted-package" not in {each.rule for each in pipeline.check(book.root)}


NEW_RULE = """
from bootcamp_build.check.rules import rule

@rule({"todo-left": "warning"}, scope="folder", stage="check")
def find_todos(tree):
    for page in tree.workspace.pages.values():
        for cell in page.cells:
            if "TODO" in cell.text:
                yield cell.finding("a TODO is left", "finish it", "todo-left")
"""


@pytest.mark.slow
def test_one_new_file_adds_a_rule(tmp_path):
    package = shutil.copytree(REPOSITORY / "bootcamp_build", tmp_path / "tool" / "bootcamp_build")
    (package / "check" / "todos.py").write_text(NEW_RULE)
    root = plain_folder(tmp_path / "repo", {"README.md": "TODO"}).root

    def check(*flags):
        command = [sys.executable, "-m", "bootcamp_build", "check", *flags]
        env = os.environ | {"PYTHONPATH": str(package.parent)}
        done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout

    assert check() == (0, "README.md:1: warning: a TODO is left; finish it [todo-left]\n1 warning\n")
    assert check("--rule", "todo-left=error")[0] == 1


@pytest.mark.parametrize(
    ("rule", "config", "text", "stops"),
    [
        ("stray-tag", "", cell("1", "checks"), True),
        ("unpinned-requirement", "environments: {main: {pip: [numpy]}}", "", True),
        ("unrecorded-figure", "", "@{{ measured('rate') }}", True),
        ("dead-link", "", "@{{ file('gone.py') }}", True),
        ("dead-link", "", "[x](gone.py)", False),
    ],
)
@pytest.mark.slow
def test_which_errors_stop_a_command_that_only_reads_the_book(book, rule, config, text, stops):
    book.write({"book.yml": f"title: T\nrules: {{{rule}: error}}\n{config}"}).lessons(a=f"# A\n\n{text}\n")
    assert f"[{rule}]" in book("render", status=int(stops)).text


def test_an_invalid_notebook_is_explained_at_its_cell(tmp_path):
    root = plain_folder(tmp_path / "repo", {"a.ipynb": notebook_json("1", "2").replace('"id": "c1",', "")}).root
    (finding,) = (each for each in pipeline.check(root, levels={"invalid-notebook": "warning"}) if each.cell)
    assert finding.cell == 2
    assert finding.problem == "invalid nbformat: in format 4.5, cells.1: 'id' is a required property"


def test_the_generated_parameters_cell_hides_no_names(tmp_path):
    text = notebook_json("globals().update(labkit.overrides())", "!echo {size}").replace("c0", "bootcamp-parameters")
    findings = pipeline.check(plain_folder(tmp_path / "repo", {"a.ipynb": text}).root)
    assert [(each.rule, each.cell) for each in findings if each.rule != "no-footer"] == [("unexpanded-variable", 2)]


def test_a_starter_with_no_answer_is_found(book):
    answered = cell("# TODO: add\n### BEGIN SOLUTION\ntotal = 1 + 2\n### END SOLUTION")
    book.write({"labs/lab1/sum.c": "int a;\n/* TODO: add */\n", "labs/lab1/unlinked.c": "// TODO\n"})
    book.lessons(a=f"# A\n\nEdit `sum.c`.\n{cell('# TODO: add')}", b=f"# B\n{answered}")
    found = [line for line in book("check", status=None).text.splitlines() if "[unanswered-exercise]" in line]
    assert sorted(line.partition(": ")[0] for line in found) == ["labs/lab1/a.md:5", "labs/lab1/sum.c:2"]


def test_a_number_names_a_slide_only_in_a_marp_deck(tmp_path):
    files = {"deck.md": "---\nmarp: true\n---\n[next](#2)\n", "plain.md": "[next](#2)\n", "a.ipynb": notebook_json("1")}
    found = pipeline.check(plain_folder(tmp_path / "course", files).root)
    assert [(each.file, each.rule) for each in found] == [("plain.md", "dead-anchor")]
