"""One new file adds a scheduler or a container engine. Each is tried in a copy of the package."""

import json
import shutil
from pathlib import Path

import pytest
from seating import seats_of, states_of
from support import cell, copy_of_package, program

from bootcamp_build import pipeline
from bootcamp_build.diagnostics import SourceError

EXAMPLES = Path(__file__).with_name("examples")


def doctor(book, *flags):
    text = book("doctor", "--format", "json", *flags, status=None).text
    return json.loads(text[text.index("[\n") :])


@pytest.mark.slow
def test_one_file_adds_a_scheduler_for_lessons_the_doctor_and_seats(book):
    shutil.copy(EXAMPLES / "spooler.py", copy_of_package(book) / "backends/schedulers")
    book.write({"book.local.yml": "runners: {site: {kind: spooler, queue: day}}"})
    book.lessons(good=cell("!echo queue $QUEUE"), bad=cell("!false"))("run", "--runner", "site", status=1)
    assert [each["status"] for each in book.results().values()] == ["failed", "passed"]
    assert book.printed("good") == "queue day\n"

    findings = doctor(book, "--runner", "site")
    assert [each["node"] for each in findings if each["message"] == "answered"] == ["node1"]
    try:
        book("class", "up", "--seats", "1", "--runner", "site", "--ip", "127.0.0.1")
        assert states_of(book) == ["up"]
    finally:
        book("class", "down")
    assert (states_of(book), len(seats_of(book))) == (["down"], 1)
    book.write({"book.local.yml": "runners: {site: {kind: slurm, queue: day}}"})
    assert "a slurm runner has no use for 'queue'; remove it, or write kind: spooler" in book("run", status=2).text


@pytest.mark.slow
def test_one_file_adds_an_engine_to_the_flags_the_guide_and_the_doctor(book):
    program("env")
    shutil.copy(EXAMPLES / "bare.py", copy_of_package(book) / "backends/engines/env.py")
    assert "apptainer|docker|env|podman" in book("run", "--help").text
    book.lessons(a=cell("!echo inside $IMAGE"))("run", "--container", "env")
    assert book.printed("a") == f"inside {book.build}/images/default.txt\n"
    assert "## Bare metal" in book.tree("workspace")["deployment.md"].decode()
    findings = doctor(book)
    assert [each["status"] for each in findings if each["check"] == "env"] == ["ok"]


@pytest.mark.parametrize(
    ("runner", "message"),
    [
        ("{kind: local, partition: gpu}", "a local runner has no use for 'partition'; remove it, or write kind: slurm"),
        ("{kind: slurm, partion: gpu}", "unknown key 'runners.a.partion'; did you mean 'partition'?"),
        ("{kind: slurm, max_jobs: 0}", "runners.a.max_jobs: should be greater than or equal to 1"),
        ("{kind: pbs}", "there is no kind of runner 'pbs'; write kind: local or kind: slurm"),
        ("{partition: gpu}", "'kind' is missing"),
        ("slurm", "should be a mapping"),
    ],
)
def test_a_runners_keys_are_those_of_its_kind(book, runner, message):
    book.lessons(a="").write({"book.local.yml": f"runners:\n  a: {runner}"})
    with pytest.raises(SourceError) as raised:
        pipeline.load(book.root)
    assert (str(raised.value).startswith("book.local.yml:2: "), message in str(raised.value)) == (True, True), (
        raised.value
    )


def test_an_empty_key_of_another_kind_is_accepted(book):
    book.lessons(a="").write({"book.local.yml": "runners: {a: {kind: local, partition: }}"})
    assert pipeline.load(book.root).config.runners["a"].kind == "local"
