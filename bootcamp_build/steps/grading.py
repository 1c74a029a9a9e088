"""Grade collected work. Here the grading meets the runner, which executes everyone's attempts a round at a time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bootcamp_build.backends import sandbox
from bootcamp_build.backends.schedulers import BatchRunnerConfig
from bootcamp_build.datasets import DataStore
from bootcamp_build.diagnostics import MachineError, UsageError, choices
from bootcamp_build.gate.runs import without_secrets
from bootcamp_build.gate.writing import write
from bootcamp_build.grading import table
from bootcamp_build.grading.answers import Answers
from bootcamp_build.grading.attempts import Attempt, unit_for
from bootcamp_build.grading.examination import Examination, Grade, Sheet
from bootcamp_build.grading.proof import Proof
from bootcamp_build.grading.scheme import Scheme, unrun_files
from bootcamp_build.grading.table import Transcript
from bootcamp_build.grading.variants import as_one, name_alike
from bootcamp_build.grading.work import Person, strays
from bootcamp_build.model.results import Execution, LessonResult
from bootcamp_build.model.unit import Submission, Unit
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.session import Session
from bootcamp_build.steps import building
from bootcamp_build.steps.course import Course
from bootcamp_build.steps.observer import Observer

# In _build. It has a cache of its own, so that nobody's answers can reach the site or a recording.
FOLDER = "grading"


def grade(
    course: Course,
    people: Sequence[Person],
    folder: Path,
    options: RunOptions,
    hidden: Iterable[Path],
    shared: Iterable[Path],
    observer: Observer,
) -> Path:
    """Write the grades and the feedback. Raise afterwards if any check could not be graded."""
    grader = _Grader(course, options, hidden, shared, observer)
    others = list(strays(people, course.whole.editions["attendee"].files))
    if others:
        observer.note(f"warning: the book has no lessons of these names, so they are not graded: {choices(others, 8)}")
    transcripts = grader.grade(people)
    write(folder, course.gate.clear(table.files_of(course.book, grader.schemes, transcripts), "staff"))
    ungraded = defaultdict[str, dict[str, None]](dict)
    for transcript in transcripts:
        for id, sheet in transcript.sheets.items():
            for each in (each for each in sheet.grades.values() if each.mark == "not graded"):
                ungraded[each.remark][f"{transcript.person.name} ({id})"] = None
    where = f"The grades are in {folder / table.GRADES}, and each person's feedback in {folder / table.FEEDBACK}"
    if ungraded:
        lines = [f"{choices(whose, 4)}: {why}" for why, whose in ungraded.items()]
        raise MachineError("\n  ".join([f"{where}. These are not graded:", *lines]))
    observer.note(where)
    return folder / table.GRADES


class _Grader:
    def __init__(
        self, course: Course, options: RunOptions, hidden: Iterable[Path], shared: Iterable[Path], observer: Observer
    ) -> None:
        book = course.book
        self._options = options
        self._observer = observer
        self._gate = course.gate
        self._sandbox = Submission("", list(map(str, hidden)), list(map(str, shared)))
        schemes = (Scheme(book, lesson, course.editions) for lesson in book.lessons)
        self.schemes = [scheme for scheme in schemes if scheme.is_graded]
        name_alike(self.schemes)
        if not self.schemes:
            raise UsageError("no lesson has a check, a hidden test or a score, so there is nothing to grade")
        unrun = unrun_files(self.schemes)
        if unrun:
            raise UsageError(f"no check runs the hidden tests in {choices(unrun, 8)}; run each, by name, in a check")
        lessons = [scheme.lesson for scheme in self.schemes]
        store = DataStore(book, observer.progress)
        self._solved = {unit.id: unit for unit in building.units_of(course, lessons, store, with_starters=False)}
        images = building.images_for(course.whole, lessons, options, observer, is_dry=False)[0]
        setting = building.setting_for(course, options, images, store)
        self._setting = replace(setting, output=book.build_dir / FOLDER, runner_secrets={})
        self._setting.output.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not images and not isinstance(setting.runner, BatchRunnerConfig):
            _require_a_sandbox()

    def grade(self, people: Sequence[Person]) -> list[Transcript]:
        sheets: list[dict[str, Sheet]] = [{} for _ in people]
        found: dict[tuple[int, Scheme], Answers] = {}
        for number, person in enumerate(people):
            for scheme in self.schemes:
                try:
                    found[number, scheme] = _answers_of(person, scheme)
                except OSError as error:
                    sheets[number][scheme.lesson.id] = Sheet.ungraded(scheme, str(error))

        attempted = {scheme for (_, scheme), answers in found.items() if answers.attempts_any(scheme)}
        proofs = self._prove([scheme for scheme in self.schemes if scheme in attempted])
        examinations = []
        for (number, scheme), answers in found.items():
            proof = proofs.get(scheme, Proof(scheme))
            if isinstance(proof, str):
                sheets[number][scheme.lesson.id] = Sheet.ungraded(scheme, proof)
            else:
                examinations.append(Examination(proof, answers, people[number].reported))
                sheets[number][scheme.lesson.id] = examinations[-1].sheet
        self._examine(examinations)
        joined = (as_one(own, self.schemes) for own in sheets)
        return [Transcript(person, self._masked(own)) for person, own in zip(people, joined, strict=True)]

    def _prove(self, schemes: Sequence[Scheme]) -> dict[Scheme, Proof | str]:
        """Run the instructor's own answers as everyone's will be run. Return why, where that fails."""
        attempts = {scheme: Attempt(scheme.tasks, len(scheme.cells)) for scheme in schemes}
        units = {scheme: self._unit(attempt, Answers(), scheme) for scheme, attempt in attempts.items()}
        executions = self._run(units.values(), "Trying your own answers")
        proofs: dict[Scheme, Proof | str] = {}
        for scheme, unit in units.items():
            try:
                proofs[scheme] = Proof.of(scheme, executions[unit.id])
            except ValueError as error:
                proofs[scheme] = f"the lesson cannot be run here: {error}"
        return proofs

    def _examine(self, examinations: Sequence[Examination]) -> None:
        what = "Trying everyone's answers"
        while units := {
            each: self._unit(attempt, each.answers, each.scheme)
            for each in examinations
            if (attempt := each.next_attempt())
        }:
            executions = self._run(units.values(), what)
            for each, unit in units.items():
                each.take(unit, executions[unit.id])
            what = "Trying again what an earlier answer may have spoilt"

    def _unit(self, attempt: Attempt, answers: Answers, scheme: Scheme) -> Unit:
        return unit_for(attempt, answers, scheme, self._solved[scheme.lesson.id], self._sandbox)

    def _run(self, units: Iterable[Unit], what: str) -> dict[str, Execution]:
        distinct = list({unit.id: unit for unit in units}.values())
        if not distinct:
            return {}
        self._observer.note(f"{what} (runs: {len(distinct)})")
        # A lesson with no tiers of its own takes no notice of --tier, and a round may have only those.
        has_tiers = any(unit.has_named_tiers for unit in distinct)
        options = self._options if has_tiers else replace(self._options, tier=None)
        session = Session(distinct, self._setting, options, self._observer.progress)
        report = session.run(lambda result: None)
        return {each.id: session.execution_of(each.id) or _not_run(each) for each in report.lessons}

    def _masked(self, sheets: Mapping[str, Sheet]) -> Mapping[str, Sheet]:
        """A message may quote an answer of the instructor's that ran above the person's."""
        for sheet in sheets.values():
            for name, grade in sheet.grades.items():
                remark = without_secrets(self._gate, self._gate.answers.hide(grade.remark))
                sheet.grades[name] = Grade(grade.mark, remark)
        return sheets


def _answers_of(person: Person, scheme: Scheme) -> Answers:
    if not person.path:
        raise OSError("their work was not collected")
    return Answers.of(person, scheme)


def _not_run(result: LessonResult) -> Execution:
    return Execution(replace(result, status="error"))


def _require_a_sandbox() -> None:
    problem = sandbox.problem()
    if problem:
        raise MachineError(f"grading needs a sandbox, but {problem}; install it, or give --container ENGINE")
