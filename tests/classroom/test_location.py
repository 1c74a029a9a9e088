"""A class outlasts a cleaned, renamed or copied book."""

import errno
import hashlib
import json
import shutil
from pathlib import Path

import pytest
from seating import seats_of
from support import BookFolder, cell

from bootcamp_build import pipeline, teaching
from bootcamp_build.diagnostics import UsageError


@pytest.fixture
def seat(book):
    (card,) = teaching.class_up(book.lessons(a="# A").root, seats=1, with_start=False)
    Path(card.workspace, "mine.txt").write_text("mine")
    return card.seat


def goes_on(root, seat, **options):
    (card,) = teaching.class_up(root, with_start=False, **options)
    work = root / "_build/class/workspaces/001-seat/mine.txt"
    return (card.seat, work.read_text(), work.resolve().is_relative_to(root)) == (seat, "mine", False)


def test_it_outlasts_a_clean_and_then_a_renaming_and_another_clean(book, seat):
    shutil.rmtree(book.build)
    assert goes_on(book.root, seat)
    renamed = book.root.rename(book.root.with_name("renamed"))
    assert goes_on(renamed, seat)
    shutil.rmtree(renamed / "_build")
    assert goes_on(renamed, seat)
    (card,) = teaching.class_up(BookFolder(book.root).lessons(a="# B").root, seats=1, with_start=False)
    assert card.seat.token != seat.token


def test_a_book_that_was_moved_with_no_link_is_told_where_its_class_is(book, seat):
    folder = (book.build / "class").resolve()
    shutil.rmtree(book.build)
    renamed = book.root.rename(book.root.with_name("renamed"))
    with pytest.raises(UsageError, match=f"--folder DIR.*{folder.name}"):
        teaching.class_status(renamed)
    assert goes_on(renamed, seat, folder=folder)


def test_a_copy_of_the_book_leaves_the_class_to_the_original(book, seat, tmp_path):
    copy = shutil.copytree(book.root, tmp_path / "copy", symlinks=True)
    assert teaching.class_up(copy, seats=1, with_start=False)[0].seat.token != seat.token
    assert goes_on(book.root, seat)


@pytest.mark.parametrize("is_another_disk", [False, True])
def test_it_moves_to_a_place_of_the_instructors_choice(book, seat, tmp_path, monkeypatch, is_another_disk):
    before, rename = (book.build / "class").resolve(), Path.rename

    def rename_on_one_disk(path, target):
        if is_another_disk and path.parent != target.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_on_one_disk)
    for place, problem in ((book.root / "work", "inside the book"), (tmp_path, "holds other files")):
        with pytest.raises(UsageError, match=problem):
            teaching.class_up(book.root, with_start=False, folder=place)
    assert goes_on(book.root, seat, folder=tmp_path / "project/class")
    shutil.rmtree(book.build)
    assert goes_on(book.root, seat)
    assert ((book.build / "class").resolve(), before.exists()) == (tmp_path / "project/class", False)


@pytest.fixture
def with_data(book, tmp_path):
    (tmp_path / "set.txt").write_text("big")
    data = {"set": {"url": (tmp_path / "set.txt").as_uri(), "sha256": hashlib.sha256(b"big").hexdigest()}}
    return book.write({"book.local.yml": json.dumps({"data": data})}).lessons(c=cell("open('data/set/set.txt')"))


def test_data_is_stored_once_and_is_read_only(with_data):
    teaching.class_up(with_data.root, seats=3, with_start=False)
    (real,) = {(seat.workspace / "lab1/data/set/set.txt").resolve() for seat in seats_of(with_data)}
    assert real.samefile(*with_data.build.glob("data/*/set.txt"))
    shutil.rmtree(with_data.build)
    assert (real.read_text(), real.stat().st_mode & 0o222, real.parent.stat().st_mode & 0o222) == ("big", 0, 0)


@pytest.mark.slow
def test_a_file_that_was_saved_into_the_books_own_data_is_kept(with_data):
    with_data("data")
    pipeline.render(with_data.root)
    with_data.write({"_build/workspace/data/set/mine.txt": "mine"})("data")
    assert [path.read_text() for path in with_data.build.glob("workspace/data/*/mine.txt")] == ["mine"]
    assert not (with_data.build / "workspace/data/set/mine.txt").exists()
