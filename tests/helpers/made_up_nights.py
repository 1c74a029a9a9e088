"""Nights that never were: this course's recorded figures with seeded noise, judged by the real code."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from bootcamp_build.history import store
from bootcamp_build.history.drift import new_drift
from bootcamp_build.history.store import Point
from bootcamp_build.labkit._system.files import write_atomically
from bootcamp_build.model.history import Entry, Run, Software

# Each figure's standard deviation is one of these. A fifth depend on the host, as timings of short steps do.
NOISE = [0.0] * 3 + [0.005, 0.01, 0.01, 0.02, 0.03] + [0.06, 0.1]
STEADY = 0.01
# On so many nights, something else is using the machine.
ODD_NIGHTS = 0.02


class Nights:
    def __init__(self, results, seed, first=datetime(2026, 1, 1, 2, 17, tzinfo=UTC)):
        self.results, self.first, self.chance = results, first, random.Random(seed)
        self.noise = {(each.id, name): self.chance.choice(NOISE) for each in results for name in each.measured}
        self.points = {each.id: [] for each in results}
        self.runs, self.software = [], {}

    def value(self, lesson, claim, factor):
        noise = self.noise[lesson, claim.name]
        if noise and self.chance.random() < ODD_NIGHTS:
            noise = max(0.2, noise)
        return claim.value * factor * self.chance.lognormvariate(0, noise)

    def add(self, factors=None, statuses=None, driver="580.1", **fields):
        """Run one night, and return the drift that it is first to find. `factors` are by lesson and figure."""
        software = Software(driver=driver)
        self.software[software.id] = software
        time = self.first + timedelta(days=len(self.runs))
        run = Run(time=time, scheduled=True, machine="NVIDIA H100 80GB HBM3", **fields)
        found = {}
        for recorded in self.results:
            claims = [
                replace(claim, value=self.value(recorded.id, claim, (factors or {}).get((recorded.id, name), 1)))
                for name, claim in recorded.measured.items()
            ]
            result = replace(recorded, claims=claims, **(statuses or {}).get(recorded.id, {}))
            entry = Entry.of(result, software.id)
            points = self.points[result.id]
            points.append(Point(run, entry))
            entry.drift.extend(new_drift(points, result, self.software.get))
            run.lessons.append(entry)
            found |= {(result.id, each.name): each for each in entry.drift}
        self.runs.append(run)
        return found

    def write(self, root):
        for run in self.runs:
            for name, data in store.files_of(run, self.software.values()).items():
                write_atomically(root / store.FOLDER / name, data)
