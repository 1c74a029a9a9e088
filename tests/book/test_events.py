import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from seating import Seat, read_until, seats_of
from support import BookFolder, cell, front

from bootcamp_build import pipeline
from bootcamp_build.book.load import load
from bootcamp_build.diagnostics import SourceError

EVENTS = """\
title: Course
events:
  short:
    title: Short *and* | sweet
    start: "23:30"
    agenda: [lab2/c, {break: 15m, title: Tea}, lab1/a]
  long:
    agenda:
      - {day: Monday}
      - {lesson: lab1, duration: 1h}
      - {day: Tuesday, start: 13:00}
      - lab2
"""


@pytest.fixture
def book(book):
    def lesson(name, minutes, text=""):
        return front(f"duration: {minutes}m") + f"# Lesson {name}\n{text}\n" + cell(f"!echo {name} >> $RUNS")

    book.env["RUNS"] = str(book.root / "runs")
    book.lessons(a=lesson("A", 20, "See [the sequel](b.md#lesson-b) and [C](../lab2/c.md)."), b=lesson("B", 10))
    return book.write({"book.yml": EVENTS, "labs/lab2/c.md": lesson("C", 25)})


def agenda_of(book, event):
    return re.findall(r"^(?:### (.*)|\| (\S+\d) \| [\[*]([^\]*]+))", book.text_of("start_here.ipynb", event), re.M)


@pytest.mark.slow
def test_an_event_has_its_own_workspace_with_a_clock_agenda(book):
    for name in ("short", "long"):
        assert f"events/{name}/workspace/start_here.ipynb" in book("render", "--event", name).text
    short, long = (f"events/{name}/workspace" for name in ("short", "long"))
    assert ["".join(each) for each in agenda_of(book, short)] == [
        "23:30–23:55Lesson C", "23:55–00:10Tea", "00:10–00:30Lesson A",
    ]  # fmt: skip
    assert ["".join(each) for each in agenda_of(book, long)] == [
        "Monday", "09:00–09:40Lesson A", "09:40–10:00Lesson B", "Tuesday", "13:00–13:25Lesson C",
    ]  # fmt: skip
    assert book.text_of("start_here.ipynb", short).startswith(r"# Short \*and\* \| sweet")
    assert {path for path in book.tree(short) if path.endswith(".ipynb")} == {
        "start_here.ipynb", "lab1/a.ipynb", "lab2/c.ipynb",
    }  # fmt: skip
    text = book.text_of("lab1/a.ipynb", short)
    assert "See the sequel (not included here) and [C](../lab2/c.ipynb)." in text
    assert ("Previous: Lesson C" in text, "Next:" in text) == (True, False)
    assert not (book.build / "workspace").exists()


def test_a_books_own_start_page_gets_the_agenda_too(book):
    book.write({"templates/start_here.md": "# Welcome\n"})("render", "--event", "short")
    assert len(agenda_of(book, "events/short/workspace")) == 3


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("{agenda: [lab1/aa]}", "no lab or lesson 'lab1/aa'; did you mean 'lab1/a'"),
        ("{agenda: [lab1, lab1/a]}", "has lab1/a twice"),
        ("{agenda: [{break: 5m}]}", "has no lesson"),
        ("{agenda: []}", "has no lesson"),
        ("{title: Nothing}", "agenda"),
        ("{agenda: [lab1, {break: soon}]}", "not a length of time"),
        ("{agenda: [{lesson: lab1, break: 5m}]}", "give one of"),
        ("{agenda: [{lesson: lab1, start: '9:00'}]}", "'start' goes only with 'day'"),
        ("{agenda: [lab1], start: '25:00'}", "a time of day"),
    ],
)
def test_a_faulty_event_is_refused_at_its_line(book, event, message):
    book.write({"book.yml": f"title: Course\nevents:\n  x: {event}\n"})
    with pytest.raises(SourceError) as raised:
        load(book.root)
    assert re.match(rf"book.yml:3: .*{re.escape(message)}", str(raised.value))


def test_an_event_is_warned_of_a_missing_prerequisite_and_of_a_guessed_time(book):
    book.write({"labs/lab2/c.md": front("requires: [lab1/a, lab1/b]") + "# C"})
    found = [(each.rule, each.line, each.problem) for each in pipeline.check(book.root)]
    assert sorted(found) == [
        ("missing-prerequisite", 6, "lab2/c requires lab1/a, which 'short' has later"),
        ("missing-prerequisite", 6, "lab2/c requires lab1/b, which 'short' leaves out"),
        ("untimed-lesson", 6, "lab2/c has no duration, so the agenda gives it 30 minutes"),
        ("untimed-lesson", 12, "lab2/c has no duration, so the agenda gives it 30 minutes"),
    ]
    book.lessons(b=front("requires: [z]"))
    assert "labs/lab1/b.md:1: warning: the book has no lab or lesson 'z'" in book("render").text


