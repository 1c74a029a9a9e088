"""Read a profile into plain lists: Nsight Systems' SQLite export, or the PyTorch profiler's JSON."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

__all__ = ["Event", "Trace", "from_nsight", "from_pytorch", "short_name", "total_ms"]

# CUPTI's numbers for the direction of a copy.
_COPY_KINDS = {1: "Memcpy HtoD", 2: "Memcpy DtoH", 8: "Memcpy DtoD", 10: "Memcpy PtoP"}


class Event(NamedTuple):
    """An interval, in milliseconds since the trace began. `lane` is the stream of a GPU event."""

    name: str
    start: float
    end: float
    lane: int = 0

    @property
    def ms(self) -> float:
        """Return the duration in milliseconds."""
        return self.end - self.start


@dataclass(frozen=True)
class Trace:
    """A profile's events. `ranges` are the program's NVTX or profiler ranges, and `calls` its CUDA API calls."""

    ranges: list[Event]
    calls: list[Event]
    kernels: list[Event]
    copies: list[Event]
    operators: list[Event]

    @property
    def work(self) -> list[Event]:
        """Return the GPU kernels, or with no GPU, PyTorch's outermost operators."""
        return self.kernels or self.operators

    @property
    def waits(self) -> list[Event]:
        """Return the calls in which the CPU waited for the GPU."""
        return [call for call in self.calls if "Synchronize" in call.name]

    def named(self, name: str) -> list[Event]:
        """Return the ranges called `name`."""
        return [each for each in self.ranges if each.name == name]

    def between(self, start: float, end: float) -> "Trace":
        """Return the events in this time window, clipped to it."""

        def cut(events: list[Event]) -> list[Event]:
            inside = (each for each in events if each.end > start and each.start < end)
            return [each._replace(start=max(each.start, start), end=min(each.end, end)) for each in inside]

        return Trace(*(cut(getattr(self, field.name)) for field in fields(self)))

    def moved(self, ms: float) -> "Trace":
        """Return the trace shifted later by `ms`."""
        groups = (getattr(self, field.name) for field in fields(self))
        return Trace(*([each._replace(start=each.start + ms, end=each.end + ms) for each in group] for group in groups))


def total_ms(events: Iterable[Event]) -> dict[str, float]:
    """Sum the durations by event name, and return them largest first."""
    totals: dict[str, float] = defaultdict(float)
    for event in events:
        totals[event.name] += event.ms
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def from_nsight(path: str | Path, process_with: str | None = None) -> Trace:
    """Read what `nsys export --type sqlite` wrote: every process, or the one that has the range `process_with`."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} does not exist; run `nsys export --type sqlite` first")
    with closing(sqlite3.connect(path)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}

        def text(column: str) -> str:
            return f"(SELECT value FROM StringIds WHERE id = {column})"

        range_name = f"coalesce(text, {text('textId')})"
        process = None
        if process_with is not None:
            # The low 24 bits of a global id are the thread's, and the rest name the process.
            query = f"SELECT globalTid >> 24 FROM NVTX_EVENTS WHERE {range_name} = ?"
            if "NVTX_EVENTS" not in tables or not (found := database.execute(query, [process_with]).fetchone()):
                raise ValueError(f"{path} has no NVTX range named {process_with!r}")
            process = int(found[0])

        def events(table: str, owner: str, name: str, lane: str = "0") -> list[Event]:
            # The export leaves out a table that would be empty.
            query = f'SELECT {name}, start, "end", {lane} FROM {table} WHERE "end" IS NOT NULL'
            if process is not None:
                query += f" AND {owner} >> 24 = {process}"
            rows = database.execute(query) if table in tables else ()
            return [Event(str(_COPY_KINDS.get(row[0], row[0])), row[1] / 1e6, row[2] / 1e6, row[3]) for row in rows]

        return _normalise(
            ranges=events("NVTX_EVENTS", "globalTid", range_name),
            calls=events("CUPTI_ACTIVITY_KIND_RUNTIME", "globalTid", text("nameId")),
            kernels=events("CUPTI_ACTIVITY_KIND_KERNEL", "globalPid", text("demangledName"), "streamId"),
            copies=events("CUPTI_ACTIVITY_KIND_MEMCPY", "globalPid", "copyKind", "streamId"),
            operators=[],
        )


def from_pytorch(path: str | Path) -> Trace:
    """Read what the PyTorch profiler's `export_chrome_trace` wrote."""
    records = json.loads(Path(path).read_text(encoding="utf-8", errors="replace"), strict=False)["traceEvents"]

    def events(*categories: str) -> list[Event]:
        return [
            Event(each["name"], each["ts"] / 1e3, (each["ts"] + each["dur"]) / 1e3, each["args"].get("stream", 0))
            for each in records
            if each.get("ph") == "X" and each.get("cat") in categories
        ]

    outermost: list[Event] = []
    for operator in sorted(events("cpu_op"), key=lambda each: (each.start, -each.end)):
        if operator.name.startswith("aten::") and (not outermost or operator.start >= outermost[-1].end):
            outermost.append(operator)
    return _normalise(
        ranges=events("user_annotation"),
        calls=events("cuda_runtime", "cuda_driver"),
        kernels=events("kernel"),
        copies=events("gpu_memcpy"),
        operators=outermost,
    )


def short_name(name: str) -> str:
    """Strip namespaces, template arguments and parameters from a kernel's name."""
    words = re.findall(r"[A-Za-z_]\w*", re.sub(r"\w+::|\(anonymous namespace\)::|^void ", "", name))
    if ("<" not in name and "(" not in name) or name.startswith("Memcpy"):
        return re.sub(r"_v\d+$", "", name)
    # PyTorch's generic kernels say what they do only in their template arguments.
    informative = r"(?!gpu_kernel|.*elementwise).*(Functor|_kernel_cuda|Kernel(CUDA)?Impl|Ops?$|cutlass_|fmha)"
    detail = next((word for word in words[1:] if re.match(informative, word)), "")
    return f"{words[0]} ({detail})" if detail else words[0]


def _normalise(**groups: list[Event]) -> Trace:
    """Sort the events, shorten their names, and start the clock at zero."""
    zero = min((event.start for group in groups.values() for event in group), default=0.0)
    for kind, group in groups.items():
        group.sort(key=lambda each: (each.start, -each.end))
        if kind != "ranges":
            group[:] = [event._replace(name=short_name(event.name)) for event in group]
    return Trace(**groups).moved(-zero)
