"""One `bootcamp run`: reuse what the cache holds, execute the rest, and remember the results."""

import logging
import math
import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from bootcamp_build.backends.schedulers import BatchRunnerConfig
from bootcamp_build.gate.runs import mask_in_place, reported, without_secrets
from bootcamp_build.labkit._cluster.scheduler import SchedulerError
from bootcamp_build.labkit._system.files import remove_tree
from bootcamp_build.model.results import Execution, LessonResult
from bootcamp_build.model.schema import needs_of
from bootcamp_build.model.unit import Unit
from bootcamp_build.run import verdict
from bootcamp_build.run.cache.footprint import with_footprint
from bootcamp_build.run.cache.store import LatestRun, RunCache
from bootcamp_build.run.cache.surroundings import Surroundings
from bootcamp_build.run.host import Host
from bootcamp_build.run.jobs import Job
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.plan import Plan, check_options, plan
from bootcamp_build.run.report import Report
from bootcamp_build.run.runners import staging
from bootcamp_build.run.runners.batch import BatchRunner
from bootcamp_build.run.runners.local import LocalRunner
from bootcamp_build.run.runners.runner import FinishedJob, Progress, Runner
from bootcamp_build.run.runners.submissions import cancel_abandoned
from bootcamp_build.run.setting import Setting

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
        self, units: Sequence[Unit], setting: Setting, options: RunOptions, progress: Progress, is_dry: bool = False
    ) -> None:
        self._setting = setting
        self._options = options
        self._progress = progress
        self._gate = setting.gate
        self._gate.learn(options.params)
        self._cache = RunCache(setting.output)
        self._runner = self._make_runner(units, is_dry)
        self._surroundings = Surroundings(self._runner.node_starts)
        self._hosts = {name: self._runner.host.with_kernel(kernel) for name, kernel in setting.kernels.items()}
        self.host = self._host_of(units[0]) if units else self._runner.host
        if units:
            check_options(units, options)
        self._plan = list(map(self._plan_for, units))
        self._jobs = {planned.unit.id: self._jobs_for(planned) for planned in self._plan}
        self._done: dict[str, LessonResult] = {}
        self._in_order = [job for jobs in self._jobs.values() for job in jobs if job.unit.copy.handed_on]
        # The cache keeps none of the files that they hand on.
        self._reruns_in_order = not all(map(self._kept, self._in_order))

    def steps(self) -> list[Step]:
        steps = []
        for planned in self._plan:
            if planned.tier is None:
                steps.append(Step(planned.unit.id, "skip", "", planned.reason))
            steps += map(self._step, self._jobs[planned.unit.id])
        return steps

    def run(self, finished: Callable[[LessonResult], None]) -> Report:
        # Written first too, so that a killed run cannot leave the last run's report to pass for its own.
        self._write_report()
        try:
            cancel_abandoned(self._setting.output, keep_kind=self._setting.runner.kind)
            pending = []
            for planned in self._plan:
                if planned.tier is None:
                    self._cache.set_latest(LatestRun(self._combined_result(planned), planned.unit.digests, ""))
                for job in self._jobs[planned.unit.id]:
                    cached = self._cached(job)
                    if cached:
                        log.debug("cache hit for %s, key %s", job.name, job.key)
                        self._finish(job, replace(cached.result, cached=True, reason=planned.reason))
                    else:
                        # Finding the reason reads the cache and signs the surroundings again.
                        if log.isEnabledFor(logging.DEBUG):
                            log.debug("cache miss for %s, key %s: %s", job.name, job.key, self._why_run(job))
                        pending.append(job)
                if self._is_complete(planned):
                    finished(self._result(planned))

            together = sorted(pending, key=self._expected_seconds, reverse=True)
            self._forget_what_was_handed_on()
            for batch in [[job] for job in pending] if self._in_order else [together]:
                with closing(self._execute(batch)) as ended:
                    for job in ended:
                        if self._is_complete(job.plan):
                            finished(self._result(job.plan))
        finally:
            self._forget_what_was_handed_on()
            report = self._write_report()
        self._setting.finish(report.hardware)
        return report

    def execution_of(self, unit_id: str) -> Execution | None:
        """Return what a unit's run gave, or None if it was skipped."""
        return next((self._cache.load(job.key) for job in self._jobs[unit_id]), None)

    def _forget_what_was_handed_on(self) -> None:
        for folder in filter(None, {job.unit.copy.handed_on for job in self._in_order}):
            remove_tree(folder)

    def _make_runner(self, units: Sequence[Unit], is_dry: bool) -> Runner:
        config = self._setting.runner
        needs = needs_of(units)
        if not isinstance(config, BatchRunnerConfig):
            return LocalRunner(self._setting, needs, self._options, self._progress)
        if not is_dry:
            # Asking the cluster can fail or be interrupted, and the last run's report must not pass for this one's.
            for name in Report({}, []).files():
                (self._setting.output / name).unlink(missing_ok=True)
        return BatchRunner(self._setting, config, needs, self._options, self._progress, is_dry)

    def _host_of(self, unit: Unit) -> Host:
        return self._hosts.get(unit.environment, self._runner.host)

    def _plan_for(self, unit: Unit) -> Plan:
        variables = {**os.environ, **unit.secrets, **self._setting.runner_secrets}
        return plan(unit, self._host_of(unit).machines, self._options, variables)

    def _execute(self, jobs: Sequence[Job]) -> Generator[Job, None, None]:
        """Yield each job once its result is kept."""
        data = self._setting.data
        if data:
            data.fetch(dict.fromkeys(name for job in jobs for name in job.unit.copy.data))
        if jobs:
            self._surroundings.prepare()
        first_failures: dict[str, LessonResult] = {}
        for tries_left in range(self._options.retries, -1, -1):
            again = []
            with closing(self._runner.run_all(jobs)) as runs:
                for run in runs:
                    execution = self._judge(run)
                    self._keep(run, _marked_flaky(execution, first_failures.get(run.job.name)))
                    self._progress(run.job.name, "")
                    if execution.result.status == "failed" and tries_left:
                        first_failures.setdefault(run.job.name, self._done.pop(run.job.name))
                        again.append(run.job)
                    else:
                        yield run.job
            if not again:
                return
            jobs = again

    def _judge(self, run: FinishedJob) -> Execution:
        data = self._setting.data
        changed = [name for name in run.job.unit.copy.data if data and not data.is_intact(name)]
        try:
            execution = verdict.judge(run, self._gate, changed)
            if execution.result.ran:
                execution = with_footprint(execution, run, self._surroundings)
        except (TypeError, ValueError, LookupError, AttributeError):
            # Other people's code writes some of what is read here, and must not stop everyone else's.
            if not run.job.unit.submission:
                raise
            execution = Execution(LessonResult(run.job.unit.id, "error", reason="its kernel's report is unreadable"))
        if data:
            data.fetch(changed)
        return _with_advice(execution, run.job.unit)

    def _step(self, job: Job) -> Step:
        remarks = job.plan.reason and f"; reduced: {job.plan.reason}"
        if job.host.kernel:
            remarks += f"; in {job.host.kernel}" + ("" if job.host.kernel.identity else ", to be built first")
        if self._cached(job):
            return Step(job.name, "reuse", job.tier.name, f"nothing changed{remarks}")
        try:
            return Step(job.name, "run", job.tier.name, self._why_run(job) + remarks, self._runner.script(job))
        except SchedulerError as error:
            return Step(job.name, "refuse", job.tier.name, str(error))

    def _jobs_for(self, planned: Plan) -> list[Job]:
        if planned.tier is None:
            return []
        units = [planned.unit]
        if self._options.edition == "attendee" and planned.unit.starter:
            units.append(planned.unit.starter)
        host = self._host_of(planned.unit)
        return [Job.of(unit, planned, host, self._setting.runner.env, self._setting.runner_secrets) for unit in units]

    def _cached(self, job: Job) -> Execution | None:
        return None if self._reruns_in_order else self._kept(job)

    def _kept(self, job: Job) -> Execution | None:
        found = None if self._options.force else self._cache.load(job.key)
        is_reusable = found and found.result.ran and not self._surroundings.changes(job, found.surroundings)
        return found if is_reusable else None

    def _why_run(self, job: Job) -> str:
        latest = self._cache.latest(job.unit.id)
        if self._options.force:
            return "--force was given"
        if self._reruns_in_order and self._kept(job):
            return "it runs in order with a notebook that must run again"
        last = self._cache.load(job.key) or (self._cache.load(latest.key) if latest and latest.key else None)
        around = self._surroundings.changes(job, last.surroundings) if last and last.result.ran else []
        if not latest or not latest.key or job.is_starter:
            return f"changed: {_listed(around)}" if around else "no earlier result"
        changed = [name for name, value in job.inputs.items() if latest.inputs.get(name) != value] + around
        if changed:
            return f"changed: {_listed(changed)}"
        return "its result is no longer cached" if latest.result.ran else "its last run did not succeed"

    def _expected_seconds(self, job: Job) -> tuple[float, float]:
        latest = self._cache.latest(job.unit.id)
        return latest.result.seconds if latest and latest.result.ran else math.inf, job.unit.timeout

    def _keep(self, run: FinishedJob, execution: Execution) -> None:
        result = execution.result
        log.debug("the worker of %s logged:\n%s", run.job.name, without_secrets(self._gate, run.log).rstrip())
        log.debug("caching %s as %s, key %s", run.job.name, result.status, run.job.key)
        if result.ran:
            staging.hand_on(run.job, run.folder)
        # Removing the folder is also what makes room to report a full disk.
        if result.status != "failed" or run.job.unit.submission:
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
        if not job.is_starter:
            self._cache.set_latest(LatestRun(result, job.inputs, job.key))

    def _is_complete(self, planned: Plan) -> bool:
        return all(job.name in self._done for job in self._jobs[planned.unit.id])

    def _result(self, planned: Plan) -> LessonResult:
        result = self._combined_result(planned)
        # The figures are the solved edition's. They are not new because its starter has run.
        is_old = result.ran and self._done[self._jobs[result.id][0].name].cached
        reviewed = self._setting.review(replace(result, cached=is_old), self._host_of(planned.unit))
        rank = planned.unit.tiers.index(planned.tier) if planned.tier else 0
        return reported(self._gate, replace(reviewed, cached=result.cached, rank=rank))

    def _combined_result(self, planned: Plan) -> LessonResult:
        """Combine the results of a lesson's editions. The first that failed stands for all."""
        id = planned.unit.id
        fault = planned.unit.fault
        if fault:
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
            flaky=all(result.ran for result in results) and any(result.flaky for result in results),
            first_failure=next((result.first_failure for result in results if result.first_failure), None),
        )

    def _write_report(self) -> Report:
        results = list(map(self._result, self._plan))
        may_run_nothing = bool(self._options.changed)
        report = Report(self.host.for_report(), results, self._options.require_full, may_run_nothing)
        report.write(self._setting.output, self._gate)
        return report


def _with_advice(execution: Execution, unit: Unit) -> Execution:
    result = execution.result
    advice = next((text for word, text in unit.advice.items() if word in result.reason), None)
    if result.status != "failed" or not advice:
        return execution
    first, newline, rest = result.reason.partition("\n")
    return replace(execution, result=replace(result, reason=f"{first}. {advice}{newline}{rest}"))


def _marked_flaky(execution: Execution, first_failure: LessonResult | None) -> Execution:
    result = execution.result
    if not first_failure or not result.ran:
        return execution
    place = f" at {first_failure.source}:{first_failure.line}" if first_failure.source else ""
    warning = f"it is flaky: it passed when tried again, but first failed{place}"
    marked = replace(result, flaky=True, first_failure=first_failure.reason, warnings=[*result.warnings, warning])
    return replace(execution, result=marked)


def _listed(changes: Sequence[str]) -> str:
    rest = f" and {len(changes) - _MOST_CHANGES} more" if changes[_MOST_CHANGES:] else ""
    return ", ".join(changes[:_MOST_CHANGES]) + rest
