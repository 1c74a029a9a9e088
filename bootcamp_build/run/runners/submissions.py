"""A record on disk of each batch job, from before it is submitted until it is judged, so that a crash loses none."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from bootcamp_build.backends import schedulers
from bootcamp_build.labkit._cluster.scheduler import JobStatus, ScheduledJob, SchedulerError
from bootcamp_build.labkit._system.files import to_json, write_atomically


@dataclass(frozen=True)
class SubmissionRecord:
    """`work` digests the lesson's cache key and its script. `id` is empty until the scheduler has answered."""

    name: str
    work: str
    id: str = ""

    def job_in(self, folder: Path) -> ScheduledJob:
        return ScheduledJob(self.name, folder, JobStatus(self.id))


class SubmissionLog:
    def __init__(self, build_dir: Path, kind: str) -> None:
        self._kind = kind
        self._folder = build_dir / ".state" / kind

    def records(self) -> list[SubmissionRecord]:
        found = []
        for path in sorted(self._folder.glob("*.json")):
            with suppress(ValueError, TypeError):
                found.append(SubmissionRecord(**json.loads(path.read_bytes())))
        return found

    def save(self, record: SubmissionRecord) -> None:
        write_atomically(self._folder / f"{record.name}.json", to_json(asdict(record)))

    def drop(self, name: str) -> None:
        (self._folder / f"{name}.json").unlink(missing_ok=True)

    def cancel(self, keep: Collection[str] = ()) -> None:
        """Cancel the recorded jobs. If the scheduler cannot be reached the records stay, for the next run."""
        jobs = [record.job_in(self._folder) for record in self.records() if record.name not in keep]
        with suppress(SchedulerError):
            schedulers.find_scheduler(self._kind).cancel(jobs)
            for job in jobs:
                self.drop(job.name)


def cancel_abandoned(build_dir: Path, keep_kind: str = "") -> None:
    """Cancel the jobs that a crashed run left, on every scheduler but one whose runner may adopt them."""
    for kind in schedulers.configs().keys() - {keep_kind}:
        SubmissionLog(build_dir, kind).cancel()
