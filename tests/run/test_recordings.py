"""What `--record` keeps, and how later runs are compared with it."""

import json
from xml.etree import ElementTree

import pytest
from support import cell, front

from bootcamp_build import pipeline
from bootcamp_build.formats import essence
from bootcamp_build.model.reference import is_same_hardware

pytestmark = pytest.mark.slow
TIERS = "tiers: [{name: gpu, needs: {gpus: 1}}, {name: cpu, omits: speed}]"
RATE = front(TIERS) + cell("import os\nlabkit.claim('rate', float(os.environ['RATE']), at_least=1, unit='ms')")
FILE = "labs/lab1/a.recording.json"


def stale(book):
    return [each.problem for each in pipeline.check(book.root) if each.rule == "stale-recording"]


def test_a_recording_is_small_and_portable_and_is_never_shipped(book):
    code = """
        import os, matplotlib.pyplot as plt
        print(os.getcwd())
        plt.plot(range(99))
        !echo small > a.txt; echo report > a.nsys-rep; head -c 300000 /dev/urandom > big.bin
    """
    book.lessons(a=front("outputs: [a.txt, a.nsys-rep, big.bin]") + cell(code), b=cell("print(2)"))("run", "--record")
    text = (book.root / FILE).read_text()
    assert list(json.loads(text)["artifacts"]) == ["a.txt"]
    assert ("image/png" in text, str(book.root) in text, len(text) < 30_000) == (True, False, True)
    assert not [path for folder in ("workspace", "solutions") for path in book.tree(folder) if "recording" in path]

    assert "Nothing new to record" in book("run", "--record").text
    book.lessons(b=cell("print(3)"))
    assert "b.recording.json" in book("run", "lab1/b", "--record").text
    assert (book.root / FILE).read_text() == text


def test_neither_a_lower_tier_nor_a_failure_replaces_a_recording(book):
    book.env["RATE"] = "5"
    book.lessons(a=RATE).fake_gpus(1)
    book("run", "--record")
    recorded = (book.root / FILE).read_bytes()
    assert f"Kept {FILE}, which is from tier gpu" in book("run", "--record", "--tier", "cpu").text
    book.env["RATE"] = "0"
    book("run", "--record", "--force", status=1)
    book("record")
    assert (book.root / FILE).read_bytes() == recorded


SOURCES = {
    "src/f.py": "from src import g\nN = 1",
    "src/g.py": "M = [1,2]",
    "src/unused.py": "",
    "Makefile": "k: k.c\n\t@cat k.c > /dev/null",
    "k.c": "int main(){return 0;}",
    "run.sh": "echo   one",
    "t1.csv": "1",
    "parts/a.txt": "",
}
USING = [
    "from src.f import N\nprint('first',N)",
    "!make -B k; bash run.sh",
    "import os; print('third', open('t' + str(N) + '.c' + 'sv').read(), os.listdir('parts'))",
]


def in_lab(files):
    return {f"labs/lab1/{name}": text for name, text in files.items()}


def using(*cells):
    return front(TIERS) + "".join(map(cell, cells))


def test_a_recording_depends_only_on_the_code_and_files_that_its_lesson_used(book):
    book.write(in_lab(SOURCES)).lessons(a=using(*USING))("run", "--record")
    harmless = {
        "notes.txt": "new",
        "src/unused.py": "1",
        "src/g.py": "'Of g.'\n# Why.\n\nM = [\n    1,\n    2,\n]",
        "Makefile": "# Why.\n\n" + SOURCES["Makefile"],
        "k.c": "/* Why. */\nint main()\n{\n    return 0;  // So.\n}\n",
        "run.sh": "# Why.\n  echo one  # So.\n",
    }
    cells = ['# Why.\nfrom src.f import N\n\nprint("first", N)  # So.', f"# Why.\n{USING[1]}", USING[2]]
    assert stale(book.write(in_lab(harmless)).lessons(a=using(*cells) + "New words.")) == []

    changes = {"src/g.py": "M = 3", "k.c": "#pragma once\n" + SOURCES["k.c"], "run.sh": "echo two", "t1.csv": "2"}
    for name, text in changes.items():
        (found,) = stale(book.write(in_lab({**SOURCES, name: text})))
        assert found.endswith(f"this has changed: shipped files ({name})")
    assert stale(book.write(in_lab({**SOURCES, "parts/b.txt": ""})))[0].endswith("(parts/*)")


