"""The outcome of a run, as report.json, JUnit XML and Markdown."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from bootcamp_build.diagnostics import CRASH_MESSAGE, CRASH_STATUS
from bootcamp_build.formats import quoting
from bootcamp_build.gate import writing
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.labkit._system.files import Files, to_json
from bootcamp_build.model.results import LessonResult
from bootcamp_build.run.causes import cause_of

_OPTIONAL_FIELDS = ("source", "line", "cell", "output", "folder", "changes", "shortfall", "first_failure")
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Report:
    machine: Mapping[str, Any]
    lessons: Sequence[LessonResult]
    require_full: bool = False
    # A pull request may change no lesson that its runner can run.
    may_run_nothing: bool = False

    @property
    def hardware(self) -> str:
        gpus = self.machine.get("gpus")
        return str(gpus[0]["name"] if gpus else self.machine.get("cpu") or self.machine.get("runner", ""))

    @property
    def shortfall(self) -> str:
        """Why the run fails although no lesson did."""
        short = sum(lesson.status in ("reduced", "skipped") for lesson in self.lessons)
        if all(lesson.status == "skipped" for lesson in self.lessons) and not self.may_run_nothing:
            return "nothing ran, so nothing is proven; use a machine that fits, or add a lower tier"
        if short and self.require_full:
            return f"--require full: {short} of {len(self.lessons)} lessons did not run on their first tier"
        missed = sum(bool(lesson.shortfall) for lesson in self.lessons)
        if missed:
            return f"--require recorded: {missed} of {len(self.lessons)} lessons did not run on their recorded tier"
        return ""

    @property
    def exit_status(self) -> int:
        if any(lesson.status == "error" and lesson.reason.startswith(CRASH_MESSAGE) for lesson in self.lessons):
            return CRASH_STATUS
        statuses = {lesson.status for lesson in self.lessons}
        return 3 if "error" in statuses else 1 if "failed" in statuses or self.shortfall else 0

    @property
    def totals(self) -> str:
        counts = Counter(each.status for each in self.lessons)
        totals = ", ".join(f"{count} {status}" for status, count in counts.items()) or "no lesson to run"
        flaky = sum(each.flaky for each in self.lessons)
        return f"{totals} ({flaky} flaky)" if flaky else totals

    def failures_by_cause(self) -> dict[str, list[LessonResult]]:
        groups: dict[str, list[LessonResult]] = {}
        for lesson in (lesson for lesson in self.lessons if lesson.source):
            groups.setdefault(cause_of(lesson), []).append(lesson)
        return groups

    def files(self) -> Files:
        lessons = [
            {key: value for key, value in asdict(lesson).items() if value is not None or key not in _OPTIONAL_FIELDS}
            for lesson in self.lessons
        ]
        return {
            "report.json": to_json({"schema": 1, "machine": self.machine, "lessons": lessons}),
            "junit.xml": self._junit(),
            "summary.md": self._markdown().encode(errors="replace"),
        }

    def write(self, folder: Path, gate: Gate | None = None) -> None:
        gate = gate or Gate.of_folder(folder)
        writing.write(folder, gate.clear(self.files(), "attendees"))

    def _junit(self) -> bytes:
        # JUnit has no word for "reduced", and it must not look like a pass.
        short = "failure" if self.require_full else "skipped"
        elements = {"failed": "failure", "error": "error", "reduced": short, "skipped": short}
        kinds = ["failure" if lesson.shortfall else elements.get(lesson.status) for lesson in self.lessons]
        counts = Counter(kinds)
        root = Element("testsuites")
        suite = SubElement(root, "testsuite", name="bootcamp", tests=str(len(self.lessons)))
        suite.attrib |= {"failures": str(counts["failure"]), "errors": str(counts["error"])}
        suite.attrib |= {"skipped": str(counts["skipped"]), "time": f"{sum(r.seconds for r in self.lessons):.2f}"}
        for lesson, element in zip(self.lessons, kinds, strict=True):
            lab = lesson.id.partition("/")[0]
            case = SubElement(suite, "testcase", classname=lab, name=lesson.id, time=f"{lesson.seconds:.2f}")
            if lesson.source:
                case.attrib |= {"file": lesson.source, "line": str(lesson.line)}
            _add_properties(case, lesson)
            if element:
                detail = SubElement(case, element, message=f"{lesson.status}: {lesson.reason}")
                detail.text = "\n\n".join(
                    filter(None, [lesson.shortfall, lesson.cell, lesson.output, describe_changes(lesson)])
                )
            if lesson.warnings:
                SubElement(case, "system-out").text = "\n".join(lesson.warnings)
        indent(root)
        xml = _NOT_XML.sub("", tostring(root, "unicode"))
        return f'<?xml version="1.0" encoding="utf-8"?>\n{xml}\n'.encode()

    def _markdown(self) -> str:
        rows = [["Lesson", "Status", "Tier", "Seconds", "Hardware", "Notes"]]
        for lesson in self.lessons:
            place = f"{lesson.source}:{lesson.line}: " if lesson.source else ""
            notes = "; ".join(
                filter(None, [lesson.shortfall, place + lesson.reason, describe_changes(lesson), *lesson.warnings])
            )
            rows.append([lesson.id, lesson.status, lesson.tier or "", f"{lesson.seconds:.1f}", lesson.hardware, notes])
        lines = ["| " + " | ".join(map(quoting.escape, row)) + " |" for row in rows]
        heading = "; ".join(filter(None, [self.totals, self.shortfall]))
        shared = [
            quoting.escape(f"{describe_group(cause, group)} ({', '.join(each.id for each in group)})") + "\n"
            for cause, group in self.failures_by_cause().items()
            if len(group) > 1
        ]
        table = [lines[0], "|---" * len(rows[0]) + "|", *lines[1:]]
        return "\n".join([f"### Lessons: {heading}", "", *shared, *table, ""])


def _add_properties(case: Element, lesson: LessonResult) -> None:
    values = [("drift", str(each)) for each in lesson.drift]
    if lesson.flaky:
        values.append(("flaky", lesson.first_failure or "true"))
    if values:
        properties = SubElement(case, "properties")
        for name, value in values:
            SubElement(properties, "property", name=name, value=value)


def describe_group(cause: str, group: Sequence[LessonResult]) -> str:
    return f"{len(group)} failures share a cause: {cause}"


def describe_changes(result: LessonResult) -> str:
    """Say what has changed since a failed lesson was recorded, if it was."""
    if result.changes is None:
        return ""
    return f"changed since its recording: {', '.join(result.changes) or 'nothing that bootcamp can see'}"
