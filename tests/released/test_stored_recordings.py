"""999e069.tar.xz is a small book after that commit ran `run --record`, without its _build folder."""

import tarfile
from pathlib import Path

import pytest
from support import BookFolder

from bootcamp_build import pipeline


@pytest.mark.slow
def test_a_recording_is_shown_as_it_was_and_outlasts_a_comment_once_upgraded(tmp_path):
    book = BookFolder(tmp_path / "course")
    with tarfile.open(Path(__file__).with_name("999e069.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="tar")
    pipeline.render(book.root)
    shown = book.text_of("lab1/a.ipynb")
    assert ("```text\nrecorded 7" in shown, "earlier version" in shown) == (True, False)

    book("record")
    book.write({"labs/lab1/sizes.py": "N = 7  # Seven.", "labs/lab1/notes.txt": ""})("render")
    assert book.text_of("lab1/a.ipynb") == shown
    book.write({"labs/lab1/sizes.py": "N = 8"})("render")
    assert "earlier version" in book.text_of("lab1/a.ipynb")