@pytest.mark.slow
def test_an_unknown_event_or_a_lesson_outside_it_is_named(book):
    assert "did you mean 'short'" in book("site", "--event", "shrot", status=2).text
    assert "the event 'short' has no lab or lesson" in book("run", "lab1/b", "--event", "short", status=2).text


@pytest.mark.parametrize(
    ("words", "name", "lessons"),
    [
        (["lab1/a"], "course-lab1-a", ["lab1/a"]),
        (["lab1"], "course-lab1", ["lab1/a", "lab1/b"]),
        (["--event", "short"], "course-short", ["lab1/a", "lab2/c"]),
    ],
)
@pytest.mark.slow
def test_an_export_has_just_what_is_named(book, words, name, lessons):
    book("export", *words)
    (path,) = book.build.glob(f"**/export/{name}.tar.gz")
    with tarfile.open(path) as archive:
        found = {each[0] for member in archive.getnames() if (each := re.findall(r"/(lab\d/\w+)\.ipynb", member))}
    assert sorted(found) == lessons


@pytest.mark.slow
def test_an_event_shares_the_books_cache(book):
    book("build", "--event", "short")
    site = book.tree("events/short/site")
    assert ("lab1/a.html" in site, "lab1/b.html" in site) == (True, False)
    assert b"Passed" in site["lab1/a.html"]
    assert not [path for path, data in site.items() if b"Lesson B" in data]
    book("run")
    assert sorted((book.root / "runs").read_text().split()) == ["A", "B", "C"]


@pytest.mark.slow
def test_references_to_a_lesson_that_is_left_out_become_text_on_the_site(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "site/myst_book", root := tmp_path / "book")
    book = BookFolder(root, {"book.yml": (root / "book.yml").read_text() + "events: {x: {agenda: [two]}}"})
    assert "Jupyter Book:" not in book("build", "--event", "x").text
    page = book.tree("events/x/site")["two/references.html"].decode()
    assert "Figure 1 (not included here)" in page
    assert "one/blocks" not in re.sub(r'data-content="[^"]*"', "", page)


@pytest.mark.slow
def test_a_class_remembers_its_event(book):
    book("class", "up", "--seats", "1", "--no-start", "--event", "short")
    book("class", "up", "--no-start")
    (seat,) = seats_of(book)
    assert sorted(path.name for path in seat.workspace.glob("lab*/*.ipynb")) == ["a.ipynb", "c.ipynb"]
    assert len(json.loads(book("class", "status", "--event", "short", "--format", "json").text)) == 1
    assert "the class is for the event short" in book("class", "down", "--event", "long", status=2).text
    book("class", "up", "--no-start", "--event", "nothing", status=2)
    book("class", "up", "--no-start")
    assert "keeps its people and their work" in book("class", "up", "--no-start", "--event", "").text
    assert (seat.workspace / "lab1/b.ipynb").exists()


@pytest.mark.slow
def test_launch_serves_the_events_workspace(book):
    with book.start("launch", "--event", "short") as process:
        try:
            assert Seat("", re.search(r"http\S+token=\S+", read_until(process, "token="))[0]).answer() == 200
        finally:
            process.terminate()
    assert (book.build / "events/short/workspace/start_here.ipynb").exists()
    assert not (book.build / "workspace").exists()


@pytest.mark.slow
@pytest.mark.thorough
def test_an_event_lists_and_judges_only_what_its_own_labs_need(book):
    book.write({"book.yml": "title: T\nevents: {x: {agenda: [lab1]}}", "labs/lab2/c.md": front("needs: {gpus: 8}")})
    book.write({"labs/lab1/lab.yml": "prerequisites: [Knitting]"})
    book.write({"labs/lab2/lab.yml": "prerequisites: [Knitting, Welsh]"})
    book("render")
    book("render", "--event", "x")
    pages = [book.text_of("start_here.ipynb", folder) for folder in ("workspace", "events/x/workspace")]
    assert [(page.count("Knitting"), page.count("Welsh")) for page in pages] == [(1, 1), (1, 0)]
    book.env |= {"SLURM_CONF": "/dev/null", "DOCKER_HOST": "unix:///dev/null"}
    reports = [book("doctor", *flags, status=None).text for flags in ((), ("--event", "x"))]
    assert [("lab1/a" in text, "lab2/c" in text) for text in reports] == [(True, True), (True, False)]
