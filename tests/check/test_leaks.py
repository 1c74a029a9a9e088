import gzip
import io
import lzma
import tarfile
import zipfile

import pytest
from support import cell, front

from bootcamp_build import pipeline
from bootcamp_build.book.load import load
from bootcamp_build.check import leaks
from bootcamp_build.formats import archives
from bootcamp_build.render import workspace

ANSWER = "return samples / seconds"
EXERCISE = cell(f"def rate(samples, seconds):\n    ### BEGIN SOLUTION\n    {ANSWER}\n    ### END SOLUTION")
SCRIPT = {"labs/lab1/s.py": "### BEGIN SOLUTION\nscaled = [2 * each for each in range(3)]\n### END SOLUTION\n"}


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"labs/lab1/b.md": f"# B\n{cell('x = 1')}Hint: `{ANSWER.replace(' / ', '/')}`"}, "labs/lab1/b.md:5"),
        ({"labs/lab1/copy.py": f"def rate(samples, seconds):\n\t{ANSWER}"}, "labs/lab1/copy.py:1"),
    ],
)
def test_a_solution_in_public_text_fails_the_build(book, files, place):
    done = book.lessons(a=EXERCISE).write(files)("build", status=1)
    assert done.text.startswith(place)
    assert "gives away the solution at labs/lab1/a.md:4" in done.text
    assert not (book.build / "workspace").exists()


def test_a_one_line_idiom_in_another_cell_is_only_a_warning(book):
    idiom = "loss = criterion(output, target)"
    book.lessons(a=cell(idiom) + cell(f"### BEGIN SOLUTION\n{idiom}\n### END SOLUTION"))
    found = pipeline.check(book.root, levels={"undefined-name": "off"})
    assert [(each.rule, each.severity) for each in found] == [("solution-echo", "warning")]


@pytest.mark.slow
def test_a_solution_in_an_output_never_reaches_the_site(book):
    book.write(SCRIPT).lessons(
        source=EXERCISE + cell("import inspect; inspect.getsource(rate)"),
        grep=cell("!grep -n --color=always each s.py"),
        traceback=EXERCISE + cell("rate(1, 0)", "raises-exception"),
        short=cell("def f():\n    ### BEGIN SOLUTION\n    return 1\n    ### END SOLUTION") + cell("print(In[2])"),
        artifact=front("outputs: [c.txt]") + "@{{ output('c.txt') }}\n" + cell("!cp s.py c.txt"),
    )
    found = [line.partition(":")[0] for line in book("build", status=1).text.splitlines() if "[solution-leak]" in line]
    assert found == [f"labs/lab1/{name}.md" for name in ("artifact", "grep", "short", "source", "traceback")]
    assert not (book.build / "site").exists()


@pytest.mark.slow
def test_short_common_and_shared_lines_raise_no_alarm_and_a_failure_shows_no_solution(book):
    common = "import collections.abc\nfor index in range(10):\n    x = 1\nsys.stdout.flush()"
    shared = "total = sum(range(100)) + 1"
    regions = (common, f"{shared}\nmean = total / len(range(100))")
    book.write(SCRIPT).lessons(
        a=cell(f"{common}\n{shared}")
        + "".join(cell(f"### BEGIN SOLUTION\n{each}\n### END SOLUTION") for each in regions)
        + cell(f"print({common!r}, {shared!r})")
        + cell("!cat s.py", "solution"),
        b=EXERCISE + cell("rate(1, 0)"),
    )
    assert "solution-leak" not in book("build", status=1).text
    site = b"".join(book.tree("site").values())
    assert b"The run failed at this cell" in site
    assert not any(secret in site for secret in (b"scaled =", b">scaled<", b"ZeroDivisionError", b">mean<"))


def solved(line, comment="#"):
    return f"{comment} BEGIN SOLUTION\n{line}\n{comment} END SOLUTION\n"


def severities(book):
    return {each.severity for each in pipeline.check(book.root) if "solution" in each.rule}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("int i = blockIdx.x * blockDim.x + threadIdx.x;", set()),
        ("i = (blockIdx%x - 1) * blockDim%x + threadIdx%x", set()),
        ("cudaMemcpy(device_x, host_x, bytes, cudaMemcpyHostToDevice);", {"warning"}),
        ("y[row * width + column] = alpha * x[row * width + column] + beta;", {"error"}),
    ],
)
def test_an_idiom_may_stand_in_a_worked_example(book, line, expected):
    book.lessons(a=cell(f"%%writefile scale.cu\nvoid scale() {{\n{line}\n}}"))
    book.write(
        {"labs/lab1/add.cu": f"void add() {{\n{solved(line, '//')}}}", "labs/lab1/mul.cu": f"void mul() {{\n{line}"}
    )
    assert severities(book) == expected


@pytest.mark.parametrize(
    ("place", "expected"), [("lab2/use.py", "warning"), ("lab2/b.md", "warning"), ("lab0/b.md", "error")]
)
def test_a_later_lab_may_use_an_earlier_answer(book, place, expected):
    answer = "total = sum(each * each for each in values)\nspread = total / len(values) - mean**2"
    book.lessons(a=cell(solved(answer))).write({"labs/lab2/a.md": "# Later", f"labs/{place}": cell(answer)})
    assert severities(book) == {expected}


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files, mode="w"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


SOURCE = SCRIPT["labs/lab1/s.py"].encode()
UNMARKED = SOURCE.split(b"\n")[1]
PADDING = bytes(100_000)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (zipped({"s.py": SOURCE}), {"solution-leak"}),
        (tarred({"s.py": UNMARKED}), {"solution-leak"}),
        (tarred({"s.py": UNMARKED.decode().encode("utf-16")}, "w:bz2"), {"solution-leak"}),
        (gzip.compress(UNMARKED), {"solution-leak"}),
        (lzma.compress(tarred({"in.zip": zipped({"s.py.gz": gzip.compress(SOURCE)})})), {"solution-leak"}),
        (tarred({"big": PADDING, "s.py": SOURCE}, "w:gz"), {"solution-leak", "doubtful-solution"}),
        (zipped({**dict.fromkeys("abcdefgh", PADDING), "s.py": SOURCE}), {"solution-leak", "doubtful-solution"}),
        (zipped({str(number): b"" for number in range(100)}), {"doubtful-solution"}),
        (zipped({"s.py": SOURCE})[:-30], {"doubtful-solution"}),
        (zipped({"times.csv": b"1,2"}), set()),
    ],
    ids=range(10),
)
def test_an_archive_among_the_outputs_is_searched_up_to_a_limit(book, monkeypatch, output, expected):
    monkeypatch.setattr(archives, "OUTPUT_BYTES", 40_000)
    model = load(book.write(SCRIPT).lessons(a=front("outputs: [out]")).root)
    found = list(leaks.in_results(model, workspace.render(model, "attendee"), {}, {"lab1/out": output}))
    assert {each.rule for each in found} == expected
    assert all(each.file == "labs/lab1/a.md" and "lab1/out" in each.problem for each in found)
