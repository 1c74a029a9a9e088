"""The history as `bootcamp history` prints it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from bootcamp_build.history.store import Point
from bootcamp_build.labkit.claims import format_figure


def as_json(points: Iterable[Point]) -> list[dict[str, Any]]:
    return [
        {
            **entry.model_dump(mode="json", exclude={"software", "code"}),
            **run.model_dump(mode="json", exclude={"schema_version", "lessons"}),
            "figures": {name: {"value": value, "unit": unit} for name, (value, unit) in entry.figures.items()},
            "drift": [asdict(each) for each in entry.drift],
        }
        for run, entry in points
    ]


def as_text(points: Iterable[Point]) -> str:
    groups: dict[tuple[str, str], list[Point]] = {}
    for each in points:
        groups.setdefault((each.entry.id, each.run.label), []).append(each)
    tables = ["\n".join(_lines(group)) for group in groups.values()]
    return (
        "\n\n".join(tables) or "No run is in the history yet. Use `bootcamp run`, or `git fetch` the nightly job's runs"
    )


def counts_of(points: Sequence[Point]) -> str:
    failed = sum(each.entry.status in ("failed", "error") for each in points)
    flaky = sum(each.entry.flaky for each in points)
    return f"{len(points)} run{'s' * (len(points) != 1)}, {failed} failed, {flaky} flaky"


def _lines(points: Sequence[Point]) -> Iterator[str]:
    yield f"{points[0].entry.id} on {points[0].run.label}: {counts_of(points)}"
    names = list(dict.fromkeys(name for each in points for name in each.entry.figures))
    rows = [["Time (UTC)", "Commit", "Status", "Tier", "Seconds", *names], *(_row(each, names) for each in points)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    for run, entry in points:
        yield from (f"Found on {run.date}: {each}" for each in entry.drift)


def _row(point: Point, names: Sequence[str]) -> list[str]:
    run, entry = point
    status = f"{entry.status} (flaky)" if entry.flaky else entry.status
    tier = " ".join([entry.tier or "", *(f"{name}={value}" for name, value in entry.params.items())])
    figures = [format_figure(*entry.figures[name]) if name in entry.figures else "" for name in names]
    return [f"{run.time:%Y-%m-%d %H:%M}", run.commit[:7], status, tier, f"{entry.seconds:.1f}", *figures]
