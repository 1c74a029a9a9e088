import pytest
from other_courses import LFS_POINTER
from support import front, notebook_json, plain_folder

from bootcamp_build import pipeline

FILES = {"labs/lab1/src/train.py": "", "labs/lab1/p (1).png": b"\0", "labs/lab2/b.md": "# B\n## The `x` Part"}


def findings(book, text):
    book.write(FILES).lessons(a=front("outputs: [r/out.bin]") + f"# A\n\nText\n{text}\n")
    return [(each.line, each.rule, each.fix) for each in pipeline.check(book.root, levels={"image-alt": "warning"})]


@pytest.mark.parametrize(
    ("text", "rule", "fix"),
    [
        ("[x](train.py)", "dead-link", "did you mean 'src/train.py'?"),
        ("[x](src/Train.py)", "dead-link", "did you mean 'src/train.py'?"),
        ("@{{ file('src/trian.py') }}", "dead-link", "did you mean 'src/train.py'?"),
        ("@{{ output('r/other.txt') }}", "dead-link", "outputs"),
        ("@{{ lesson('lab2/c') }}", "dead-link", "did you mean 'lab2/b'?"),
        ("<a class=x href='gone.py'>x</a>", "dead-link", "add the file"),
        ('<img alt="x" src="gone.png">', "dead-link", "add the file"),
        ("[![x](gone.png)](src/train.py)", "dead-link", "add the file"),
        ("> [k]: gone.py", "dead-link", "add the file"),
        ("[x](www.example.org)", "dead-link", "https://"),
        ("[x](example.org/page)", "dead-link", "did you mean 'https://example.org/page'?"),
        ("[x](ada@example.org)", "dead-link", "did you mean 'mailto:ada@example.org'?"),
        ('[x]("https://example.org/")', "dead-link", "did you mean 'https://example.org/'?"),
        ("[x]([src/train.py])", "dead-link", "did you mean 'src/train.py'?"),
        ("[x](../../book.yml)", "dead-link", "outside the book"),
        ("[x](/etc/passwd)", "dead-link", "outside the book"),
        ("[x]()", "dead-link", "give it one"),
        ("![x](attachment:gone.png)", "dead-link", "paste"),
        ("[x](../lab2/b.ipynb#the-y-part)", "dead-anchor", "did you mean"),
        ("![](<p (1).png>)", "image-alt", "say what it shows"),
    ],
)
def test_a_fault_is_found_at_its_line(book, text, rule, fix):
    ((line, found, advice),) = findings(book, text)
    assert (line, found) == (7, rule)
    assert fix in advice


def test_look_alikes_are_not_faults(book):
    text = """\
[a](src/train.py "title") [b](./src/) [c](r/out.bin) [d](https://example.org/gone) [e](#a) [f](mailto:a@example.org)
![p](p%20(1).png) [g](../lab2/b.md#the-x-part) [h](../lab2/b.ipynb#The-x-Part) [i](../start_here.ipynb) [j](README.md)
`[k](gone)` $f[x](y)$ <!-- [l](gone) --> \\[m](gone) a[0] (b)

```python
handlers[0](gone)
```

    indented[0](gone)
"""
    assert findings(book, text) == []


@pytest.mark.slow
def test_a_dead_link_fails_the_build_and_spares_the_last_one(book):
    book.lessons(a="# A")("build", "--no-run", "--no-site")
    built = book.tree("")
    assert "labs/lab1/a.md:2: dead link: 'gone.py'" in book.lessons(a="# B\n[x](gone.py)")("build", status=1).text
    assert book.tree("") == built
    assert "dead link" in book("check", status=1).text
    assert "warning: dead link" in book("render").text


def test_severity_can_be_set(book):
    book.write({"book.yml": "title: x\nrules: {image-alt: error, dead-link: off}"}).lessons(a="![](gone.png)")
    assert [(each.rule, each.severity) for each in pipeline.check(book.root)] == [("image-alt", "error")]


def test_a_misspelt_rule_is_named(book):
    (finding,) = pipeline.check(book.write({"book.yml": "title: x\nrules: {dead-links: off}"}).lessons(a="").root)
    assert (finding.rule, finding.fix) == ("unknown-rule", "did you mean 'dead-link'?")


def test_an_archived_folder_is_checked_only_when_it_is_named(tmp_path):
    folder = plain_folder(tmp_path / "repo", {"a.md": "[x](gone.py)", "archived/b.md": "[x](gone.py)"})
    assert [each.file for each in pipeline.check(folder.root)] == ["a.md"]
    assert [each.file for each in pipeline.check(folder.root / "archived")] == ["b.md"]


@pytest.mark.parametrize(
    ("target", "fixes"),
    [
        ("/edit/lab/src/main.c", []),
        ("../../view/lab/src/main.c", []),
        ("/lab/tree/labs/lab/a.ipynb#Top", []),
        ("files/made.zip", []),
        ("/edit/lab/gone.c", ["add the file"]),
        ("/edit/other/src/main.c", ["did you mean 'src/main.c'?"]),
    ],
)
def test_a_link_through_jupyters_server_leads_to_its_file(tmp_path, target, fixes):
    prose = {"cell_type": "markdown", "source": f"# Top\n\n[x]({target})", "metadata": {}}
    files = {"labs/lab/a.ipynb": notebook_json(prose, "!zip made.zip src/*")}
    files |= {"labs/lab/base/main.c": "", "labs/lab/src/main.c": ""}
    assert [each.fix for each in pipeline.check(plain_folder(tmp_path / "repo", files).root)] == fixes


def test_an_lfs_pointer_that_is_left_out_hides_no_other(tmp_path):
    files = dict.fromkeys(["archived/a.md", "drafts/a.md", "lab/a.md", "lab/b.md"], "![x](../p.png)")
    folder = plain_folder(tmp_path / "repo", {**files, "p.png": LFS_POINTER})
    found = pipeline.check(folder.root, exclude=["drafts"])
    assert [(each.file, each.rule) for each in found] == [("lab/a.md", "lfs-pointer")]
