"""Group a lesson's answers with the checks that test them."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bootcamp_build.answers import graders, markers, steps
from bootcamp_build.answers.notes import without_boxes
from bootcamp_build.answers.shown_parts import Span, shown_spans
from bootcamp_build.formats import markdown
from bootcamp_build.model.book import Lab, Lesson
from bootcamp_build.model.cells import Cell


@dataclass(eq=False)
class Exercise:
    """All that follows one check, up to and including the next. Cells are given by id, and files by their lab path."""

    name: str = ""
    check: str = ""
    answers: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    text: str = ""
    # The lines of each of its starter files that it shows.
    spans: dict[str, list[Span]] = field(default_factory=dict)
    # If it is a step of an exercise in steps: the answer to each of its files.
    step_answers: dict[str, str] = field(default_factory=dict)


def starter_files(lab: Lab) -> list[str]:
    """List the lab's files that hold a solution."""
    return [name for name, data in lab.files["solutions"].items() if data != lab.files["attendee"].get(name, data)]


def exercises_of(lab: Lab) -> dict[str, list[Exercise]]:
    """Return each lesson's exercises, by its id.

    A file's solution goes with the exercises that show its starter. If none does, it goes with the first that names
    the file, or else with the lab's last check. An exercise of that lesson which names it, and has no other answer,
    gets it too, and so do that lesson's other variants if they name it.
    """
    # Or the answer to a lesson that an event leaves out would go with another.
    lab = lab.parent or lab
    found = {lesson.id: list(_split(lab, lesson)) for lesson in lab.lessons}
    for lesson in lab.lessons:
        _find_shown_files(lab, lesson, found[lesson.id])
    for name in starter_files(lab):
        owners = [each for own in found.values() for each in own if name in each.files]
        if not owners and found:
            _find_owners(name, lab, found)
    named = {id: [each for each in own if each.check or each.answers or each.files] for id, own in found.items()}
    return {id: _named(own) for id, own in named.items()}


def _find_owners(name: str, lab: Lab, found: Mapping[str, Sequence[Exercise]]) -> None:
    lessons = [lesson for lesson in lab.lessons if name in lab.files_for("solutions", lesson.variant_name)]
    every = [(lesson, exercise) for lesson in lessons for exercise in found[lesson.id]]
    checked = [pair for pair in every if pair[1].check]
    # A lesson's closing words may mention a file whose exercise is still to come.
    mentioning = [pair for pair in (*checked, *every) if mentions(pair[1].text, name)]
    firsts = mentioning or (checked or every)[-1:]
    for lesson in (lesson for lesson in lessons if firsts and lesson.family == firsts[0][0].family):
        first = next((exercise for owner, exercise in firsts if owner is lesson), None)
        if first:
            first.files.append(name)
            for each in found[lesson.id]:
                if each.check and not each.answers and not each.files and mentions(each.text, name):
                    each.files.append(name)


def _find_shown_files(lab: Lab, lesson: Lesson, exercises: Sequence[Exercise]) -> None:
    """Text that shows a part of a file is no answer itself. The file is."""
    prose = {cell.id: cell.text for cell in lesson.cells["solutions"] if cell.kind == "markdown"}
    for exercise in exercises:
        for id in [id for id in exercise.answers if id in prose]:
            for name in starter_files(lab):
                spans = shown_spans(prose[id], lab.files["attendee"][name], lab.files["solutions"][name])
                if spans:
                    exercise.spans.setdefault(name, []).extend(spans)
                    exercise.answers = [each for each in exercise.answers if each != id]
        exercise.files += exercise.spans


def _split(lab: Lab, lesson: Lesson) -> Iterator[Exercise]:
    starters = {cell.id: cell for cell in lesson.cells["attendee"]}
    removed = {cell.id for cell in lesson.cells["solutions"] if graders.is_solved_copy(cell)}
    exercise = Exercise()
    prose = list[Cell]()
    has_starter = False
    for cell in lesson.cells["solutions"]:
        starter = starters.get(cell.id)
        step = steps.step_taken_by(cell)
        if step is not None:
            if step and exercise.step_answers:
                yield exercise
                exercise = Exercise()
            if step:
                exercise.step_answers = steps.answers_of(lab, step, lesson.variant_name)
                exercise.files += exercise.step_answers
                exercise.name = exercise.name or _last_heading(prose) or f"Step {step}"
                prose = []
                has_starter = True
            continue
        exercise.text += f"\n{without_boxes(cell)}"
        is_check = starter is not None and starter.kind == "code" and "check" in starter.tags
        is_starter = starter is not None and not is_check and _lacks_an_answer(starter, cell)
        if is_starter or (cell.id in removed and not starter):
            exercise.answers.append(cell.id)
        if starter and starter.kind == "markdown":
            prose.append(starter)
        if (is_check or is_starter) and not has_starter:
            exercise.name = _last_heading(prose)
            has_starter = True
        if is_check:
            exercise.check = cell.id
            yield exercise
            exercise = Exercise()
            prose = []
            has_starter = False
    yield exercise if has_starter else Exercise(text=exercise.text)


def _lacks_an_answer(starter: Cell, solved: Cell) -> bool:
    """Slides, notes, the numbers of figures and hidden tests also make the editions differ."""
    if "exercise" not in starter.tags or starter.text == solved.text:
        return False
    lines = solved.text.split("\n")
    has_a_stub = not set(starter.text.split("\n")) <= {"", *lines}
    is_marked = any(markers.marks_answer(line, solved.kind == "markdown") for line in lines)
    hides_only_tests = "HIDDEN TESTS" in solved.text and not has_a_stub and not is_marked
    return not hides_only_tests


def _last_heading(prose: Sequence[Cell]) -> str:
    headings = (each for cell in reversed(prose) for each in reversed(markdown.headings(cell.text)))
    return next((each.text for each in headings if each.level > 1), "")


def mentions(text: str, name: str) -> bool:
    """Look for the file's name, or its name as a module."""
    module = name.removesuffix(".py").replace("/", ".")
    package, _, last = module.rpartition(".")
    ways = [re.escape(posixpath.basename(name))]
    if name.endswith(".py"):
        # A package's own modules import each other by relative names.
        ways += [rf"from \.+{re.escape(last)}", rf"from \.+ import .*\b{re.escape(last)}"]
        if package:
            ways += [re.escape(module), rf"from {re.escape(package)} import .*\b{re.escape(last)}"]
        ways += [rf"(import|from) {re.escape(module)}"]
    return bool(re.search(rf"(?<!\w)({'|'.join(ways)})(?!\w)", text))


def _named(exercises: list[Exercise]) -> list[Exercise]:
    seen = Counter[str]()
    for number, exercise in enumerate(exercises, 1):
        name = exercise.name or f"Exercise {number}"
        seen[name] += 1
        exercise.name = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return exercises