def test_the_essence_of_an_f_string_is_the_same_in_every_python():
    assert (
        essence.of_cell("""f"{row['a']!r:>{width}} ms" """) == "_f((row['a'], 114, _f('>', (width, -1, _f()))), ' ms')"
    )


def test_a_cell_for_another_tier_leaves_a_recording_current_and_at_its_cells(book):
    def lesson(tier):
        return front(TIERS) + cell(f":tags: [tier-{tier}]\nnew = 1") + cell("print('first')")

    book.lessons(a=using("print('first')")).fake_gpus(1)
    book("run", "--record")
    assert len(stale(book.lessons(a=lesson("gpu")))) == 1
    assert stale(book.lessons(a=lesson("cpu"))) == []
    book("render")
    cells = ["".join(each["source"]) for each in book.notebook("lab1/a.ipynb")["cells"]]
    assert "```text\nfirst" in cells[cells.index("print('first')") + 1]


def test_a_stale_recording_is_still_shown_at_its_cells_and_marked(book):
    book.write(in_lab(SOURCES)).lessons(a=using(*USING)).fake_gpus(1)
    book("run", "--record")
    assert "earlier version" not in book.text_of("lab1/a.ipynb")
    book.lessons(a=using("new = 1", "other = 2", f"{USING[0]}\nedited = 3", USING[2]))
    assert "shown as from an earlier version, since this has changed: code" in book("render").text
    cells = ["".join(each["source"]) for each in book.notebook("lab1/a.ipynb")["cells"]]
    folded = {cells[index - 1]: text for index, text in enumerate(cells) if "in an earlier version" in text}
    assert list(folded) == [f"{USING[0]}\nedited = 3", USING[2]]
    assert ["first 1" in each for each in folded.values()] == [True, False]
    book.write({"book.yml": "title: T\nrules: {stale-recording: error}"})("site")
    assert "The outputs are from an earlier version" in (book.build / "site/lab1/a.html").read_text()
    assert "a recording of an earlier version" in (book.build / "site/status.html").read_text()


def test_a_stale_recording_drops_what_has_become_an_answer(book):
    line = "total = sum(n * n for n in range(1, 99))"
    book.write(in_lab({"s.py": line})).lessons(a=using("!cat s.py", "print('kept')")).fake_gpus(1)
    book("run", "--record")
    book.write(in_lab({"s.py": f"# BEGIN SOLUTION\n{line}\n# END SOLUTION\nmore = 1"}))("render")
    assert (line in book.text_of("lab1/a.ipynb"), "```text\nkept" in book.text_of("lab1/a.ipynb")) == (False, True)


def test_a_recording_in_the_first_format_is_shown_and_is_upgraded_without_a_run(book):
    book.write(in_lab(SOURCES)).lessons(a=using(*USING)).fake_gpus(1)
    book("run", "--record")
    book("prune", "--all")
    old = {key: value for key, value in json.loads((book.root / FILE).read_text()).items() if key != "uses"}
    book.write({FILE: json.dumps(old)}).lessons(a=using("new = 1", *USING))("render")
    assert "first 1" in book.text_of("lab1/a.ipynb")
    assert f"Upgraded {FILE}" in book.lessons(a=using(*USING))("record").text
    assert stale(book.write(in_lab({"notes.txt": "", "src/g.py": "M = [1, 2]  # Why."}))) == []
    assert len(stale(book.write(in_lab({"src/g.py": "M = 3"})))) == 1


def test_check_reports_a_recording_of_no_lesson(book):
    book.lessons(a=cell("1"))("run", "--record")
    (book.root / "labs/lab1/a.md").rename(book.root / "labs/lab1/b.md")
    assert stale(book) == ["there is no lesson a"]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("<<<<<<< HEAD", "not valid JSON"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("{}", "result"),
    ],
)
def test_a_damaged_recording_is_named(book, content, says):
    text = book.lessons(a="").write({FILE: content})("render", status=2).text
    assert FILE in text
    assert says in text


def test_a_recorded_answer_does_not_reach_attendees(book):
    answer = "return sum(value * value for value in values) / len(values)"
    exercise = cell(f"def f(values):\n    ### BEGIN SOLUTION\n    {answer}\n    ### END SOLUTION\nprint(f([111]))")
    book.lessons(a=front(TIERS) + exercise + cell("print('harmless')")).fake_gpus(1)
    book("run", "--record")
    shown = book.text_of("lab1/a.ipynb")
    assert ("```text\nharmless" in shown, "12321" in shown) == (True, False)

    book.write({FILE: (book.root / FILE).read_text().replace("harmless", answer)})
    assert "output gives away the solution" in book("render", status=1).text
    assert answer not in book.text_of("lab1/a.ipynb")


