"""Grade one person's lesson, in as many runs as it takes for each answer to cost only its own checks.

The first run has all of their answers, and a check that passes in any run counts. A failure counts only once
every other answer above it is the instructor's, so that nothing but its own can have caused it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bootcamp_build.grading.answers import Answers
from bootcamp_build.grading.attempts import Attempt
from bootcamp_build.grading.proof import Proof
from bootcamp_build.grading.scheme import Scheme
from bootcamp_build.grading.tasks import Check, Task
from bootcamp_build.model.results import Claim, Execution
from bootcamp_build.model.unit import Unit

# Of two variants, the mark that is earlier here counts.
Mark = Literal["passed", "not graded", "adopted", "failed", "not on this tier", "not attempted"]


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


class Examination:
    """Ask for the `next_attempt`, and `take` its run, until there is none. `reported` is their row of results.csv."""

    def __init__(self, proof: Proof, answers: Answers, reported: Mapping[str, str]) -> None:
        scheme = proof.scheme
        self.scheme = scheme
        self.answers = answers
        self._proof = proof
        self._reported = reported
        self._blank = {task for task in scheme.tasks if not answers.attempts(task, scheme)}
        self._open = [check for check in proof.checks if not self._blank.issuperset(check.tasks)]
        self.sheet = Sheet({check.name: Grade("not on this tier") for check in scheme.checks})
        self.sheet.grades |= {check.name: Grade("not attempted") for check in proof.checks}
        self._may_score = self._can_score()
        # The tasks that get the instructor's answers in the next run. A score is measured with none of them.
        self._ours = set() if self._may_score else self._blank.difference(*(check.tasks for check in self._open))
        self._limit: int | None = None
        self._stoppers: list[Check] = []

    def next_attempt(self) -> Attempt | None:
        ends = [check.cells[-1] for check in self._wanted()]
        ends += self._proof.scoring_cells.values() if self._may_score else ()
        if not ends:
            return None
        left_out = [index for check in self._stoppers if not self._ours >= set(check.tasks) for index in check.cells]
        return Attempt(self._ours, max(ends) + 1, left_out)

    def take(self, unit: Unit, execution: Execution) -> None:
        wanted = self._wanted()
        may_score = self._may_score
        self._limit = None
        self._may_score = False
        if execution.result.status == "error":
            for check in list(self._open):
                self._settle(check, Grade("not graded", execution.result.reason))
            return
        if execution.result.ran:
            failures = {check: self._proof.failure_of(check, unit, execution) for check in wanted}
        else:
            # Only a run that ends has looked for failures that no cell saw, so those above are run again alone.
            self._limit = sum(check.cells[-1] < len(execution.runs) - 1 for check in wanted) or None
            if self._limit or not wanted:
                return
            failures = {wanted[0]: _why_it_stopped(unit, execution)}

        for check, failure in failures.items():
            if not failure:
                self._settle(check, Grade("adopted" if self._is_adopted(check) else "passed"))
            elif self._ours >= self._others_above(check):
                self._settle(check, Grade("failed", failure))
                self._stoppers += [] if execution.result.ran else [check]
        if may_score and execution.result.ran:
            self._take_scores(execution)
        if self._open and (any(failures.values()) or not self._wanted()):
            first = self._open[0]
            self._ours = self._others_above(first) | self._blank.difference(first.tasks)

    def _wanted(self) -> list[Check]:
        """A run can judge only the checks whose answers are all the person's."""
        return [check for check in self._open if self._ours.isdisjoint(check.tasks)][: self._limit]

    def _others_above(self, check: Check) -> set[Task]:
        return {task for task in self.scheme.tasks if task.start <= check.cells[-1] and task not in check.tasks}

    def _can_score(self) -> bool:
        last = max(self._proof.scoring_cells.values(), default=-1)
        tasks = [task for task in self.scheme.own_tasks if task.start <= last]
        is_own = not any(self.answers.adopts(task, self.scheme) for task in tasks)
        return is_own and not self._blank.issuperset(tasks) and self._open == self._proof.checks

    def _settle(self, check: Check, grade: Grade) -> None:
        self.sheet.grades[check.name] = grade
        self._open.remove(check)

    def _is_adopted(self, check: Check) -> bool:
        is_reported = self._reported.get(f"{self.scheme.lesson.family}: {check.name}") == "adopted"
        return is_reported or any(self.answers.adopts(task, self.scheme) for task in check.tasks)

    def _take_scores(self, execution: Execution) -> None:
        """A score is only for work that is right, and the person's own."""
        if any(grade.mark not in ("passed", "not on this tier") for grade in self.sheet.grades.values()):
            return
        for name, index in self._proof.scoring_cells.items():
            run = execution.runs[index]
            # The last one, since an answer may make a claim of its own while that cell calls it.
            claims = [Claim(**each) for each in run["claims"] if each["name"] == name][-1:]
            if claims and claims[0].value is not None and not run["failure"]:
                self.sheet.scores[name] = claims[0]
        self.sheet.hardware = f"{execution.result.tier}, {execution.result.hardware}"


def _why_it_stopped(unit: Unit, execution: Execution) -> str:
    if execution.result.reason.startswith("timed out"):
        return f"It had not ended after {unit.timeout:g} s. Look for an endless loop, or for a rank that waits."
    return f"It crashed: {execution.result.reason.partition('; cause')[0]}."
