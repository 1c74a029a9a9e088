"""Answers in steps: attendees edit one file again and again, and each step has an answer of its own.

The solved lesson gets a cell before each step, which puts that step's answer in place. So a run, a recording and the
solutions edition need to know nothing of steps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bootcamp_build.answers.editions import added_lines
from bootcamp_build.diagnostics import Diagnostic, choices, did_you_mean
from bootcamp_build.formats.text import as_text
from bootcamp_build.model.book import Lab, Lesson
from bootcamp_build.model.cells import Cell, Solution

# In the metadata of those cells. It is empty in the one that brings in the steps of earlier lessons.
_STEP = "takes_step"


def step_taken_by(cell: Cell) -> str | None:
    """Return None for any other cell."""
    step = cell.metadata.get(_STEP)
    return None if step is None else str(step)


def answers_of(lab: Lab, step: str, variant: str) -> dict[str, str]:
    """Map each file that a step solves to its answer."""
    files = lab.files_for("solutions", variant)
    return {name: answer for name, answer in lab.steps[step].items() if name in files and answer in files}


def with_steps(lab: Lab, faults: list[Diagnostic]) -> Lab:
    if not lab.steps:
        return lab
    faults.extend(_find_faults(lab))
    lessons = []
    last_steps: dict[str, str] = {}
    order = list(lab.steps)
    for lesson in lab.lessons:
        own = _steps_in(lesson.cells["solutions"], lab)
        latest = last_steps.get(lesson.variant_name) or last_steps.get("")
        done = order[: order.index(latest) + 1] if latest else []
        if own:
            done = order[: order.index(own[0])]
            last_steps |= dict.fromkeys((lesson.variant_name, ""), own[-1])
        cells = _with_step_cells(lesson.cells["solutions"], lab, lesson, done, is_solved=True)
        lessons.append(replace(lesson, cells={**lesson.cells, "solutions": tuple(cells)}))
    return replace(lab, lessons=tuple(lessons), solutions=(*lab.solutions, *_solutions(lab)))


def one_step_behind(code: Sequence[Cell], lab: Lab, lesson: Lesson) -> list[Cell]:
    """Return the attendee's code, with the answer of the step before at each step. Its check must fail on that."""
    return list(_with_step_cells(code, lab, lesson, (), is_solved=False)) if lab.steps else list(code)


def _steps_in(cells: Sequence[Cell], lab: Lab) -> list[str]:
    return list(dict.fromkeys(step for cell in cells for step in cell.steps if step in lab.steps))


def _with_step_cells(
    cells: Sequence[Cell], lab: Lab, lesson: Lesson, done: Sequence[str], is_solved: bool
) -> Iterator[Cell]:
    order = list(lab.steps)
    taken = set[str]()
    for cell in cells:
        if cell.kind == "code" and done:
            yield from _step_cell("", done, cell, lab, lesson)
            done = ()
        for step in (step for step in cell.steps if step in lab.steps and step not in taken):
            taken.add(step)
            yield from _step_cell(step, order[: order.index(step) + is_solved], cell, lab, lesson)
        yield cell


def _step_cell(step: str, done: Sequence[str], before: Cell, lab: Lab, lesson: Lesson) -> Iterator[Cell]:
    answers: dict[str, str] = {}
    for each in done:
        answers |= answers_of(lab, each, lesson.variant_name)
    if answers:
        paths = {f"{lab.id}/{name}": f"{lab.id}/{answer}" for name, answer in answers.items()}
        lines = ((before.source_line(), f"labkit.put_answers({paths!r})"),)
        number = list(lab.steps).index(step) + 1 if step else 0
        yield Cell("code", before.file, lines, {_STEP: step}, id=f"answers-of-step-{number}")


def _solutions(lab: Lab) -> Iterator[Solution]:
    files = lab.files["solutions"]
    earlier: dict[str, str] = {}
    for answers in lab.steps.values():
        for name, answer in answers.items():
            lines = tuple(enumerate((as_text(files.get(answer, b"")) or "").split("\n"), 1))
            before = as_text(files.get(earlier.get(name, name), b"")) or ""
            yield added_lines(f"labs/{lab.id}/{answer}", lines, before)
            earlier[name] = answer


def _find_faults(lab: Lab) -> Iterator[Diagnostic]:
    order = list(lab.steps)
    used = set[str]()
    for lesson in lab.lessons:
        latest = 0
        for cell in lesson.cells["solutions"]:
            for step in cell.steps:
                if step not in lab.steps:
                    fix = did_you_mean(step, order, f"lab.yml has {choices(order)}")
                    yield cell.finding(f"the tag 'step-{step}' names no step of this lab", fix, "")
                elif order.index(step) < latest:
                    problem = f"the step '{step}' comes after '{order[latest]}' here, but before it in lab.yml"
                    yield cell.finding(problem, "put them in one order", "")
                else:
                    latest = order.index(step)
                used.add(step)
    for step in (step for step in order if step not in used):
        problem = f"no cell is tagged step-{step}, so that step's answer is never run"
        yield Diagnostic(f"labs/{lab.id}/lab.yml", 1, problem, "tag the first cell that needs it")
