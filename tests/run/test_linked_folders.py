"""`bootcamp test` changes nothing through a link."""

import pytest
from support import BookFolder, notebook_json

from bootcamp_build.diagnostics import UsageError
from bootcamp_build.folder import linked_folders
from bootcamp_build.labkit._system.files import read_tree


@pytest.fixture
def folder(tmp_path):
    made = BookFolder(tmp_path / "course", {"../store/raw.csv": "precious", "../deeper/more.csv": "too"})
    (made.root / "book.yml").unlink()
    for link, target in {"course/data": "../store", "store/inner": "../deeper", "deeper/loop": "../store"}.items():
        (tmp_path / link).symlink_to(target)
    return made


@pytest.mark.slow
def test_a_notebook_reads_and_destroys_only_a_copy(folder, tmp_path):
    code = "!grep precious data/inner/loop/raw.csv; echo lost > data/inner/more.csv; rm -rf data/*; touch data/new"
    folder.write({"a.ipynb": notebook_json(code)}).as_ordinary_user()("test", folder.root)
    assert sorted(path.name for path in (tmp_path / "store").iterdir()) == ["inner", "raw.csv"]
    assert read_tree(tmp_path / "deeper")["more.csv"] == b"too"


@pytest.mark.slow
def test_a_read_only_folder_is_not_copied(folder, tmp_path):
    (tmp_path / "store/inner").unlink()
    (tmp_path / "store/raw.csv").chmod(0o444)
    (tmp_path / "store").chmod(0o555)
    folder.write({"a.ipynb": notebook_json("!test -L data -a -f data/raw.csv")}).as_ordinary_user()("test", folder.root)


def test_one_that_is_too_large_to_copy_is_refused(folder, tmp_path):
    with (tmp_path / "store/huge").open("wb") as sparse:
        sparse.truncate(linked_folders.MAX_LINKED_BYTES + 1)
    with pytest.raises(UsageError, match=r"more than 2 GB.*chmod -R a-w"):
        linked_folders.follow_links({"course/data": folder.root / "data"}, tmp_path, folder.build)
