"""999e069-class.tar.xz is a small book after that commit ran `class up --no-start` and `class release lab1/a`.

In seat 1, the first exercise was answered and its check was run, and a script got a comment.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from attending import LESSON, SECRET
from seating import seats_of
from support import BookFolder

from bootcamp_build import teaching


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).with_name("999e069-class.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="tar")
    return BookFolder(tmp_path / "course")


def test_the_class_moves_out_of_the_book_and_keeps_its_work_results_and_releases(stored):
    before = [(seat.name, seat.url) for seat in seats_of(stored)]
    (stored.root / "labs/lab1/a.md").unlink()
    script = stored.root / "labs/lab1/src/half.py"
    script.write_text(script.read_text() + "# corrected\n")
    stored.lessons(a1=LESSON.replace("Exercise: double", "Exercise: twice as much"))
    teaching.class_up(stored.root, with_start=False)
    shutil.rmtree(stored.build)

    card, _ = teaching.class_status(stored.root)
    workspace = Path(card.workspace)
    assert [(seat.name, seat.url) for seat in seats_of(stored)] == before
    passed = {"lesson": "lab1/a1", "check": "Exercise: twice as much", "passed": True, "tries": 1}
    assert card.for_status()["checks"] == [passed]
    assert all(text in (workspace / "lab1/a1.ipynb").read_text() for text in ("my own answer", "twice as much"))
    assert all(text in (workspace / "lab1/src/half.py").read_text() for text in ("# mine", "# corrected"))
    (answers,) = workspace.glob("labkit/answers/lab1/*")
    assert (answers.name, all(json.loads(answers.read_text())), SECRET in answers.read_text()) == (
        "a1.json",
        True,
        True,
    )


@pytest.mark.slow
def test_the_stored_tokens_open_the_restarted_seats(stored):
    tokens = [seat.token for seat in seats_of(stored)]
    try:
        stored("class", "up")
        assert [seat.answer(token) for seat, token in zip(seats_of(stored), tokens, strict=True)] == [200, 200]
    finally:
        stored("class", "down")
