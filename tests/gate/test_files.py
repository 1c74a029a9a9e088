"""Which files are shipped, and which stay behind."""

import bz2
import gzip
import lzma
import subprocess

import pytest
from packed import holders, tarred, zipped
from support import cell, front, program

from bootcamp_build import authoring, pipeline
from bootcamp_build.book.load import load
from bootcamp_build.diagnostics import BootcampError
from bootcamp_build.formats import archives

SECRET = "made-up-value-0123456789"
KEY = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\n" + "bWFkZS11cA" * 7 + "\n"


def shipped(book):
    lab = load(book.root).labs[0]
    assert lab.files["attendee"].keys() == lab.files["solutions"].keys()
    return sorted(lab.files["attendee"])


def in_lab(**files):
    return {f"labs/lab1/{name}": content for name, content in files.items()}


def test_what_git_ignores_is_not_shipped_unless_it_is_included(book):
    files = dict.fromkeys(["a.log", "keep.log", "out/x", "out/deep/y", "src/z.o", "src/z.c", "draft.md"], "1")
    book.write(in_lab(**files, **{"src/.gitignore": "*.o"})).lessons(a="# A").write({"labs/scratch/a.md": "# B"})
    book.write({".gitignore": "*.log\r\n!keep.log\r\nout/\r\ndraft.md\r\n/labs/scratch"})
    (book.root / "labs/lab1/out/elsewhere").symlink_to("/")
    (book.root / "labs/lab1/alias").symlink_to("a.log")
    assert shipped(book) == ["keep.log", "src/.gitignore", "src/z.c"]
    assert [lesson.id for lesson in load(book.root).lessons] == ["lab1/a"]
    book.write(in_lab(**{"lab.yml": "include: [out/deep/, '*.o']"}))
    assert shipped(book) == ["keep.log", "out/deep/y", "src/.gitignore", "src/z.c", "src/z.o"]


def test_in_a_repository_gits_other_rules_count_and_so_does_what_it_tracks(book, tmp_path):
    def git(*words):
        subprocess.run([program("git"), *words], cwd=tmp_path, check=True, capture_output=True)

    book.lessons(a="# A").write(in_lab(**dict.fromkeys(["a.log", "forced.log", "mine.txt", "b.py"], "1")))
    git("init")
    book.write({"../.gitignore": "*.log", "../.git/info/exclude": "mine.txt"})
    git("add", "--force", "book/labs/lab1/forced.log")
    assert shipped(book) == ["b.py", "forced.log"]
    git("rm", "--cached", "book/labs/lab1/forced.log")
    assert len(shipped(book.write({"../.gitignore": "*"}))) == 4


@pytest.mark.parametrize("link", ["[It](out/it.csv)", "@{{ file('out/it.csv') }}", "```{include} out/it.csv\n```"])
def test_a_link_to_an_ignored_file_says_why_it_is_dead(book, link):
    book.write({".gitignore": "out/", **in_lab(**{"out/it.csv": "1"})}).lessons(a=link)
    with pytest.raises(BootcampError, match=r"dead link.*git ignores"):
        pipeline.build(book.root, with_run=False, with_site=False)


def encrypted(data):
    """Set the flag that says so, in the archive's directory."""
    at = data.rindex(b"PK\x01\x02") + 8
    return data[:at] + b"\x01" + data[at + 1 :]


HOLDS, UNREAD = "holds the value of HF_TOKEN", "cannot read"
WITHHELD = {
    **dict.fromkeys([".env", ".env.local", "conf/.netrc", "id_ed25519"], ("A=1", "credentials")),
    "deploy.pem": (KEY, "credentials"),
    "home.tgz": (tarred({"me/.netrc": b"x"}, "w:gz"), "credentials"),
    "a.py": (f"token = '{SECRET}'", HOLDS),
    "wide.txt": (SECRET.encode("utf-16"), HOLDS),
    "a.nsys-rep": (b"NV\0\1\x18" + SECRET.encode() + b"Z\0", HOLDS),
    "nested.xz": (lzma.compress(tarred({"in.zip": zipped({"a.bz2": bz2.compress(SECRET.encode())})})), HOLDS),
    "named.zip": (zipped({SECRET: b""}), HOLDS),
    "run.pyz": (b"#!/usr/bin/env python\n" + zipped({"a": SECRET * 9}), HOLDS),
    "a.zst": (b"\x28\xb5\x2f\xfd\0", UNREAD),
    "a.7z": (b"7z\xbc\xaf\0", UNREAD),
    "locked.zip": (encrypted(zipped({"a": "1"})), "encrypted or damaged"),
    "cut.zip": (zipped({"a": "1"})[:-30], "encrypted or damaged"),
    "bomb.gz": (gzip.compress(bytes(2_000_000)), "over 1 MB"),
    "many.zip": (zipped({str(number): b"" for number in range(1001)}), "over 1 MB"),
}


