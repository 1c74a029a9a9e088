"""The generated workflows, executed by act and by gitlab-ci-local."""

import json
from collections import Counter

import pytest
from ci_testbed import GitHub, GitLab, shortcut_wheel
from support import BookFolder, cell, git

pytestmark = [pytest.mark.slow, pytest.mark.thorough]
SOUND = cell('labkit.claim("rate", 5, at_least=1)')


def hosted(kind, tmp_path, **settings):
    ci = {"engine": "none", "package": str(shortcut_wheel(tmp_path)), **settings}
    book = BookFolder(tmp_path / "book", {"book.yml": json.dumps({"title": "x", "ci": ci}), ".gitignore": "_build"})
    book.lessons(a=SOUND, b=cell("pass"))("ci", *kind.flags)
    service = kind(tmp_path, book)
    service.push()
    return service


def kept_runs(service):
    """Count the statuses that a new clone's history has of one lesson."""
    shown = BookFolder(service.clone())("history", "lab1/a", "--format", "json").text
    return Counter(each["status"] for each in json.loads(shown))


@pytest.mark.parametrize("kind", [GitHub, GitLab])
def test_a_green_night_a_red_night_and_a_rerun(kind, tmp_path):
    service = hosted(kind, tmp_path)
    green = service.run()
    assert (green.status, "2 passed" in green.text) == (0, True), green.text
    assert kept_runs(service) == {"passed": 1}
    assert "last run on" in (service.pages / "_static/schedule.js").read_text()

    service.book.lessons(a=SOUND + cell("import gone"))
    service.push()
    for attempt in (1, 2):
        red = service.run(attempt=attempt)
        assert (red.status, "No module named 'gone'" in red.text) == (1, True), red.text
        assert kept_runs(service) == {"passed": 1, "failed": attempt}
        assert f"{attempt + 1} runs, {attempt} failed" in (service.pages / "status.html").read_text(), red.text


@pytest.mark.parametrize("kind", [GitHub, GitLab])
def test_a_proposal_runs_only_what_it_changes_and_offers_the_site(kind, tmp_path):
    service = hosted(kind, tmp_path)
    service.book.lessons(b=cell("import gone"))
    service.push("proposal")
    done = service.run(is_proposal=True)
    assert (done.status, "failed   lab1/b" in done.text, "lab1/a" in done.text) == (1, True, False), done.text
    assert (service.proposed_site() / "lab1/b.html").exists()
    assert "bootcamp-history" not in git(service.origin, "branch")


@pytest.mark.parametrize("kind", [GitHub, GitLab])
def test_an_entry_of_the_matrix_runs_and_is_compared_with_the_main_job(kind, tmp_path):
    service = hosted(kind, tmp_path, retries=0, matrix=[{"runner": ["self-hosted", "new"], "report_only": True}])
    service.book.lessons(a=cell("import os\nassert 'new' not in os.getenv('GITHUB_JOB', os.getenv('CI_JOB_NAME'))"))
    service.push()
    done = service.run()
    assert (done.status, "lab1/a: passed -> failed" in done.text) == (0, True), done.text
    assert kept_runs(service) == {"passed": 1, "failed": 1}


def test_a_night_stops_on_a_runner_that_pull_requests_could_reach(tmp_path):
    done = hosted(GitHub, tmp_path).run(has_guard=False)
    assert (done.status, "Install .github/runner-guard.sh" in done.text, "passed" in done.text) == (1, True, False)


def test_a_night_that_builds_nothing_fails_once_and_publishes_nothing(tmp_path):
    service = hosted(GitLab, tmp_path, package="/no/such/package")
    done = service.run()
    failed = [line.split()[1] for line in done.text.splitlines() if line.startswith(" FAIL ")]
    assert (done.status, failed, service.pages.exists()) == (1, ["nightly"], False), done.text
