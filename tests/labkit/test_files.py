"""A rebuild never overwrites or deletes a file that a person changed."""

import pytest

from bootcamp_build.labkit._system import files


@pytest.fixture
def sync(tmp_path):
    return lambda content: files.sync(tmp_path / "out", content, tmp_path / "ledger.json")


def test_only_what_is_ours_is_replaced_or_removed(sync, tmp_path):
    out = sync(
        {"edited": b"1", "d/stale": b"1", "edited stale": b"1", "plain": b"1", "same": b"1", "lost": b"1"}
    ).folder
    for name in ("edited", "edited stale", "own", "in the way"):
        (out / name).write_bytes(b"mine")
    (out / "lost").unlink()
    for _ in range(2):
        written = sync({"edited": b"2", "plain": b"2", "same": b"1", "lost": b"2", "in the way/x": b"2"})
        assert sorted(written.kept) == ["edited", "edited stale", "in the way/x"]
    assert written.changed == []
    mine = dict.fromkeys(("edited", "edited stale", "own", "in the way"), b"mine")
    assert files.read_tree(out) == mine | {"plain": b"2", "same": b"1", "lost": b"2"}
    assert not (out / "d").exists()


def test_nothing_is_written_through_a_link(sync, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "out/lab").symlink_to(tmp_path / "elsewhere")
    assert sync({"lab/x": b"1"}).kept == ["lab/x"]
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_sync_that_is_cut_short_leaves_our_files_ours(sync, monkeypatch):
    out = sync({"a": b"1", "b": b"1"}).folder
    write = files.write_atomically

    def cut_short(path, data):
        if path.name == "b":
            raise KeyboardInterrupt
        write(path, data)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(files, "write_atomically", cut_short)
        sync({"a": b"2", "b": b"2"})
    assert files.read_tree(out) == {"a": b"2", "b": b"1"}
    assert sync({"a": b"3", "b": b"3"}).changed == ["a", "b"]


@pytest.mark.slow
def test_the_command_says_which_files_it_kept(book):
    book.lessons(a="# One")("render")
    (book.build / "workspace/lab1/a.ipynb").write_text("my answers")
    assert "workspace/lab1/a.ipynb, which has been changed" in book.lessons(a="# Two")("render").text
    assert book.tree("workspace")["lab1/a.ipynb"] == b"my answers"
    book("containers")
    assert b"# Two" in book.tree("containers")["default/workspace/lab1/a.ipynb"]
