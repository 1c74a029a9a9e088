import subprocess

import pytest
from ruamel.yaml import YAML
from support import REPOSITORY, program

from bootcamp_build.book.load import load
from bootcamp_build.packaging.workflows import workflow_files

WORKFLOW = ".github/workflows/bootcamp.yml"


def test_this_books_workflow_is_the_generated_one():
    assert workflow_files(load(REPOSITORY), gitlab=False) == {WORKFLOW: (REPOSITORY / WORKFLOW).read_bytes()}


@pytest.mark.parametrize("settings", ["", "ci: {package: ['a; b \"c\"'], runner: [self-hosted, h100]}"])
def test_actionlint_passes_the_workflow(book, settings):
    program("shellcheck")
    book.lessons(a="").write({"book.yml": f"title: x\n{settings}"})("ci")
    for workflow in (book.root / WORKFLOW, REPOSITORY / WORKFLOW):
        command = [program("actionlint"), "-config-file", REPOSITORY / ".github/actionlint.yaml", workflow]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "")


def test_pull_requests_never_reach_the_gpu_runner(book):
    book.lessons(a="")("ci")
    book("ci", "--gitlab")
    github, gitlab = (YAML(typ="safe").load(book.root / path) for path in (WORKFLOW, ".gitlab-ci.yml"))
    assert set(github["on"]) == {"pull_request", "schedule", "workflow_dispatch"}
    (nightly,) = (job for job in github["jobs"].values() if "self-hosted" in job["runs-on"])
    assert nightly["if"] == "github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'"
    assert "bootcamp build --force --edition attendee" in [step.get("run") for step in nightly["steps"]]
    assert [name for name, job in gitlab.items() if "tags" in job] == ["nightly"]
    (rule,) = gitlab[gitlab["nightly"]["extends"]]["rules"]
    assert rule["if"].endswith('"web") && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH')


def test_an_edited_workflow_is_kept(book):
    assert "kept" in book.lessons(a="").write({WORKFLOW: "mine"})("ci").text
    assert (book.root / WORKFLOW).read_text() == "mine"
