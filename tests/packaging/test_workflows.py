import os
import shutil
import subprocess

import pytest
from ruamel.yaml import YAML
from support import REPOSITORY, copy_of_course, notebook_json, plain_folder, program

from bootcamp_build.book.load import load
from bootcamp_build.packaging.workflows import workflow_files

WORKFLOW = ".github/workflows/bootcamp.yml"
GUARD = ".github/runner-guard.sh"
pytestmark = pytest.mark.slow


def test_this_books_workflow_is_the_generated_one():
    committed = {name: (REPOSITORY / name).read_bytes() for name in (WORKFLOW, GUARD)}
    assert workflow_files(load(REPOSITORY), gitlab=False) == committed


@pytest.mark.parametrize("settings", ["", "ci: {package: ['a; b \"c\"'], runner: [self-hosted, h100], engine: none}"])
def test_actionlint_passes_the_workflow(book, settings):
    program("shellcheck")
    book.lessons(a="").write({"book.yml": f"title: x\n{settings}"})("ci")
    for workflow in (book.root / WORKFLOW, REPOSITORY / WORKFLOW):
        command = [program("actionlint"), "-config-file", REPOSITORY / ".github/actionlint.yaml", workflow]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "")


def test_a_plain_folder_gets_a_nightly_job_too(tmp_path):
    program("shellcheck")
    folder = plain_folder(tmp_path / "course", {"a.ipynb": notebook_json("!nvidia-smi"), "requirements.txt": "numpy"})
    folder("ci")
    folder("ci", "--gitlab")
    command = [program("actionlint"), "-config-file", REPOSITORY / ".github/actionlint.yaml", folder.root / WORKFLOW]
    assert subprocess.run(command, capture_output=True, text=True).stdout == ""
    steps = YAML(typ="safe").load(folder.root / WORKFLOW)["jobs"]["nightly"]["steps"]
    script = YAML(typ="safe").load(folder.root / ".gitlab-ci.yml")["nightly"]["script"]
    for commands in ("\n".join(step.get("run", "") for step in steps), "\n".join(script)):
        assert commands.index("pip install --requirement requirements.txt") < commands.index("bootcamp test . --force")


def test_pull_requests_never_reach_the_gpu_runner(book):
    book.lessons(a="")("ci")
    book("ci", "--gitlab")
    github, gitlab = (YAML(typ="safe").load(book.root / path) for path in (WORKFLOW, ".gitlab-ci.yml"))
    assert set(github["on"]) == {"pull_request", "schedule", "workflow_dispatch"}
    (nightly,) = (job for job in github["jobs"].values() if "self-hosted" in job["runs-on"])
    assert nightly["if"].endswith("&& (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') }}")
    assert [name for name, job in gitlab.items() if "tags" in job] == ["nightly"]
    assert [name for name, job in github["jobs"].items() if "contents" in job.get("permissions", ())] == ["history"]
    assert nightly["runs-on"] == gitlab["nightly"]["tags"] == ["self-hosted", "linux"]
    (rule,) = gitlab[gitlab["nightly"]["extends"]]["rules"]
    assert rule["if"].endswith('"web") && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH')


@pytest.mark.parametrize(
    ("setting", "where"), [("", " --container docker"), ("apptainer", " --container apptainer"), ("none", "")]
)
def test_the_nightly_job_examines_and_then_runs_where_the_book_says(book, setting, where):
    book.lessons(a="").write({"book.yml": f"title: x\nci: {{engine: {setting}}}"})("ci")
    book("ci", "--gitlab")
    steps = YAML(typ="safe").load(book.root / WORKFLOW)["jobs"]["nightly"]["steps"]
    script = YAML(typ="safe").load(book.root / ".gitlab-ci.yml")["nightly"]["script"]
    build = f"bootcamp build --force --edition attendee --require recorded --retries 1{where}"
    expected = [f"bootcamp doctor{where}", build]
    in_steps = [step.get("run", "").strip() for step in steps]
    for commands in (in_steps, [str(line).removesuffix(" || failed=1") for line in script]):
        assert [command for command in commands if command in expected] == expected
    assert steps[1]["with"]["lfs"]
    assert "git lfs pull" in script


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("engine: dokcer", "there is no engine 'dokcer'"),
        ("matrix: [{report_only: true}]", "would repeat the main job"),
        ("matrix: [{engine: podman}, {engine: podman}]", "two entries of the matrix are called 'podman'"),
        ("engine: none, matrix: [{base: new}]", "has a base, but no engine"),
    ],
)
def test_a_setting_that_cannot_work_is_named(book, settings, message):
    text = book.lessons(a="").write({"book.yml": f"title: x\nci: {{{settings}}}"})("ci", status=2).text
    assert ("book.yml:2" in text, message in text) == (True, True), text


def test_a_fresh_clone_replaces_its_workflow_but_refuses_to_replace_an_edited_one(book):
    path = book.root / ".gitlab-ci.yml"
    book.lessons(a="")("ci", "--gitlab")
    shutil.rmtree(book.build)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    book.write({"book.yml": "title: x\nci: {retries: 3}"})("ci", "--gitlab")
    assert "--retries 3" in path.read_text()
    edited = path.read_text().replace("4h", "5h")
    path.write_text(edited)
    assert "it is kept" in book("ci", "--gitlab", status=1).text
    assert path.read_text() == edited


@pytest.mark.parametrize(
    ("event", "goes_on"),
    [
        ("schedule", True),
        ("workflow_dispatch", True),
        ("pull_request", False),
        ("pull_request_review", False),
        ("", False),
    ],
)
def test_the_guard_ends_a_job_that_a_fork_could_start(event, goes_on):
    """The shell stands for the runner's worker, which goes on to an `if: always()` step after a hook fails."""
    worker = ["sh", "-c", 'bash -e "$0"; echo a later step', REPOSITORY / GUARD]
    done = subprocess.run(worker, env={"GITHUB_EVENT_NAME": event, "PATH": os.defpath}, capture_output=True, text=True)
    assert ("a later step" in done.stdout) == goes_on


def test_check_reports_a_pin_that_no_recording_was_made_with(tmp_path):
    book = copy_of_course(tmp_path)
    settings = (
        (book.root / "book.yml").read_text().replace("torch==2.11.0", "Torch==2.13.0").replace('"3.12"', '"3.13"', 1)
    )
    found = [
        line for line in book.write({"book.yml": settings})("check").text.splitlines() if "untested-version" in line
    ]
    assert len(found) == 2
    assert "has python==3.13.*, but lab1/01_timing and" in found[0]
    assert "more were recorded with 2.11.0" in found[1]