def test_a_secret_is_not_recorded(book):
    book.env["HUB_TOKEN"] = "s3cr3t-0123456789abcdef"
    book.lessons(a=front("tiers: [{name: a}, {name: b}]") + cell("!echo it is $HUB_TOKEN"))("run", "--record")
    assert "it is ***" in (book.root / FILE).read_text()


def test_a_recording_that_holds_what_is_now_a_secret_is_reported(book):
    book.env["LAB_CODE"] = "made-up-0123456789"
    book.lessons(a=front("tiers: [{name: a}, {name: b}]") + cell("!echo $LAB_CODE"))("run", "--record")
    book.lessons(b=front("needs: {secrets: [LAB_CODE]}") + "# B")
    assert "recording holds the value of LAB_CODE" in book("check").text


def test_drift_shows_in_the_terminal_and_the_summary_and_record_prints_old_beside_new(book):
    def run(rate, *flags):
        book.env["RATE"] = rate
        return book("run", "--force", *flags).text

    book.lessons(a=RATE)
    run("100", "--record")
    assert "drifted" not in run("109")
    drift = "has drifted by -11%: it is 89 ms, and was recorded as 100 ms"
    assert drift in run("89")
    assert drift in (book.build / "summary.md").read_text().replace("\\", "")
    assert "lab1/a, rate: 100 ms -> 89 ms (-11%)" in book("record").text


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("CPU, Intel(R) Xeon(R) Platinum 8481C CPU @ 2.70GHz", "CPU, INTEL XEON PLATINUM 8481C", True),
        ("CPU, AMD EPYC 7763 64-Core Processor", "CPU, AMD EPYC 7763", True),
        ("Tesla T4", "NVIDIA T4", True),
        ("NVIDIA H100 80GB HBM3", "NVIDIA H100 PCIe", False),
        ("2 x NVIDIA H100 80GB HBM3", "NVIDIA H100 80GB HBM3", False),
        ("CPU, Intel Xeon Platinum 8481C", "CPU, Intel Xeon Platinum 8488C", False),
        ("CPU, Intel(R) Xeon(R) CPU @ 2.20GHz", "CPU, Intel(R) Xeon(R) CPU @ 2.80GHz", False),
    ],
)
def test_hardware_is_the_same_in_any_spelling(one, other, is_same):
    assert is_same_hardware(one, other) == is_same


def test_require_recorded_fails_a_lesson_that_drops_a_tier_or_is_skipped(book):
    three = front("tiers: [{name: two, needs: {gpus: 2}}, {name: one, needs: {gpus: 1}}, {name: cpu}]")
    book.lessons(a=three, b=front("needs: {gpus: 1}"), c="").fake_gpus(1)
    assert "it has no recording" in book("run", "--require", "recorded", "--record").text
    assert "no recording" not in book("run", "--require", "recorded").text
    book.fake_gpus(0)
    book("run")
    assert "2 of 3 lessons did not run on their recorded tier" in book("run", "--require", "recorded", status=1).text
    assert [each.get("shortfall") for each in book.results().values()] == [
        "it ran on tier cpu, but was recorded on tier one",
        "it was skipped",
        None,
    ]
    assert ElementTree.parse(book.build / "junit.xml").find("testsuite").get("failures") == "2"


def test_a_failure_says_what_has_changed_since_the_recording(book):
    def install(version, code):
        for old in book.root.glob("site/*.dist-info"):
            old.rename(old.with_name(f"widget-{version}.dist-info"))
        metadata = f"Name: widget\nVersion: {version}\n"
        book.write({f"site/widget-{version}.dist-info/METADATA": metadata, "site/widget.py": code})

    book.env["PYTHONPATH"] = str(book.root / "site")
    install("1.0", "spin = 1")
    book.lessons(a=front(TIERS) + cell("from widget import spin")).fake_gpus(1)
    book("run", "--record")
    install("2.0", "")
    book.fake_gpus(1, driver="590.2")
    changes = "since its recording: driver 580.1 -> 590.2, widget 1.0 -> 2.0"
    assert changes in book("run", status=1).text
    assert book.results()["a"]["changes"] == ["driver 580.1 -> 590.2", "widget 1.0 -> 2.0"]
    book.fake_gpus(0)
    assert "hardware NVIDIA H100 80GB HBM3 -> CPU" in book("run", status=1).text
