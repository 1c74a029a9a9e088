"""What is graded in a lesson: where people write, and which cells test what they wrote."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bootcamp_build.answers import graders, steps
from bootcamp_build.answers.exercises import Exercise, exercises_of, starter_files
from bootcamp_build.answers.shown_parts import Span
from bootcamp_build.formats import languages, markdown
from bootcamp_build.grading.texts import Text
from bootcamp_build.model.book import Book, Lab, Lesson
from bootcamp_build.model.cells import Cell, Edition
from bootcamp_build.model.pages import Page, Workspace
from bootcamp_build.model.uses import likely_modules, named_files


@dataclass
class Task:
    """What is answered together. `cells` are indices of code cells, and `files` have the lines that are this task's.

    `solved_copies` are cells that only the instructor has. People answer those in the cell above.
    """

    cells: list[int] = field(default_factory=list)
    solved_copies: list[int] = field(default_factory=list)
    files: dict[str, Sequence[Span]] = field(default_factory=dict)


@dataclass(eq=False)
class Check:
    """One column of the grades: a check, with the hidden tests next to it. `task` is an index."""

    name: str
    task: int
    cells: list[int] = field(default_factory=list)
    is_public: bool = False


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
        self.tasks = [Task()]
        self.checks: list[Check] = []
        self._open: Check | None = None
        self._read(solved, exercises_of(whole)[lesson.id])
        self._name_apart()
        self.own_tasks = list(self.tasks)
        self._add_other_lessons_files()

    @property
    def is_graded(self) -> bool:
        return bool(self.checks or self.lesson.front.scores)

    def is_test(self, index: int) -> bool:
        return any(index in check.cells for check in self.checks)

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
        self.tasks[self.checks[-1].task if self.checks else -1].files |= self._answer_files(by_check.get(""))

    def _read_code(self, cell: Cell, index: int, exercise: Exercise | None, heading: str) -> None:
        text = self.texts.get(index)
        files = self._answer_files(exercise)
        if text and text.answers:
            self._next_task().cells.append(index)
        elif not text and graders.is_solved_copy(cell):
            self._add_solved_copy(index)
            return
        if files:
            self._next_task().files |= files
        is_hidden = bool(text.hidden) if text else not cell.is_skipped
        if not (exercise or is_hidden or cell.metadata.get("nbgrader", {}).get("grade")):
            return
        if not self._open or (exercise and self._open.is_public):
            self._open = Check(heading or "Hidden tests", len(self.tasks) - 1)
            self.checks.append(self._open)
        self._open.cells.append(index)
        if exercise:
            self._open.name = exercise.name
            self._open.is_public = True

    def _add_solved_copy(self, index: int) -> None:
        task = self._next_task()
        task.solved_copies.append(index)
        above = max((each for each in self.texts if each < index), default=None)
        if not task.cells and above is not None and not self.is_test(above) and not self.cells[above].is_generated:
            task.cells.append(above)

    def _next_task(self) -> Task:
        """Return the task that the next answer belongs to: a new one, if the last has been tested."""
        self._open = None
        if self.checks and self.checks[-1].task == len(self.tasks) - 1:
            self.tasks.append(Task())
        return self.tasks[-1]

    def _answer_files(self, exercise: Exercise | None) -> dict[str, Sequence[Span]]:
        if not exercise:
            return {}
        solved = [name for name in exercise.files if name in self.files and self.files[name].answers]
        return {name: exercise.spans.get(name, ()) for name in solved}

    def _add_other_lessons_files(self) -> None:
        """Other lessons' answers that this one uses are a first task with no check, so that they cost it nothing."""
        # A check with no answer of its own may be the one that tests them.
        if self.tasks[0] == Task():
            return
        code = [cell.text for cell in self.cells]
        shipped = self.lab.files["solutions"]
        used = named_files(code, shipped, likely_modules(code, shipped))
        own = {name for task in self.tasks for name in task.files}
        others = [name for name in used if name in self.files and self.files[name].answers and name not in own]
        if others:
            self.tasks.insert(0, Task(files=dict.fromkeys(others, ())))
            for check in self.checks:
                check.task += 1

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
