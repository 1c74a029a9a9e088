"""Grade one person's lesson, in as many runs as it takes for each answer to cost only its own checks.

The first run has all of their answers, and a check that passes in any run counts. A failure counts only once
every answer above it is the instructor's, so that nothing but its own can have caused it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from bootcamp_build.answers.exercises import mentions
from bootcamp_build.grading.answers import Answers
from bootcamp_build.grading.attempts import Attempt
from bootcamp_build.grading.scheme import Check, Scheme
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.results import Claim, Execution
from bootcamp_build.model.unit import Unit

# Of two variants, the mark that is earlier here counts.
Mark = Literal["passed", "not graded", "adopted", "failed", "not on this tier", "not attempted"]

_HIDDEN = "A hidden test fails."


@dataclass(frozen=True)
class Grade:
    mark: Mark
    remark: str = ""


@dataclass
class Sheet:
    """One person's grades for one lesson, by the name of the check. `hardware` is what measured the scores."""

    grades: dict[str, Grade] = field(default_factory=dict)
    scores: dict[str, Claim] = field(default_factory=dict)
    hardware: str = ""

    @classmethod
    def ungraded(cls, scheme: Scheme, why: str) -> "Sheet":
        return cls({check.name: Grade("not graded", why) for check in scheme.checks})


@dataclass(frozen=True)
class Proof:
    """What a run of the instructor's own answers shows: the checks of its tier, and the cell of each score."""

    checks: Sequence[Check]
    scoring_cells: Mapping[str, int]

    @classmethod
    def of(cls, scheme: Scheme, execution: Execution) -> "Proof":
        """Raise ValueError if that run failed, since nobody's grade would then mean anything."""
        if not execution.result.ran:
            raise ValueError(execution.result.reason)
        tier = execution.result.tier

        def is_run(cell: Cell) -> bool:
            return not cell.is_skipped and not cell.may_raise and (not cell.tiers or tier in cell.tiers)

        checks = [check for check in scheme.checks if any(is_run(scheme.cells[index]) for index in check.cells)]
        for index in (index for check in checks for index in check.cells):
            if execution.runs[index]["failure"]:
                first = next(run["failure"] for run in execution.runs if run["failure"])
                raise ValueError(f"your own answers fail in the sandbox: {first}")
        claimed = {each["name"]: index for index, run in enumerate(execution.runs) for each in run["claims"]}
        return cls(checks, {name: claimed[name] for name in scheme.lesson.front.scores if name in claimed})


class Examination:
    """Ask for the `next_attempt`, and `take` its run, until there is none. `reported` is their row of results.csv."""

    def __init__(self, scheme: Scheme, proof: Proof, answers: Answers, reported: Mapping[str, str]) -> None:
        checks = proof.checks
        self._scoring_cells = proof.scoring_cells
        self.scheme = scheme
        self.answers = answers
        self._reported = reported
        self._blank = {number for number, task in enumerate(scheme.tasks) if not answers.attempts(task, scheme)}
        self._open = [check for check in checks if check.task not in self._blank]
        self.sheet = Sheet({check.name: Grade("not on this tier") for check in scheme.checks})
        self.sheet.grades |= {check.name: Grade("not attempted") for check in checks}
        gaps = [min(scheme.tasks[number].cells, default=0) for number in self._blank]
        self._may_score = bool(proof.scoring_cells) and all(gap > max(proof.scoring_cells.values()) for gap in gaps)
        self._first = 0
        self._limit: int | None = None
        self._stoppers: list[Check] = []

    def next_attempt(self) -> Attempt | None:
        wanted = self._open[: self._limit]
        if not wanted and not self._may_score:
            return None
        ends = [check.cells[-1] for check in wanted] + list(self._scoring_cells.values() if self._may_score else ())
        left_out = [index for check in self._stoppers if check.task >= self._first for index in check.cells]
        return Attempt({*range(self._first), *self._blank}, max(ends) + 1, left_out)

    def take(self, unit: Unit, execution: Execution) -> None:
        wanted = self._open[: self._limit]
        may_score = self._may_score
        self._limit = None
        self._may_score = False
        if execution.result.status == "error":
            for check in list(self._open):
                self._settle(check, Grade("not graded", execution.result.reason))
            return
        if execution.result.ran:
            failures = {check: failure_of(check, self.scheme, unit, execution) for check in wanted}
        else:
            # Only a run that ends has looked for failures that no cell saw, so those above are run again alone.
            self._limit = sum(check.cells[-1] < len(execution.runs) - 1 for check in wanted) or None
            if self._limit or not wanted:
                return
            failures = {wanted[0]: _why_it_stopped(unit, execution)}

        for check, failure in failures.items():
            if not failure:
                self._settle(check, Grade("adopted" if self._is_adopted(check) else "passed"))
            elif self._blank.issuperset(range(self._first, check.task)):
                self._settle(check, Grade("failed", failure))
                self._stoppers += [] if execution.result.ran else [check]
        if may_score and execution.result.ran:
            self._take_scores(execution)
        if self._open and any(failures.values()):
            self._first = self._open[0].task

    def _settle(self, check: Check, grade: Grade) -> None:
        self.sheet.grades[check.name] = grade
        self._open.remove(check)

    def _is_adopted(self, check: Check) -> bool:
        is_reported = self._reported.get(f"{self.scheme.lesson.family}: {check.name}") == "adopted"
        return is_reported or self.answers.adopts(self.scheme.tasks[check.task], self.scheme)

    def _take_scores(self, execution: Execution) -> None:
        """A score is only for work that is right, and the person's own."""
        if any(grade.mark not in ("passed", "not on this tier") for grade in self.sheet.grades.values()):
            return
        for name, index in self._scoring_cells.items():
            run = execution.runs[index]
            # The last one, since an answer may make a claim of its own while that cell calls it.
            claims = [Claim(**each) for each in run["claims"] if each["name"] == name][-1:]
            if claims and claims[0].value is not None and not run["failure"]:
                self.sheet.scores[name] = claims[0]
        self.sheet.hardware = f"{execution.result.tier}, {execution.result.hardware}"


def failure_of(check: Check, scheme: Scheme, unit: Unit, execution: Execution) -> str:
    """Return why a check failed, or "" if it passed. Nothing is told of a hidden test, which may be used again."""
    for index in check.cells:
        run = execution.runs[index]
        if run["failure"]:
            code = unit.cells[index].text
            line = dict(unit.cells[index].lines).get(run["line"], "")
            public = scheme.texts[index].starter.decode().splitlines() if index in scheme.texts else []
            is_hidden = index not in scheme.texts or (scheme.texts[index].hidden and line not in public)
            runs_hidden = any(text.hidden and mentions(code, name) for name, text in scheme.files.items())
            return _HIDDEN if is_hidden or runs_hidden else str(run["failure"]).removeprefix("AssertionError: ")
    return ""


def _why_it_stopped(unit: Unit, execution: Execution) -> str:
    if execution.result.reason.startswith("timed out"):
        return f"It had not ended after {unit.timeout:g} s. Look for an endless loop, or for a rank that waits."
    return f"It crashed: {execution.result.reason.partition('; cause')[0]}."
