"""A build with nothing to do repeats the last one's answer, and any change at all brings back the whole build."""

import os
import shutil
from dataclasses import replace

import pytest
from support import BookFolder, cell, front

from bootcamp_build import pipeline, unchanged
from bootcamp_build.observer import QUIET, Observer
from bootcamp_build.run import host
from bootcamp_build.run.options import RunOptions

pytestmark = pytest.mark.slow
OPTIONS = RunOptions()
NEEDY = front("needs: {gpus: 1, tools: [rare-tool]}") + "# Needy\n\n![](picture.svg)\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    book = BookFolder(tmp_path_factory.mktemp("unchanged") / "book", {"labs/lab1/picture.svg": "<svg/>"})
    return book.lessons(a=cell("print(1)"), needy=NEEDY)


def is_repeated(book, labs=(), options=OPTIONS):
    return unchanged.replay(book.root, labs, options, False, QUIET) is not None


def test_the_repeated_answer_is_that_of_a_whole_build(built):
    def answer():
        said = [line for line in built("build").text.splitlines() if not line.startswith("...")]
        products = {name: built.tree(name) for name in ("workspace", "executed", "site")}
        return said, products, [(built.build / name).read_text() for name in ("report.json", "junit.xml")]

    built("render")
    built.write({"_build/workspace/lab1/picture.svg": "mine"})("build")
    memo = built.build / ".state/last-build.json"
    before, repeated = memo.stat().st_ino, answer()
    assert memo.stat().st_ino == before
    memo.write_text("[damaged")
    assert answer() == repeated
    assert all(any(part in line for line in repeated[0]) for part in ("[image-alt]", "kept ", "(cached)", "skipped"))


def same_size_and_time(book, _):
    before = (path := book.root / "labs/lab1/picture.svg").stat()
    path.write_text("<SVG/>")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def on_path(book, patch, folder):
    patch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def new_tool(book, patch):
    book.write({"../tools/rare-tool": ""})
    (book.root.parent / "tools/rare-tool").chmod(0o755)
    on_path(book, patch, book.root.parent / "tools")


def new_release(book, patch):
    book.write({"../release/templates/footer.md.j2": ""})
    patch.setattr(unchanged, "packaged_root", lambda: book.root.parent / "release")


CHANGES = {
    "an edit that keeps size and time": same_size_and_time,
    "a new file": lambda book, _: book.write({"labs/lab1/src/new.py": ""}),
    "a removed file": lambda book, _: (book.root / "labs/lab1/src/new.py").unlink(),
    "a mode": lambda book, _: (book.root / "labs/lab1/picture.svg").chmod(0o755),
    "an empty lab": lambda book, _: (book.root / "labs/lab2").mkdir(),
    "a site's settings": lambda book, _: book.write({"book.local.yml": "copyright: Us"}),
    "a template": lambda book, _: book.write({"templates/footer.md.j2": "The end"}),
    "a deleted product": lambda book, _: (book.build / "workspace/lab1/a.ipynb").unlink(),
    "an edited product": lambda book, _: book.write({"_build/containers/default/Dockerfile": "FROM x"}),
    "no cache": lambda book, _: shutil.rmtree(book.build / "cache"),
    "a package": lambda _, patch: patch.setattr(host, "_packages", lambda: ("torch-3.0",)),
    "a GPU": lambda book, patch: on_path(book, patch, book.fake_gpus(1)),
    "a tool": new_tool,
    "bootcamp itself": new_release,
}


def test_each_change_is_noticed(built, monkeypatch):
    for name, change in CHANGES.items():
        pipeline.build(built.root, with_site=False)
        assert is_repeated(built), name
        with monkeypatch.context() as patch:
            change(built, patch)
            assert not is_repeated(built), name


def test_other_flags_are_another_build(built):
    pipeline.build(built.root, with_site=False)
    flags = [{"force": True}, {"record": True}, {"require_full": True}, {"tier": "full"}, {"edition": "attendee"}]
    assert [each for each in flags if is_repeated(built, options=replace(OPTIONS, **each))] == []
    assert not is_repeated(built, ["lab1"])
    assert unchanged.replay(built.root, (), OPTIONS, True, QUIET) is None


def test_a_change_during_the_build_is_noticed(built):
    class Meddler(Observer):
        def reported(self, report):
            (built.build / "workspace/lab1/a.ipynb").unlink()

    pipeline.build(built.root, with_site=False, observer=Meddler())
    assert not is_repeated(built)


def test_a_file_that_vanishes_as_it_is_listed_stops_nothing(built, monkeypatch):
    def walk(folder, real=os.walk):
        return ((parent, inner, [*files, ".~a.ipynb"]) for parent, inner, files in real(folder))

    monkeypatch.setattr(os, "walk", walk)
    assert pipeline.build(built.root, with_site=False).exit_status == 0


def test_a_failure_is_never_repeated(book):
    assert pipeline.build(book.lessons(a=cell("1 / 0")).root, with_site=False).exit_status == 1
    assert not is_repeated(book)
