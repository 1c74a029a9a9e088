"""A note on disk for each Slurm job, from before it is submitted until it is judged, so that a crash loses none."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from bootcamp_build.labkit.slurm import commands
from bootcamp_build.util.files import to_json, write_atomically


@dataclass(frozen=True)
class SubmissionRecord:
    """`work` digests the lesson's cache key and its script. `id` is empty until sbatch has answered."""

    name: str
    work: str
    id: str = ""


class SubmissionLog:
    def __init__(self, build_dir: Path) -> None:
        self._folder = build_dir / ".state" / "slurm"

    def all(self) -> list[SubmissionRecord]:
        found = []
        for path in sorted(self._folder.glob("*.json")):
            with suppress(ValueError, TypeError):
                found.append(SubmissionRecord(**json.loads(path.read_bytes())))
        return found

    def save(self, ticket: SubmissionRecord) -> None:
        write_atomically(self._folder / f"{ticket.name}.json", to_json(asdict(ticket)))

    def drop(self, name: str) -> None:
        (self._folder / f"{name}.json").unlink(missing_ok=True)

    def cancel(self, but: Collection[str] = ()) -> None:
        """If Slurm cannot be reached the tickets stay, and the next run tries again."""
        names = {ticket.name for ticket in self.all()} - set(but)
        with suppress(commands.SlurmError):
            commands.cancel(names)
            for name in names:
                self.drop(name)
