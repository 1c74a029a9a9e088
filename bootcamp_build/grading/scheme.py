"""What is graded in a lesson: where people write, and which cells test what they wrote."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from bootcamp_build.answers import graders, steps
from bootcamp_build.answers.exercises import Exercise, exercises_of, starter_files
from bootcamp_build.answers.shown_parts import Span
from bootcamp_build.formats import languages, markdown
from bootcamp_build.grading.tasks import Check, Task, defined_in, named_by
from bootcamp_build.grading.texts import Text
from bootcamp_build.model.book import Book, Lab, Lesson
from bootcamp_build.model.cells import Cell, Edition
from bootcamp_build.model.pages import Page, Workspace
from bootcamp_build.model.uses import likely_modules, named_files


class Scheme:
    """`cells` are the solved lesson's code cells. `texts` has both editions of those that attendees have too."""

    def __init__(self, book: Book, lesson: Lesson, editions: Mapping[Edition, Workspace]) -> None:
        whole = book.lab_of(lesson)
        lab = replace(whole, files={each: whole.files_for(each, lesson.variant_name) for each in whole.files})
        self.lab = lab
        self.data_places = [place for name in lab.data for place in book.config.places_of(name)]
        self.lesson = lesson
        self.starter = editions["attendee"].pages[lesson.path]
        generated = (lab.readme, *(each.path for each in lab.lessons))
        self.notebooks = {path: editions["attendee"].files[path] for path in generated}
        solved = editions["solutions"].pages[lesson.path]
        self.cells = solved.code
        last_answers = {name: name for name in starter_files(lab)}
        for step in lab.steps:
            last_answers |= steps.answers_of(lab, step, lesson.variant_name)
        self.files = {name: _text_of_file(lab, name, answer) for name, answer in last_answers.items()}
        self.stepped_files = {name for name, answer in last_answers.items() if name != answer}
        starters = {cell.id: cell.text.encode() for cell in self.starter.code}
        self.texts = {
            index: Text.of(starters[cell.id], cell.text.encode(), languages.of_cell(cell.text))
            for index, cell in enumerate(self.cells)
            if cell.id in starters
        }
        questions = graders.questions_of_tests(solved.cells)
        # Otter's tests pass if they print what they print for the instructor.
        self.otter_tests = {index: questions[cell.id] for index, cell in enumerate(self.cells) if cell.id in questions}
        self.tasks: list[Task] = []
        self.checks: list[Check] = []
        self._open: Check | None = None
        self._untested: list[Task] = []
        self._read(solved, exercises_of(whole)[lesson.id])
        self._name_apart()
        self._add_other_lessons_files()

    @property
    def is_graded(self) -> bool:
        return bool(self.checks or self.lesson.front.scores)

    def is_test(self, index: int) -> bool:
        return any(index in check.cells for check in self.checks)

    def hidden_files_run_by(self, code: Sequence[str]) -> list[str]:
        files = self.lab.files["solutions"]
        seen = likely_modules(code, files)
        if re.search(r"\b(pytest|unittest)\b", "\n".join(code)):
            seen += [name for name in files if fnmatchcase(posixpath.basename(name), "*test*.py")]
        return [name for name in named_files(code, files, seen) if name in self.files and self.files[name].hidden]

    def _read(self, solved: Page, exercises: Sequence[Exercise]) -> None:
        by_check = {each.check: each for each in exercises}
        indices = {cell.id: index for index, cell in enumerate(self.cells)}
        heading = ""
        for cell in solved.cells:
            if cell.id in indices and steps.step_taken_by(cell) is None:
                self._read_code(cell, indices[cell.id], by_check.get(cell.id), heading)
            elif cell.kind == "markdown":
                for each in (each for each in markdown.headings(cell.text) if each.level > 1):
                    heading = each.text
                    self._open = None
        # Files that no check follows are tested, if at all, by the last hidden test.
        files = self._answer_files(by_check.get(""))
        if files:
            self.tasks.append(Task(self._below(self.checks[:-1]), files=files))
            for check in self.checks[-1:]:
                check.tasks.append(self.tasks[-1])

    def _read_code(self, cell: Cell, index: int, exercise: Exercise | None, heading: str) -> None:
        text = self.texts.get(index)
        if text and (text.answers or ("exercise" in cell.tags and not exercise)):
            self._add(Task(index, cells=[index], names=defined_in(cell.text)))
        elif not text and graders.is_solved_copy(cell):
            self._add_solved_copy(index)
            return
        files = self._answer_files(exercise)
        if files:
            self._add(Task(self._below(self.checks), files=files))
        is_hidden = bool(text.hidden) if text else not cell.is_skipped
        is_a_graders = index in self.otter_tests or cell.metadata.get("nbgrader", {}).get("grade")
        if exercise or is_hidden or is_a_graders:
            self._add_test(index, exercise, self.otter_tests.get(index) or heading or "Hidden tests")

    def _add(self, task: Task) -> None:
        self.tasks.append(task)
        self._untested.append(task)
        self._open = None

    def _add_solved_copy(self, index: int) -> None:
        task = Task(index, solved_copies=[index], names=defined_in(self.cells[index].text))
        above = max((each for each in self.texts if each < index), default=None)
        if above is not None and not self._untested and self._may_be_an_answer(above):
            task.start = above
            task.cells.append(above)
        self._add(task)

    def _may_be_an_answer(self, index: int) -> bool:
        cell = self.cells[index]
        is_scoring = "claim(" in cell.text and bool(self.lesson.front.scores)
        return not (is_scoring or self.is_test(index) or cell.is_generated)

    def _add_test(self, index: int, exercise: Exercise | None, name: str) -> None:
        cell = self.cells[index]
        tasks = self._untested or self._tested_again(cell.text)
        self._untested = []
        check = self._open
        fits = check and set(tasks) <= set(check.tasks) and cell.tiers == self.cells[check.cells[0]].tiers
        if not check or not fits or (exercise and check.is_public):
            check = Check(name, list(tasks))
            self.checks.append(check)
        self._open = check
        check.cells.append(index)
        if exercise:
            check.name = exercise.name
            check.is_public = True

    def _tested_again(self, code: str) -> list[Task]:
        """A test with no new answer above it tests those that it names, or else the same as the last test."""
        if not self.checks:
            return []
        last = self.checks[-1]
        named = named_by(code, self.tasks)
        # Two answers may stand above their two checks.
        named_there = named_by("\n".join(self.cells[index].text for index in last.cells), last.tasks)
        if named_there:
            last.tasks = [task for task in last.tasks if task in named_there or task not in named]
        return named or last.tasks

    @staticmethod
    def _below(checks: Sequence[Check]) -> int:
        return checks[-1].cells[-1] + 1 if checks else 0

    def _answer_files(self, exercise: Exercise | None) -> dict[str, Sequence[Span]]:
        if not exercise:
            return {}
        solved = [name for name in exercise.files if name in self.files and self.files[name].answers]
        return {name: exercise.spans.get(name, ()) for name in solved}

    def _add_other_lessons_files(self) -> None:
        """Other lessons' answers that this one uses are one more task, so that they cost its own checks nothing."""
        code = [cell.text for cell in self.cells]
        shipped = self.lab.files["solutions"]
        used = named_files(code, shipped, likely_modules(code, shipped))
        own = {name for task in self.tasks for name in task.files}
        others = [name for name in used if name in self.files and self.files[name].answers and name not in own]
        borrowed = [Task(0, files=dict.fromkeys(others, ()))] if others else []
        self.own_tasks = self.tasks or borrowed
        self.tasks = [*borrowed, *self.tasks]
        for check in (check for check in self.checks if not check.tasks):
            check.tasks = borrowed
        # The others test nothing that a person writes.
        self.checks = [check for check in self.checks if check.tasks]

    def _name_apart(self) -> None:
        """A public check keeps the name that it has on the board."""
        seen = Counter(check.name for check in self.checks if check.is_public)
        for check in (check for check in self.checks if not check.is_public):
            seen[check.name] += 1
            if seen[check.name] > 1:
                check.name += f" (hidden tests {seen[check.name] - 1})"


def _text_of_file(lab: Lab, name: str, answer: str) -> Text:
    solved = lab.files["solutions"][answer]
    return Text.of(lab.files["attendee"][name], solved, languages.of_file(name, solved.decode(errors="replace")))


def unrun_files(schemes: Sequence[Scheme]) -> list[str]:
    """List the files whose hidden tests no check runs. A lesson that the event leaves out may run some."""
    unrun = {f"{each.lab.id}/{name}" for each in schemes for name, text in each.files.items() if text.hidden}
    for scheme in schemes:
        code = [scheme.cells[index].text for check in scheme.checks for index in check.cells]
        taught = {lesson.id for lesson in scheme.lab.lessons}
        left_out = [lesson for lesson in (scheme.lab.parent or scheme.lab).lessons if lesson.id not in taught]
        code += [cell.text for lesson in left_out for cell in lesson.cells["solutions"] if cell.kind == "code"]
        unrun -= {f"{scheme.lab.id}/{name}" for name in scheme.hidden_files_run_by(code)}
    return sorted(unrun)
