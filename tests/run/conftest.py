import pytest
from support import BookFolder


@pytest.fixture
def book(tmp_path):
    return BookFolder(tmp_path / "book").as_ordinary_user()
