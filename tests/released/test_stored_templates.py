"""999e069-templates.tar.xz holds that commit's templates, any of which a book may have copied."""

import json
import tarfile
import time
from pathlib import Path

import pytest
import yaml
from attending import LESSON as EXERCISE
from playwright.sync_api import expect
from seating import board_of
from support import BookFolder, cell, front

from bootcamp_build import authoring, examining, pipeline, teaching
from bootcamp_build.classroom.state import SeatOptions
from bootcamp_build.templating.templates import Templates

SETTINGS = """
title: Stored
site_url: https://example.org/site
links: {Repository: "https://example.org/course"}
ci: {package: [bootcamp], engine: ENGINE}
environments:
  main: {pip: [six==1.17.0, "git+https://example.org/a.git@v1"], apt: [make], env: {A: b}}
events:
  day: {agenda: [lab1/a, {break: 5m}, lab1/b]}
"""
TIERS = front("duration: 5m\ntiers: [{name: full}, {name: small, omits: some rows}]")
LESSON = TIERS + "# A\n\nSee `a.py`.\n\n" + cell("labkit.claim('rate', 15, at_least=1)\nprint(7)")
# The board has a test of its own. The others need a cluster, a GPU or a server.
NOT_REACHED = {
    "templates/class/board.html.j2", "templates/class/board.js.j2", "templates/class/seat.sbatch.j2",
    "templates/doctor/gpu-test.svg.j2", "templates/job.sbatch.j2", "templates/site/preview.js.j2",
}  # fmt: skip


def with_stored_templates(tmp_path, engine):
    book = BookFolder(tmp_path / "course", {"book.yml": SETTINGS.replace("ENGINE", engine), "labs/lab1/a.py": ""})
    with tarfile.open(Path(__file__).with_name("999e069-templates.tar.xz")) as archive:
        archive.extractall(book.root, filter="tar")
    return book.lessons(a=LESSON, b=front("needs: {gpus: 1}\nduration: 5m") + "# B\n")


@pytest.mark.slow
def test_each_product_is_made_from_them(tmp_path, monkeypatch):
    book = with_stored_templates(tmp_path, "docker")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    used = set()
    source_of = Templates._source

    def noted(templates, name):
        used.add(templates.file_name(name))
        return source_of(templates, name)

    monkeypatch.setattr(Templates, "_source", noted)
    pipeline.build(book.root, options=pipeline.RunOptions(record=True))
    pipeline.site(book.root, event="day")
    pipeline.slides(book.root)
    pipeline.ci(book.root)
    pipeline.ci(book.root, gitlab=True)
    examining.write_playbook(book.root)
    teaching.class_publish(book.root, tmp_path / "published")
    teaching.class_up(book.root, options=SeatOptions(kubernetes=True), seats=1)
    authoring.new_lab(book.root, "lab2")

    assert "15" in (book.build / "site/status.html").read_text()
    stored = {path.relative_to(book.root).as_posix() for path in book.root.glob("[tc]*/**/*.j2")}
    # A book cannot override what makes a book, or what a plain folder gets.
    assert {name for name in stored - used if not any(word in name for word in ("folder-", "new/"))} == NOT_REACHED


@pytest.mark.parametrize("engine", ["docker", "none"])
def test_a_stored_workflow_still_names_the_runner_and_the_commands(tmp_path, engine):
    book = with_stored_templates(tmp_path, engine)
    pipeline.ci(book.root)
    pipeline.ci(book.root, gitlab=True)
    github = yaml.safe_load((book.root / ".github/workflows/bootcamp.yml").read_text())["jobs"]["nightly"]
    gitlab = yaml.safe_load((book.root / ".gitlab-ci.yml").read_text())["nightly"]
    assert github["runs-on"] == gitlab["tags"] == ["self-hosted", "linux", "h100"]
    prepare = "pip install --requirement _build/containers/main/" if engine == "none" else "containers --build docker"
    for job in (github, gitlab):
        assert all(command in json.dumps(job) for command in (prepare, "bootcamp doctor", "bootcamp build --force"))


@pytest.mark.slow
@pytest.mark.parametrize("ours", ["board.html.j2", "board.js.j2"])
def test_a_stored_half_of_the_board_shows_who_is_stuck(tmp_path, browser, ours):
    book = with_stored_templates(tmp_path, "none").lessons(a=front("duration: 5m") + EXERCISE)
    (book.root / "templates/class" / ours).unlink()
    (card,) = teaching.class_up(book.root, seats=1, with_start=False)
    failing = {"tries": 4, "streak": 4, "failure": "Two should give four.", "time": time.time()}
    progress = {"checks": {"lab1/a": {"Exercise: double": failing}}}
    Path(card.workspace, ".labkit/progress.json").write_text(json.dumps(progress))
    with board_of(book) as url, browser.new_page() as page:
        page.goto(url)
        expect(page.locator("#stuck li")).to_have_count(1)
        expect(page.locator("#failures")).to_contain_text("Two should give four.")