@pytest.mark.parametrize("name", WITHHELD)
@pytest.mark.slow
def test_a_file_stays_behind_and_the_page_says_why(book, monkeypatch, name):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1_000_000)
    content, reason = WITHHELD[name]
    book.write(in_lab(**{name: content, "lab.yml": "include: ['*']"})).lessons(a=f"# A\n[The file]({name})")
    assert shipped(book) == []
    (finding,) = pipeline.check(book.root)
    assert (finding.file, finding.rule, reason in finding.problem) == (f"labs/lab1/{name}", "withheld-file", True)
    pipeline.render(book.root)
    for text in (book.text_of("lab1/a.ipynb"), book.tree("workspace")["lab1/README.md"].decode()):
        assert reason in text.replace("\\", "")


def test_harmless_files_of_the_same_kinds_are_shipped(book, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    files = {".env.example": "HF_TOKEN=", "id_rsa.pub": "ssh-rsa", "a.tgz": tarred({"a": b"1"}, "w:gz"), "a.bin": b"\0"}
    assert shipped(book.write(in_lab(**files)).lessons(a="# A")) == sorted(files)


def test_import_leaves_out_credentials_and_what_git_ignores(book, tmp_path):
    files = {"a.ipynb": '{"cells": []}', ".env": SECRET, "private/notes.txt": SECRET, ".gitignore": "private/"}
    book.write({f"../src/{name}": text for name, text in files.items()})
    review = authoring.import_notebooks(tmp_path / "src", tmp_path / "new")
    assert holders(tmp_path / "new", SECRET) == []
    assert any(".env, private/notes.txt" in line for line in review)


@pytest.mark.slow
def test_the_site_and_the_recording_name_neither_the_author_nor_their_home(book, tmp_path):
    home = tmp_path / "home" / "quokka7"
    home.mkdir(parents=True)
    book.env |= {"HOME": str(home), "USER": "quokka7", "LOGNAME": "quokka7"}
    code = """
        import getpass, os
        print(os.path.expanduser("~/.cache"), f"/tmp/torchinductor_{getpass.getuser()}")
        open("log.txt", "w").write(f"by {getpass.getuser()}")
        open("a.rep", "wb").write(b"\\0\\1HOME=" + os.environb[b"HOME"])
    """
    book.lessons(a=front("outputs: [log.txt, a.rep]") + "[Log](log.txt), [made](a.rep), [kept](b.rep)\n" + cell(code))
    book.write({"book.local.yml": f"environments: {{default: {{env: {{HF_HOME: {home}/hf}}}}}}"})
    book.write(in_lab(**{"b.rep": b"\0\1" + bytes(home)}))("build", "--record")
    site = book.tree("site")
    assert holders(book.build / "site", "quokka7") == []
    assert holders(book.root / "labs", "quokka7") == ["lab1/b.rep"]
    assert b"~/.cache /tmp/torchinductor_user" in site["lab1/a.html"]
    assert site["lab1/log.txt"] == b"by user"
    assert all(b"withheld from the site" in site[f"lab1/{name}.rep.html"] for name in "ab")
    assert {"lab1/a.rep", "lab1/b.rep"} <= book.tree("executed").keys()


def test_a_token_that_no_variable_holds_is_masked_in_a_lesson_and_its_file_is_withheld(book):
    token = "hf_" + "MadeUpValue" * 3 + "0"
    files = {"token.txt": token, "pip.conf": "index-url = https://me:Made-up-0123@example.org", ".env.example": "A="}
    book.write(in_lab(**files)).lessons(a=cell(f"token = '{token}'"))
    pipeline.build(book.root, with_run=False, with_site=False)
    assert shipped(book) == [".env.example"]
    assert not holders(book.build, token)


@pytest.mark.slow
def test_a_parameter_that_is_named_like_a_secret_is_masked(book):
    book.lessons(a=front("params: {hub_token: ''}") + cell("print(hub_token)"))("run", "-p", f"hub_token={SECRET}")
    assert book.printed("a") == "Parameters: hub_token='***'\n***\n"
    assert not holders(book.build, SECRET)
