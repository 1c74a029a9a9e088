"""A book's words.yml replaces the words that attendees see."""

import json
import re

import pytest
from attending import COURSE, LESSON, kernel_in
from support import REPOSITORY, cell

from bootcamp_build import pipeline, teaching
from bootcamp_build.diagnostics import SourceError
from bootcamp_build.labkit._system.words import BLANK, own_texts

GERMAN = """
stub.code: DEIN CODE HIER
stub.prose: Deine Antwort hier
stub.error: >
  Aufgabe: {task}.
  Ersetze die Zeile "raise" durch deinen Code.
check.failed: "Noch nicht: {reason}"
check.unwritten: "Das fehlt noch. {task}"
check.passed: Bestanden.
note.corrected: "**Diese Lektion wurde korrigiert.**"
note.earlier: Frühere Korrekturen
change.text: geänderter Text
"""


def test_each_key_is_used_and_each_that_is_used_exists():
    sources = [*REPOSITORY.glob("bootcamp_build/**/*.[pj][ys]"), *REPOSITORY.glob("templates/**/*.j2")]
    text = "\n".join(path.read_text() for path in sources)
    listed = {key for key in own_texts() if not key.startswith(("symptom.", "remedy.", "box.", "status."))}
    assert {key for key in listed if f'"{key}"' not in text and f"'{key}'" not in text} == set()
    assert set(re.findall(r"""say\(["']([\w.]*\w)["']""", text)) <= own_texts().keys()


def test_no_english_is_left_in_the_notebooks_once_every_key_is_replaced(book):
    replaced = {
        key: " ".join(["文", *(blank[0] for blank in BLANK.finditer(text))]) for key, text in own_texts().items()
    }
    lesson = "---\nduration: 5m\ntiers: [{name: _1, needs: {gpus: 2, tools: [_3]}}, {name: _2}]\n---\n# 一\n\n"
    lesson += "".join(f"```{{{kind}}}\n字\n```\n" for kind in ("hint", "note", "seealso", "dropdown", "exercise"))
    lesson += "```{figure} https://example.org/1.png\n字\n```\n```{table} 字\n| 1 |\n|---|\n```\n"
    lesson += "```{code-block}\n:caption: 字\n1\n```\n"
    lesson += cell("### BEGIN SOLUTION\n_ = 1\n### END SOLUTION") + cell("_", "tier-_1")
    book.write({"book.yml": "title: 书", "words.yml": json.dumps(replaced), "labs/lab1/lab.yml": "title: 课"})
    pipeline.render(book.lessons(a=lesson, b="# 二").root)
    prose = [(book.build / "workspace/lab1/README.md").read_text()]
    for name in ("start_here.ipynb", "lab1/a.ipynb"):
        for each in book.notebook(name)["cells"]:
            source = "".join(each["source"])
            prose += [source] if each["cell_type"] == "markdown" else re.findall(r'#.*|Error\("(?:.*)', source)
    visible = re.sub(r"\]\(.*?\)|<.*?>|\{name\}|Error|# Runs only on tier", "", "\n".join(prose))
    assert set(re.findall(r"[A-Za-z]{2,}", visible)) == {"min"}


@pytest.mark.slow
def test_stubs_checks_and_corrections_speak_the_books_language(book):
    essay = "# C\n\n**Antwort:**\n\n<!-- BEGIN SOLUTION -->\nWeil der Speicher langsam ist.\n<!-- END SOLUTION -->\n"
    book.write(COURSE | {"words.yml": GERMAN}).lessons(c=essay)
    teaching.class_up(book.root, seats=1, with_start=False)
    path = book.build / "class/workspaces/001-seat/lab1/a.ipynb"
    assert "*Deine Antwort hier.*" in path.with_name("c.ipynb").read_text()
    with kernel_in(path) as run:
        for part in ("labkit.start", "import math", "# DEIN CODE HIER: double it"):
            run.cell(part)
        failure = 'Noch nicht: Das fehlt noch. Aufgabe: double it. Ersetze die Zeile "raise" durch deinen Code.'
        assert run.cell("assert double") == failure
        run("double = lambda value: 2 * value")
        assert run.cell("assert double") == "Bestanden."

    path.write_text(path.read_text().replace("import math", "import math, os"))
    for word in ("typo", "slip"):
        teaching.class_up(book.lessons(a=LESSON.replace("typpo", word)).root, with_start=False)
    note, header = ("".join(each["source"]) for each in json.loads(path.read_text())["cells"][:2])
    assert note.startswith("**Diese Lektion wurde korrigiert.**")
    assert (note.count("geänderter Text"), note.count("Frühere Korrekturen"), "korrigiert" in header) == (2, 1, False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check.pased: Gut", "no words have the key 'check.pased'.*check.passed"),
        ("check.failed: 'Nein: {grund}'", r"has no blank \{grund\}; it has \{reason\}"),
        ("check.passed: ''", "needs a text"),
        ("check: {passed: Gut}", "no words have the key 'check'"),
    ],
)
def test_a_fault_is_named_with_its_line(book, line, message):
    book.write({"words.yml": f"stub.code: HIER\n{line}\n"}).lessons(a="# A")
    with pytest.raises(SourceError, match=f"words.yml:2: .*{message}"):
        pipeline.render(book.root)


def test_a_stub_in_another_language_is_no_mark_but_an_answer_beside_it_still_is(book):
    solved = cell("def f():\n    ### BEGIN SOLUTION\n    return 1\n    ### END SOLUTION")
    pipeline.render(book.write({"words.yml": "stub.code: LÖSUNG HIER"}).lessons(a="# A\n" + solved).root)
    book.lessons(a="# A\n" + solved + cell("# LÖSUNG\nx = 42"))
    assert [each.rule for each in pipeline.check(book.root)] == ["solution-leak"]
