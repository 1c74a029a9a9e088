"""A class on Kubernetes, with stand-ins for its pods."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import stand_in_seats
from benchmarks.board import BoardLag
from benchmarks.timing import Contender, RunError

_SEATS = 200


@contextmanager
def _seated(folder: Path) -> Iterator[list[Path]]:
    """Yield the pods' workspaces, once each has the course."""
    pods = folder.parent / f"pods-{time.time_ns()}"
    with stand_in_seats.running(pods) as host:
        command = ["bootcamp", "class", "up", "--seats", str(_SEATS), "--kubernetes", "--host", host]
        workspaces = [pods / f"{number:03}" for number in range(1, _SEATS + 1)]
        Contender("seating", command, folder).run()
        if not all((each / ".labkit/class.json").exists() for each in workspaces):
            raise RunError("a seat did not get the course")
        yield workspaces


@dataclass
class PodBoardLag(BoardLag):
    def run(self) -> float:
        with _seated(self.folder) as workspaces:
            return self.worst_lag(workspaces)


@dataclass
class Correction(Contender):
    """The whole command, after a sentence is added to `lesson`. A run is the longest of three."""

    lesson: str = ""

    def run(self) -> float:
        seconds = []
        with _seated(self.folder) as workspaces:
            for number in range(3):
                sentence = f"This is correction {number}."
                with (self.folder / f"labs/{self.lesson}.md").open("a") as source:
                    source.write(f"\n{sentence}\n")
                seconds.append(super().run())
                if not all(sentence in (each / f"{self.lesson}.ipynb").read_text() for each in workspaces):
                    raise RunError("a seat did not get the correction")
        return max(seconds)
