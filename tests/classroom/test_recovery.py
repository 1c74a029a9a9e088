"""A class whose record, or whole folder, is damaged or gone."""

import shutil

import pytest
from seating import seats_of, states_of
from support import BookFolder

from bootcamp_build import teaching

ROSTER = "name,email\nZoë Müller,zoe@example.org\n=Bob,bob@example.org\n"


@pytest.mark.parametrize("lost", [[], ["class.earlier.json"], ["seats.csv"]])
@pytest.mark.parametrize("damage", [b"{", b"", b'{"schema": 1, "seats": 7}', None])
@pytest.mark.slow
def test_a_damaged_record_is_rebuilt_with_the_same_seats_and_tokens(book, damage, lost):
    roster, folder = book.lessons(a="# A").write({"roster.csv": ROSTER}).root / "roster.csv", book.build / "class"
    before = teaching.class_up(book.root, roster, with_start=False)
    for name in ("class.json", *lost):
        (folder / name).unlink()
    if damage is not None:
        (folder / "class.json").write_bytes(damage)
    assert teaching.class_up(book.root, roster, with_start=False) == before
    assert [path.read_bytes() for path in folder.glob("class.damaged-*")] == [damage] * (damage is not None)


def test_with_only_the_workspaces_left_people_keep_them_and_are_told_of_new_tokens(book):
    roster = book.lessons(a="# A").write({"roster.csv": ROSTER}).root / "roster.csv"
    teaching.class_up(book.root, roster, with_start=False)
    before = seats_of(book)
    for path in (path for path in (book.build / "class").iterdir() if path.name != "workspaces"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert "new tokens, so give them their cards again" in book("class", "up", roster, "--no-start").text
    assert [(seat.name, seat.workspace) for seat in seats_of(book)] == [(seat.name, seat.workspace) for seat in before]


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["deleted", "renamed", "damaged"])
def test_down_ends_the_servers_whatever_became_of_the_folder(book, mishap):
    book.lessons(a="# A")("class", "up", "--seats", "1")
    (seat,) = seats_of(book)
    try:
        if mishap == "deleted":
            shutil.rmtree((book.build / "class").resolve())
        elif mishap == "renamed":
            book = BookFolder(book.root.rename(book.root.with_name("new name")))
        else:
            book.write({"_build/class/class.json": "{", "_build/class/class.earlier.json": "{"})
            (book.build / "class/seats.csv").unlink()
            assert states_of(book) == ["up"]
            assert seats_of(book) == [seat]
    finally:
        book("class", "down")
    assert seat.answer() is None


@pytest.mark.slow
def test_down_cancels_the_jobs_of_a_deleted_class_and_no_others(slurm_book, cluster):
    stranger = cluster.submit("--partition=cpu")
    slurm_book.lessons(a="# A")("class", "up", "--seats", "1", "--runner", "cluster")
    shutil.rmtree((slurm_book.build / "class").resolve())
    assert "still running" in slurm_book("class", "down").text
    assert cluster.jobs() == [stranger]
