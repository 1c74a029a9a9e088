"""One `bootcamp run`: reuse what the cache holds, execute the rest, and remember the results."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from bootcamp_build.backends.engines import Image
from bootcamp_build.backends.schedulers import BatchRunnerConfig
from bootcamp_build.book.datasets import DataStore
from bootcamp_build.book.folder import FolderLesson
from bootcamp_build.book.selection import select_lessons, select_runner
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.gate.runs import mask_in_place, reported, without_secrets
from bootcamp_build.labkit.files import remove_tree
from bootcamp_build.labkit.scheduling.scheduler import SchedulerError
from bootcamp_build.model.book import Book, Edition, Lesson, Workspace
from bootcamp_build.model.results import Execution, LessonResult
from bootcamp_build.run import verdict
from bootcamp_build.run.batch import BatchRunner
from bootcamp_build.run.cache import LatestRun, RunCache
from bootcamp_build.run.comparison import compared
from bootcamp_build.run.footprint import with_footprint
from bootcamp_build.run.jobs import Job, JobFactory
from bootcamp_build.run.local import LocalRunner
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.plan import LessonPlan, plan, variables_by_lab
from bootcamp_build.run.report import Report
from bootcamp_build.run.runner import FinishedJob, Progress, Runner
from bootcamp_build.run.submissions import cancel_abandoned
from bootcamp_build.run.surroundings import Surroundings

log = logging.getLogger(__name__)
_MOST_CHANGES = 8


@dataclass(frozen=True)
class Step:
    """A line of the plan: `action` is run, reuse, skip or refuse. `script` is the batch script, if any."""

    name: str
    action: str
    tier: str
    why: str
    script: str = ""


class Session:
    def __init__(
        self,
        book: Book,
        gate: Gate,
        editions: Mapping[Edition, Workspace],
        targets: Sequence[str],
        options: RunOptions,
        progress: Progress,
        images: Mapping[str, Image],
        is_dry: bool = False,
    ) -> None:
        lessons = select_lessons(book, targets)
        self._book, self._options, self._progress = book, options, progress
        self._gate = gate
        gate.learn(options.params)
        self._config = select_runner(book, options.runner)
        self._runner = self._make_runner(lessons, is_dry)
        self._cache, self._data, host = RunCache(book.build_dir), DataStore(book, progress), self._runner.host
        inside = {environment: host.inside(image) for environment, image in images.items()}
        self._hosts = {lab.id: inside.get(lab.environment, host) for lab in book.labs}
        self.host = self._hosts[lessons[0].lab_id] if lessons else host
        self._factories = {edition: JobFactory(book, workspace, edition) for edition, workspace in editions.items()}
        self._pages = editions["solutions"].pages
        self._secrets = {lab.id: book.secrets_for(lab.environment, options.runner) for lab in book.labs}
        variables = variables_by_lab(book, options.runner)
        self._plan = plan(lessons, {lab: host.machines for lab, host in self._hosts.items()}, options, variables)
        self._jobs = {planned.lesson.id: self._jobs_for(planned) for planned in self._plan}
        self._surroundings = Surroundings(self._runner.node_starts)
        self._done: dict[str, LessonResult] = {}

    def steps(self) -> list[Step]:
        steps = []
        for planned in self._plan:
            if planned.tier is None:
                steps.append(Step(planned.lesson.id, "skip", "", planned.reason))
            steps += map(self._step, self._jobs[planned.lesson.id])
        return steps

    def run(self, finished: Callable[[LessonResult], None]) -> Report:
        # Written first too, so that a killed run cannot leave the last run's report to pass for its own.
        self._write_report()
        try:
            cancel_abandoned(self._book.build_dir, keep_kind=self._config.kind)
            pending = []
            for planned in self._plan:
                if planned.tier is None:
                    inputs = self._factories["solutions"].fingerprint(self._pages[planned.lesson.path])
                    self._cache.set_latest(LatestRun(self._combined_result(planned), inputs, ""))
                for job in self._jobs[planned.lesson.id]:
                    if cached := self._cached(job):
                        log.debug("cache hit for %s, key %s", job.name, job.key)
                        self._finish(job, replace(cached.result, cached=True, reason=planned.reason))
                    else:
                        # Finding the reason reads the cache and signs the surroundings again.
                        if log.isEnabledFor(logging.DEBUG):
                            log.debug("cache miss for %s, key %s: %s", job.name, job.key, self._why_run(job))
                        pending.append(job)
                if self._is_complete(planned):
                    finished(self._result(planned))

            pending.sort(key=self._expected_seconds, reverse=True)
            self._data.fetch(dict.fromkeys(name for job in pending for name in job.data))
            if pending:
                self._surroundings.prepare()
            with closing(self._runner.run_all(pending)) as runs:
                for run in runs:
                    changed = [name for name in run.job.data if not self._data.is_intact(name)]
                    self._keep(run, verdict.judge(run, self._gate, changed))
                    self._data.fetch(changed)
                    self._progress(run.job.name, "")
                    if self._is_complete(run.job.plan):
                        finished(self._result(run.job.plan))
        finally:
            report = self._write_report()
        return report

    def _make_runner(self, lessons: Sequence[Lesson], is_dry: bool) -> Runner:
        if not isinstance(self._config, BatchRunnerConfig):
            return LocalRunner(self._book, self._config, lessons, self._options, self._progress)
        if not is_dry:
            # Asking the cluster can fail or be interrupted, and the last run's report must not pass for this one's.
            for name in Report({}, []).files():
                (self._book.build_dir / name).unlink(missing_ok=True)
        return BatchRunner(self._book, self._config, lessons, self._options, self._progress, is_dry)

    def _step(self, job: Job) -> Step:
        remarks = job.plan.reason and f"; reduced: {job.plan.reason}"
        if image := job.host.image:
            remarks += f"; in {image.reference}" + (f" with {image.engine}" if image.engine else "")
            if not image.identity:
                remarks += ", to be built first"
        if self._cached(job):
            return Step(job.name, "reuse", job.tier.name, f"nothing changed{remarks}")
        try:
            return Step(job.name, "run", job.tier.name, self._why_run(job) + remarks, self._runner.script(job))
        except SchedulerError as error:
            return Step(job.name, "refuse", job.tier.name, str(error))

    def _jobs_for(self, planned: LessonPlan) -> list[Job]:
        if planned.tier is None:
            return []
        has_exercises = any({"check", "exercise"} & set(cell.tags) for cell in planned.lesson.cells["attendee"])
        editions: list[Edition] = ["solutions"]
        if self._options.edition == "attendee" and has_exercises:
            editions.append("attendee")
        lab = self._book.lab_of(planned.lesson)
        data = {name: self._data.folder_of(name) for name in lab.data}
        return [
            self._factories[edition].job(
                planned, planned.tier, self._hosts[lab.id], data, self._config.env, self._secrets[lab.id]
            )
            for edition in editions
        ]

    def _cached(self, job: Job) -> Execution | None:
        found = None if self._options.force else self._cache.load(job.key)
        is_reusable = found and found.result.ran and not self._surroundings.changes(job, found.surroundings)
        return found if is_reusable else None

    def _why_run(self, job: Job) -> str:
        latest = self._cache.latest(job.plan.lesson.id)
        if self._options.force:
            return "--force was given"
        last = self._cache.load(job.key) or (self._cache.load(latest.key) if latest and latest.key else None)
        around = self._surroundings.changes(job, last.surroundings) if last and last.result.ran else []
        if not latest or not latest.key or job.edition == "attendee":
            return f"changed: {_listed(around)}" if around else "no earlier result"
        if changed := [name for name, value in job.inputs.items() if latest.inputs.get(name) != value] + around:
            return f"changed: {_listed(changed)}"
        return "its result is no longer cached" if latest.result.ran else "its last run did not succeed"

    def _expected_seconds(self, job: Job) -> tuple[float, float]:
        latest = self._cache.latest(job.plan.lesson.id)
        return latest.result.seconds if latest and latest.result.ran else math.inf, job.plan.lesson.front.timeout

    def _keep(self, run: FinishedJob, execution: Execution) -> None:
        result = execution.result
        log.debug("the worker of %s logged:\n%s", run.job.name, without_secrets(self._gate, run.log).rstrip())
        log.debug("caching %s as %s, key %s", run.job.name, result.status, run.job.key)
        if result.ran:
            execution = with_footprint(execution, run, self._surroundings)
        # Removing the folder is also what makes room to report a full disk.
        if result.status != "failed":
            with suppress(OSError):
                remove_tree(run.folder)
            execution = replace(execution, result=replace(result, folder=None))
        else:
            mask_in_place(self._gate, run.folder)
        self._cache.save(
            run.job.key, replace(execution, packages=run.job.host.packages, image=run.job.host.image_label)
        )
        self._finish(run.job, execution.result)

    def _finish(self, job: Job, result: LessonResult) -> None:
        self._done[job.name] = result
        if job.edition == "solutions":
            self._cache.set_latest(LatestRun(result, job.inputs, job.key))

    def _is_complete(self, planned: LessonPlan) -> bool:
        return all(job.name in self._done for job in self._jobs[planned.lesson.id])

    def _result(self, planned: LessonPlan) -> LessonResult:
        lesson, required = planned.lesson, self._options.require_recorded
        result = compared(self._combined_result(planned), self._book, lesson, self._hosts[lesson.lab_id], required)
        return reported(self._gate, result)

    def _combined_result(self, planned: LessonPlan) -> LessonResult:
        """Combine the results of a lesson's editions. The first that failed stands for all."""
        id = planned.lesson.id
        if isinstance(planned.lesson, FolderLesson) and (fault := planned.lesson.fault):
            return LessonResult(
                id, "failed", reason=f"{fault.problem}; {fault.fix}", source=fault.file, line=fault.line
            )
        if planned.tier is None:
            return LessonResult(id, "skipped", reason=planned.reason)
        if not self._is_complete(planned):
            return LessonResult(id, "error", planned.tier.name, reason="the run stopped before this lesson ended")
        results = [self._done[job.name] for job in self._jobs[id]]
        return replace(
            next((result for result in results if not result.ran), results[0]),
            cached=all(result.cached for result in results),
            seconds=round(sum(result.seconds for result in results), 2),
            warnings=list(dict.fromkeys(warning for result in results for warning in result.warnings)),
            checks_proven=sum(result.checks_proven for result in results),
        )

    def _write_report(self) -> Report:
        report = Report(self.host.for_report(), list(map(self._result, self._plan)), self._options.require_full)
        report.write(self._book.build_dir, self._gate)
        return report


def _listed(changes: Sequence[str]) -> str:
    rest = f" and {len(changes) - _MOST_CHANGES} more" if changes[_MOST_CHANGES:] else ""
    return ", ".join(changes[:_MOST_CHANGES]) + rest
