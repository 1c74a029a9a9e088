"""What a run of the instructor's own answers shows, and how a run of a person's is judged by it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from bootcamp_build.grading.scheme import Scheme
from bootcamp_build.grading.tasks import Check
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.results import CellRun, Execution
from bootcamp_build.model.unit import Unit

_HIDDEN = "A hidden test fails."


@dataclass(frozen=True)
class Proof:
    """A lesson that nobody attempted needs no run."""

    scheme: Scheme
    runs: Sequence[CellRun] = ()
    tier: str | None = None

    @classmethod
    def of(cls, scheme: Scheme, execution: Execution) -> Self:
        """Raise ValueError if that run failed, since nobody's grade would then mean anything."""
        if not execution.result.ran:
            raise ValueError(execution.result.reason)
        proof = cls(scheme, execution.runs, execution.result.tier)
        if any(execution.runs[index]["failure"] for check in proof.checks for index in check.cells):
            first = next(run["failure"] for run in execution.runs if run["failure"])
            raise ValueError(f"your own answers fail in the sandbox: {first}")
        return proof

    @property
    def checks(self) -> list[Check]:
        """Those of its tier."""
        cells = self.scheme.cells
        return [check for check in self.scheme.checks if any(self._is_run(cells[index]) for index in check.cells)]

    @property
    def scoring_cells(self) -> Mapping[str, int]:
        claimed = {each["name"]: index for index, run in enumerate(self.runs) for each in run["claims"]}
        return {name: claimed[name] for name in self.scheme.lesson.front.scores if name in claimed}

    def failure_of(self, check: Check, unit: Unit, execution: Execution) -> str:
        """Return why a check failed, or "" if it passed. Nothing is told of a hidden test, which may be used again."""
        for index in sorted({*check.cells, *self._leading_to(check)}):
            run = execution.runs[index]
            failure = str(run["failure"] or "").removeprefix("AssertionError: ")
            if not failure and index in self.scheme.otter_tests and run["shown"] != self.runs[index]["shown"]:
                failure = f"A test shows the wrong result: {unit.cells[index].text}"
            if failure:
                return _HIDDEN if self._is_hidden(index, unit.cells[index], run["line"]) else failure
        return ""

    def _is_run(self, cell: Cell) -> bool:
        is_of_the_tier = not self.runs or not cell.tiers or self.tier in cell.tiers
        return is_of_the_tier and not cell.is_skipped and not cell.may_raise

    def _leading_to(self, check: Check) -> Iterator[int]:
        """If an answer or its build fails, the check may find an earlier answer's function or program, and pass."""
        for index in range(min(task.start for task in check.tasks), check.cells[-1]):
            ours = self.runs[index]
            is_answer = any(index in (*task.cells, *task.solved_copies) for task in check.tasks)
            # A claim may miss by chance.
            is_steady = not ours["failure"] and (is_answer or not ours["claims"])
            if is_steady and self._is_run(self.scheme.cells[index]) and not self.scheme.is_test(index):
                yield index

    def _is_hidden(self, index: int, cell: Cell, line: int) -> bool:
        text = self.scheme.texts.get(index)
        if self.scheme.hidden_files_run_by([cell.text]):
            return True
        if not text:
            return self.scheme.is_test(index)
        if not text.hidden:
            return False
        # Below a hidden line, even a public one may quote hidden values.
        marker = text.hidden[0].lines[0].decode().strip()
        above = [each.strip() for number, each in cell.lines if number <= line]
        public = [each.strip() for each in text.starter.decode().splitlines()]
        return not above or marker in above or above[-1] not in public
