"""Run jobs on a Slurm cluster: submit them up to a limit, watch them with one query, and let their states decide."""

import math
import os
import re
import shutil
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bootcamp_build.book.model import Book, Lesson, needs_of
from bootcamp_build.diagnostics import MachineError
from bootcamp_build.labkit.slurm import commands, nodes, script, survey
from bootcamp_build.labkit.slurm.commands import Entry, SlurmError
from bootcamp_build.labkit.tiers import fitting
from bootcamp_build.run import staging
from bootcamp_build.run.host import Host, of_the_machine
from bootcamp_build.run.jobs import Job
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.staging import FinishedJob, Progress
from bootcamp_build.run.submissions import SubmissionLog, SubmissionRecord
from bootcamp_build.run.worker.protocol import PROGRESS, AllocationResult
from bootcamp_build.util import interpreter
from bootcamp_build.util.files import digest

_FIRST_CONTACT_SECONDS = 60
# On top of the lesson's timeout: for checking the allocation, and for a kernel that starts from a slow file system.
_SPARE_MINUTES = 10
_TICK_SECONDS = 0.25


@dataclass
class _Submitted:
    job: Job
    ticket: SubmissionRecord
    folder: Path
    entry: Entry
    ended_at: float = math.inf

    def __str__(self) -> str:
        cell = staging.cell_reached(self.job, self.folder) if self.entry.state == "RUNNING" else ""
        return f"{self.entry}, {cell}" if cell else str(self.entry)


