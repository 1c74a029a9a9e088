"""Answers, results and releases stay with their own exercise, however the author rearranges the course."""

import json
import random
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from support import IS_THOROUGH, cell, front

from bootcamp_build import pipeline, teaching
from bootcamp_build.labkit._workspace.course import parse_index
from bootcamp_build.labkit._workspace.delivery.cells import text_of


class Listener(pipeline.Observer):
    said = ""

    def note(self, text):
        self.said += text


def deliver(book):
    """Returns the one seat's card, and what the instructor is told."""
    (card,) = teaching.class_up(book.root, seats=1, with_start=False, observer=(listener := Listener()))
    return card, listener.said


def solved(name, answer, **options):
    heading = "".join(f":{key}: {value}\n" for key, value in options.items())
    return cell(f"{heading}def {name}(x):\n    ### BEGIN SOLUTION\n    return {answer}\n    ### END SOLUTION")


def answer_in(path, text):
    notebook = json.loads(path.read_text())
    next(each for each in notebook["cells"] if "YOUR CODE" in text_of(each))["source"] = text
    path.write_text(json.dumps(notebook))


def texts_in(path):
    return [text_of(each) for each in json.loads(path.read_text())["cells"] if not each["id"].startswith("bootcamp")]


def released(card):
    return "".join(path.read_text() for path in Path(card.workspace).glob("labkit/answers/**/*.json"))


def test_an_answer_moves_with_its_exercise(book):
    exercise, check = solved("rate", "x / 2"), cell("assert rate(1)", "check")
    card, _ = deliver(book.lessons(a=cell("a = 1") + exercise + cell("b = 2") + cell("c = 3") + check))
    answer_in(path := Path(card.workspace, "lab1/a.ipynb"), "mine")
    deliver(book.lessons(a=cell("a = 1") + cell("b = 2") + cell("c = 3") + exercise + check))
    assert texts_in(path)[1:] == ["a = 1", "b = 2", "c = 3", "mine", "assert rate(1)"]


@pytest.mark.parametrize("name", ["rate", "exam"])
@pytest.mark.parametrize("is_kept", [True, False])
@pytest.mark.slow
def test_a_new_lesson_under_a_released_name_stays_withheld(book, name, is_kept):
    first = "# A lesson\n" + solved("rate", "x / seconds_taken")
    deliver(book.lessons(a=first))
    teaching.class_release(book.root, ["lab1/a"])
    card, said = deliver(book.lessons(a="# A lesson\n" + solved(name, "EXAM * 12345"), a0=first * is_kept))
    assert ("EXAM" in released(card), "seconds_taken" in released(card)) == (False, is_kept)
    assert "wait for `class release`: lab1/a (Exercise 1)" in said
    teaching.class_release(book.root, ["lab1/a"])
    assert "EXAM" in released(card)


def test_a_corrected_answer_stays_released_and_an_added_one_does_not(book):
    check = cell("assert rate(1)", "check")
    deliver(book.lessons(a=solved("rate", "round(x / seconds, 2)") + check))
    teaching.class_release(book.root, ["lab1/a"])
    card, _ = deliver(book.lessons(a=solved("rate", "round(x / seconds, 3)") + check + solved("exam", "EXAM * 12345")))
    assert ("seconds, 3" in released(card), "EXAM" in released(card)) == (True, False)


@pytest.mark.parametrize("has_ids", [True, False])
def test_only_ids_hold_a_lesson_and_an_exercise_through_a_whole_rewrite(book, has_ids):
    top, options = (front("id: one"), {"id": "first"}) if has_ids else ("", {})
    card, _ = deliver(book.lessons(a=top + "# A\n\n## Speed\n" + solved("rate", "x / 2", **options)))
    answer_in(Path(card.workspace, "lab1/a.ipynb"), "mine")
    name = "b" if has_ids else "a"
    (book.root / "labs/lab1/a.md").unlink()
    deliver(book.lessons(**{name: top + "# B\n\n## Other\n" + solved("other", "1 + 1", **options)}))
    assert pipeline.check(book.root) == []
    texts = texts_in(Path(card.workspace, f"lab1/{name}.ipynb"))
    assert "mine" in texts
    assert any(text.startswith("**No longer in the lesson") for text in texts) != has_ids


def plain_lesson(*functions):
    """No heading, starter or check tells the exercises apart, and the first question shares a cell with the title."""
    cells = {each: cell(f"### BEGIN SOLUTION\nresult = {each}(xs)\n### END SOLUTION") for each in functions}
    questions = (f"Compute the {each} of the list `xs`.\n\n{code}\n" for each, code in cells.items())
    return "# Lists\n\nA long story about lists, which says what they are good for and why.\n\n" + "".join(questions)


def test_one_word_tells_two_questions_apart(book):
    card, _ = deliver(book.lessons(a=plain_lesson("sum", "max")))
    path = Path(card.workspace, "lab1/a.ipynb")
    for answer in ("my sum", "my max"):
        answer_in(path, answer)
    teaching.class_release(book.root, ["lab1/a"])
    deliver(book.lessons(a=plain_lesson("max", "sum")))
    assert re.findall(r"(?:the|my) (?:sum|max)", " ".join(texts_in(path))) == ["the max", "my max", "the sum", "my sum"]
    assert "max(xs)" in released(card)

    deliver(book.lessons(a=plain_lesson("min", "sum")))
    assert re.findall(r"(?:the|my) (?:sum|m..)", " ".join(texts_in(path)[1:])) == [
        "the min",
        "the sum",
        "my sum",
        "my max",
    ]
    assert "min(xs)" not in released(card)


