"""Make the unit of work that tries some of a person's answers in the instructor's own lesson."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from bootcamp_build.answers.steps import step_taken_by
from bootcamp_build.grading.answers import Answers
from bootcamp_build.grading.scheme import Scheme
from bootcamp_build.grading.tasks import Task
from bootcamp_build.labkit._system.files import digest, digest_of
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.unit import Submission, Unit
from bootcamp_build.model.uses import likely_modules, named_files


@dataclass(frozen=True)
class Attempt:
    """The tasks in `ours` get the instructor's answers. It runs the first `length` cells, except the `left_out`."""

    ours: Collection[Task]
    length: int
    left_out: Collection[int] = ()


def unit_for(attempt: Attempt, answers: Answers, scheme: Scheme, solved: Unit, sandbox: Submission) -> Unit:
    """Equal answers make equal units, which then run once."""
    cells = [_cell(index, attempt, answers, scheme) for index in range(attempt.length)]
    prefix = f"{scheme.lab.id}/"
    # A notebook that the lesson runs would bring the instructor's answers.
    files = {path: data for path, data in solved.copy.files.items() if not path.startswith(prefix)}
    files |= {path: scheme.notebooks[path] for path in solved.copy.files.keys() & scheme.notebooks.keys()}
    files |= {prefix + name: data for name, data in _files(attempt, answers, scheme)}
    digests = {
        "code": digest_of([(cell.text, cell.tags) for cell in cells]),
        "shipped files": digest_of({path: digest(data) for path, data in sorted(files.items())}),
        "shared folders": digest_of(sandbox.shared),
    }
    key = digest_of([solved.id, digests])[:12]
    tiers = [tier for tier in solved.tiers if not tier.needs.secrets]
    return replace(
        solved,
        id=f"{solved.id} ({key})",
        cells=cells,
        copy=replace(solved.copy, files=files),
        digests={**solved.digests, **digests},
        submission=replace(sandbox, key=key),
        secrets={},
        tiers=tiers or solved.tiers,
        skip_reason="" if tiers else "it needs a secret, which other people's code is not given",
    )


def _cell(index: int, attempt: Attempt, answers: Answers, scheme: Scheme) -> Cell:
    cell = scheme.cells[index]
    theirs = [task for task in scheme.tasks if task not in attempt.ours]
    # People have only the last version of a file that is solved in steps. It must pass every step's check.
    has_their_file = any(scheme.stepped_files & task.files.keys() for task in theirs)
    replaces_theirs = has_their_file and step_taken_by(cell) is not None
    if index in attempt.left_out or replaces_theirs:
        code = "pass"
    elif any(index in task.solved_copies for task in theirs):
        code = answers.cells.get(index, b"pass").decode(errors="replace")
    elif any(index in task.cells for task in theirs):
        text = scheme.texts[index]
        code = text.with_answers(answers.cells.get(index, text.starter), scheme.is_test(index)).decode(errors="replace")
    else:
        code = cell.text
    # Numbered from 1, so that a failure's line can be looked up.
    return replace(cell, lines=tuple(enumerate(code.rstrip("\n").split("\n"), 1)))


def _files(attempt: Attempt, answers: Answers, scheme: Scheme) -> Iterator[tuple[str, bytes]]:
    theirs = [task for task in scheme.tasks if task not in attempt.ours]
    shipped = scheme.lab.files["attendee"]
    trusted = []
    for name in shipped:
        solved = scheme.lab.files["solutions"].get(name, shipped[name])
        text = scheme.files.get(name)
        is_ours = any(name in task.files for task in attempt.ours) and not any(name in task.files for task in theirs)
        if not text or not text.answers or is_ours or not theirs:
            if text:
                trusted.append(name)
            yield name, solved
        else:
            spans = [span for task in attempt.ours for span in task.files.get(name, ())]
            # Of the same class, since a script may be executable.
            yield name, type(solved)(text.with_answers(answers.files.get(name, text.starter), ours_in=spans))
    for task in theirs:
        yield from answers.named_by(task, scheme).items()

    # A withheld file may be an answer, so it is there only for a cell or a file of the instructor's that names it.
    withheld = {name: data for name, data in scheme.lab.files["solutions"].items() if name not in shipped}
    replaced = {index for task in theirs for index in (*task.cells, *task.solved_copies)}
    code = [cell.text for index, cell in enumerate(scheme.cells[: attempt.length]) if index not in replaced]
    code += [scheme.files[name].solved.decode(errors="replace") for name in trusted]
    for name in named_files(code, withheld, likely_modules(code, withheld)):
        yield name, withheld[name]
