"""What users stored with a release opens whole.

54376fc.tar.xz is a small book after that commit ran `build --no-site --record`, `class up roster.csv` and `class down`.
Then an exercise was answered in the workspace and in seat 1, and seat 2 got a file of notes. The logs are emptied.
"""

import json
import tarfile
from operator import attrgetter
from pathlib import Path

import pytest
from seating import seats_of
from support import BookFolder

from bootcamp_build import pipeline, teaching

LESSON, ANSWER = "lab1/01_rates.ipynb", "# my own answer"


@pytest.fixture
def stored(tmp_path):
    book = BookFolder(tmp_path / "course")
    with tarfile.open(Path(__file__).with_name("54376fc.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="tar")
    return book


class Listener(pipeline.Observer):
    def __init__(self):
        self.writes = []

    def wrote(self, written):
        self.writes.append(written)


def correct(book):
    for path in book.root.glob("labs/lab1/0*"):
        path.write_text(path.read_text().replace("# Rates", "# Corrected").replace("# A notebook", "# Corrected"))


def test_the_book_with_its_templates_and_figures_renders_as_it_did(stored):
    assert pipeline.check(stored.root) == []
    before = stored.text_of(LESSON, "solutions")
    assert "We measured 5 samples/s, in samples" in before
    assert "Our own footer, for Stored course." in before
    (stored.build / "solutions" / LESSON).unlink()
    pipeline.render(stored.root)
    assert stored.text_of(LESSON, "solutions") == before
    assert json.loads(stored.tree("workspace")["labkit/cluster.json"]) == {
        "partition": "gpu", "nodelist": "gpu001,gpu002", "options": ["--mem=8G"],
    }  # fmt: skip


def test_the_ledger_still_tells_our_files_from_a_persons(stored):
    correct(stored)
    pipeline.render(stored.root, observer=(listener := Listener()))
    workspace = listener.writes[0]
    assert (workspace.folder.name, workspace.kept) == ("workspace", [LESSON])
    assert "lab1/02_notebook.ipynb" in workspace.changed
    assert not any((workspace.folder / name).exists() for name in workspace.removed)
    assert ANSWER in stored.text_of(LESSON)
    assert "# Corrected" in stored.text_of("lab1/02_notebook.ipynb")


def test_the_class_keeps_its_seats_tokens_and_work(stored):
    before = [(seat.name, seat.url) for seat in seats_of(stored)]
    correct(stored)
    first, second = teaching.class_up(stored.root, stored.root / "roster.csv", with_start=False)
    assert [(seat.name, seat.url) for seat in seats_of(stored)] == before
    assert all(text in Path(first.workspace, LESSON).read_text() for text in (ANSWER, "# Corrected"))
    assert "# Corrected" in Path(second.workspace, LESSON).read_text()
    assert Path(second.workspace, "notes.txt").read_text() == "my notes\n"
    assert teaching.class_status(stored.root) == [first, second]

    assert second.for_status()["name"] == "Seat holder B"
    assert (second.for_status()["state"], second.for_status()["address"]) == ("down", "http://127.0.0.1:28401/")


@pytest.mark.slow
def test_the_stored_tokens_open_the_restarted_seats(stored):
    tokens = [seat.token for seat in seats_of(stored)]
    try:
        stored("class", "up")
        assert [seat.answer(token) for seat, token in zip(seats_of(stored), tokens, strict=True)] == [200, 200]
    finally:
        stored("class", "down")


@pytest.mark.slow
def test_a_new_run_reports_all_that_the_stored_report_did(stored):
    old, figures = stored.report(), json.loads((stored.root / "labs/lab1/reference.json").read_text())
    report = pipeline.run(stored.root, [], pipeline.RunOptions(tier="cpu", runner="here", record=True))
    new = stored.report()
    assert (new["schema"], old["machine"].keys() <= new["machine"].keys()) == (old["schema"], True)
    for before, after, result in zip(old["lessons"], new["lessons"], report.lessons, strict=True):
        assert before.keys() <= after.keys()
        assert all(hasattr(result, key) for key in [*before, "ran", "source", "line", "cell", "output", "folder"])
        assert all(before[key] == after[key] for key in ("id", "status", "tier", "claims", "params"))
    assert attrgetter("name", "figure", "bounds")(report.lessons[0].claims[0]) == (
        "rate", "5 samples/s", "at least 1 samples/s",
    )  # fmt: skip
    again = json.loads((stored.root / "labs/lab1/reference.json").read_text())
    assert again["lessons"]["01_rates"]["rate"]["value"] == figures["lessons"]["01_rates"]["rate"]["value"]