def test_files_follow_a_renamed_lab(book):
    book.write({"labs/lab1/src/train.py": "one\ntwo\n"}).lessons(a="# A\n" + solved("rate", "x / 2"))
    workspace = Path(deliver(book)[0].workspace)
    answer_in(workspace / "lab1/a.ipynb", "mine")
    (workspace / "lab1/src/train.py").write_text("one\ntwo\nmine\n")
    (workspace / "lab1/notes.txt").write_text("notes")
    (workspace / "lab1" / ("x" * 255)).touch()
    (book.root / "labs/lab1").rename(book.root / "labs/intro")
    deliver(book.write({"labs/intro/src/train.py": "ONE\ntwo\n"}))
    assert "mine" in texts_in(workspace / "intro/a.ipynb")
    assert [(workspace / "intro" / name).read_text() for name in ("src/train.py", "notes.txt")] == [
        "ONE\ntwo\nmine\n", "notes",
    ]  # fmt: skip
    assert ((workspace / "lab1").exists(), (workspace / "intro" / ("x" * 255)).exists()) == (False, True)


@dataclass
class Question:
    """All have one starter, so that only what surrounds it tells them apart."""

    number: int
    heading: str
    edits: list = field(default_factory=list)

    def text(self, position):
        n = self.number
        prose = f"## Exercise {position}: {self.heading}\n\n"
        prose += f"Find topic{n} and aspect{n} of thing{n}. {' '.join(self.edits)}\n"
        return prose + solved("f", f"secret{n} * hidden{n} + x") + cell(f"assert f(arg{n}) == want{n}", "check")


def write_course(book, lessons):
    shutil.rmtree(book.root / "labs", ignore_errors=True)
    for name, (story, questions) in lessons.items():
        intro = f"# Lesson\n\nAbout {story} and {story}s.\n" + cell(f"import {story}, {story}_a, {story}_b, {story}_c")
        book.write({f"labs/{name}.md": intro + "".join(each.text(at) for at, each in enumerate(questions, 1))})


def rearrange(chance, lessons, word):
    one, other = chance.sample(sorted(lessons), 2)
    questions = lessons[one][1]
    kind = chance.choice(["shuffle", "reword", "edit", "rename", "swap", "move"])
    if kind == "shuffle":
        chance.shuffle(questions)
    elif kind == "reword":
        chance.choice(questions).heading = word
    elif kind == "edit":
        chance.choice(questions).edits.append(word)
    elif kind == "rename":
        lessons[f"{chance.choice(['lab1', 'lab2', 'lab3'])}/{word}"] = lessons.pop(one)
    elif kind == "swap":
        lessons[one], lessons[other] = lessons[other], lessons[one]
    elif len(questions) > 1:
        lessons[other][1].insert(chance.randint(0, 1), questions.pop(chance.randrange(len(questions))))


@pytest.mark.parametrize("seed", range(25 if IS_THOROUGH else 4))
@pytest.mark.slow
def test_each_answer_result_and_release_stays_with_its_own_question(book, seed):
    chance = random.Random(seed)
    lessons = {
        f"lab1/{story}": (story, [Question(3 * at + each, f"name{3 * at + each}") for each in range(3)])
        for at, story in enumerate(("alpha", "beta", "gamma"))
    }
    write_course(book, lessons)
    workspace = Path(deliver(book)[0].workspace)
    teaching.class_release(book.root, ["lab1/beta"])
    results = {}
    for entry in parse_index((workspace / "labkit/course.json").read_bytes()):
        notebook = json.loads((workspace / entry.path).read_text())
        starters = [each for each in notebook["cells"] if "YOUR CODE" in text_of(each)]
        for question, starter, exercise in zip(lessons[entry.id][1], starters, entry.exercises, strict=True):
            starter["source"] = f"answer{question.number}"
            results.setdefault(exercise.key[0], {})[exercise.key[1]] = {"tries": question.number + 1}
        (workspace / entry.path).write_text(json.dumps(notebook))
    (workspace / ".labkit/progress.json").write_text(json.dumps({"checks": results}))

    for step in range(6):
        for part in range(chance.randint(1, 3)):
            rearrange(chance, lessons, f"word{step}x{part}")
        write_course(book, lessons)
        card, _ = deliver(book)
        for name, (_, questions) in lessons.items():
            texts = texts_in(workspace / f"{name}.ipynb")
            for at, each in enumerate(questions, 1):
                asked = next(index for index, text in enumerate(texts) if f"Find topic{each.number} " in text)
                assert texts[asked + 1] == f"answer{each.number}", (step, name, texts)
                assert card.report.checks[name, f"Exercise {at}: {each.heading}"].tries == each.number + 1
        assert [number for number in range(9) if f"secret{number}" in released(card)] == [3, 4, 5]