class SlurmRunner:
    def __init__(
        self, book: Book, lessons: Sequence[Lesson], options: RunOptions, progress: Progress, is_dry: bool
    ) -> None:
        self._book, self._options, self._progress = book, options, progress
        self._runner = book.config.runners[options.runner]
        self._settings, self._tickets = self._runner.for_labkit(), SubmissionLog(book.build_dir)
        self._surveys = book.build_dir / ".state" / "survey"
        if options.force and not is_dry:
            survey.forget(self._surveys)
        needs = [of_the_machine(each, bool(options.container)) for each in needs_of(lessons)]
        with self._asking("cluster"):
            on_progress = partial(progress, "cluster")
            found = commands.retry(lambda: nodes.partition(self._settings), on_progress, _FIRST_CONTACT_SECONDS)
            self._partition = survey.surveyed(
                self._settings, found, needs, self._surveys, lambda state: on_progress(f"survey {state}"), not is_dry
            )
        site = self._runner.model_dump(exclude={"max_jobs", "attendees", "account", "qos"})
        self.host = Host.of_cluster(self._partition.kinds, options.runner, site)

    def script(self, job: Job) -> str:
        """Raises `SlurmError` if the partition cannot take the job."""
        needs, minutes = job.tier.needs, math.ceil(job.planned.lesson.front.timeout / 60)
        kind = fitting(of_the_machine(needs.model_dump(), bool(job.host.image)), self._partition.kinds)
        assert kind
        minutes = max(minutes, min(minutes + _SPARE_MINUTES, self._partition.most_minutes or 10**9))
        # A claim may be a timing, which a neighbour on the same GPU would disturb.
        may_share = not any("claim(" in cell.text for cell in job.page.code)
        head = script.head(self._settings, self._partition, kind, needs.nodes, needs.gpus, minutes, may_share)
        worker = interpreter.in_a_job(staging.WORKER)
        return self._book.template("job.sbatch", head=head, lesson=job.name, worker=worker)

    def run_all(self, jobs: Sequence[Job]) -> Generator[FinishedJob, None, None]:
        """Submit jobs in the order given. Closing the iterator cancels whatever is still queued or running."""
        limit, pace = self._options.jobs or self._runner.max_jobs, commands.Pace()
        is_reachable = True
        try:
            with self._asking("cluster"):
                active = self._adopt(jobs)
                waiting = [job for job in jobs if all(each.job is not job for each in active)]
                while waiting or active:
                    while waiting and len(active) < limit:
                        try:
                            active.append(self._submit(waiting[0]))
                            pace.hurry()
                        except commands.ControllerUnreachable:
                            raise
                        except SlurmError as error:
                            if active and re.search(r"(Max|Grp)Submit", str(error)):
                                limit = len(active)
                                break
                            yield FinishedJob(waiting[0], self._folder(waiting[0], "refused"), fault=str(error))
                        del waiting[0]
                    time.sleep(_TICK_SECONDS)
                    if any(AllocationResult.read(each.folder) for each in active if not each.entry.has_ended):
                        pace.hurry()
                    if any(not each.entry.has_ended for each in active) and pace.is_due():
                        self._update(active)
                    for each in list(active):
                        if finished := self._finished(each):
                            active.remove(each)
                            yield finished
                            self._tickets.drop(each.ticket.name)
                        else:
                            self._progress(each.job.name, str(each))
        except MachineError:
            # The jobs may well be running still, and the next run will adopt them.
            is_reachable = False
            raise
        finally:
            if is_reachable:
                self._tickets.cancel()

    @contextmanager
    def _asking(self, name: str) -> Iterator[None]:
        try:
            yield
        except SlurmError as error:
            raise MachineError(f"runner {self._options.runner}: {error}") from error
        finally:
            self._progress(name, "")

    def _queue(self) -> dict[str, Entry]:
        found = commands.retry(commands.queue, partial(self._progress, "cluster"))
        self._progress("cluster", "")
        return found

    def _work(self, job: Job) -> str:
        return digest((job.key + self.script(job)).encode(errors="replace"))

    def _folder(self, job: Job, name: str) -> Path:
        # A new one for each submission: a cancelled job may still be writing, and NFS remembers old names.
        return self._book.build_dir / "work" / "slurm" / job.place / name

    def _adopt(self, jobs: Sequence[Job]) -> list[_Submitted]:
        """Take over the jobs of a crashed run that are doing just what we would ask, and cancel its others."""
        tickets = {} if self._options.force else {ticket.work: ticket for ticket in self._tickets.all()}
        queue, adopted = self._queue() if tickets else {}, []
        for job in jobs if tickets else ():
            with suppress(SlurmError):
                if ticket := tickets.get(self._work(job)):
                    entry = queue.get(ticket.name) or commands.recalled(ticket.name, ticket.id or "0")
                    if not entry.fault and (folder := self._folder(job, ticket.name)).is_dir():
                        adopted.append(_Submitted(job, ticket, folder, entry))
        self._tickets.cancel(but=[each.ticket.name for each in adopted])
        return adopted

    def _submit(self, job: Job) -> _Submitted:
        ticket = SubmissionRecord(commands.unique_name(f"bootcamp-{job.name}"), self._work(job))
        folder = self._folder(job, ticket.name)
        shutil.rmtree(folder.parent, ignore_errors=True)
        needs = of_the_machine(job.tier.needs.model_dump(), bool(job.host.image))
        needs["tools"] = [*needs["tools"], *filter(None, [self._options.container])]
        # The script sets the runner's variables, but they would stop at a container's wall.
        staging.stage(job, folder, self._runner.env if job.host.image else {}, needs=needs)
        (folder / commands.SCRIPT).write_text(self.script(job), encoding="utf-8")
        self._tickets.save(ticket)
        entry = commands.submit(folder, ticket.name, partial(self._progress, job.name), interpreter.environment())
        self._tickets.save(ticket := replace(ticket, id=entry.id))
        return _Submitted(job, ticket, folder, entry)

    def _update(self, active: Sequence[_Submitted]) -> None:
        queue = self._queue()
        for each in (each for each in active if not each.entry.has_ended):
            each.entry = queue.get(each.ticket.name) or commands.recalled(each.ticket.name, each.entry.id)

    def _finished(self, each: _Submitted) -> FinishedJob | None:
        entry, fault = each.entry, each.entry.fault
        if entry.state == "SUSPENDED":
            fault = f"Slurm job {entry.id} was suspended, so its clock and its timings cannot be trusted"
        if not entry.has_ended and not fault:
            return None
        if not entry.has_ended:
            commands.retry(lambda: commands.cancel([each.ticket.name]), partial(self._progress, each.job.name))
        each.ended_at = min(each.ended_at, time.monotonic())
        waited = time.monotonic() - each.ended_at
        log, receipt = commands.read_log(each.folder).decode(errors="replace"), AllocationResult.read(each.folder)
        has_arrived = bool(receipt and receipt.matches(each.folder))
        if entry.state == "COMPLETED" and not has_arrived:
            if waited < commands.FILE_LAG_SECONDS:
                return None
            fault = f"Slurm job {entry.id} completed, but its files did not arrive in {self._book.build_dir}"
        elif entry.state == "UNKNOWN" and has_arrived:
            # Only a job that ran to its end writes a receipt.
            fault = ""
        elif entry.state == "FAILED" and not os.path.exists(each.folder / PROGRESS):
            if not log and waited < 5:
                return None
            fault += f" before the lesson began; the nodes must see {self._book.build_dir} and {staging.WORKER[0]}"
        if fault or not receipt:
            return FinishedJob(each.job, each.folder, fault=fault, log=log)
        if receipt.problem:
            survey.forget(self._surveys)
            fault = f"Slurm job {entry.id}: {receipt.problem}"
        return FinishedJob(each.job, each.folder, receipt.hardware, receipt.driver, fault, log, receipt.warnings)
