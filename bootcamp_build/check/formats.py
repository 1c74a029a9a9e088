"""Format findings as text, JSON or GitHub annotations."""

import json
import posixpath
from collections import Counter
from collections.abc import Sequence

from bootcamp_build.diagnostics import Diagnostic


def formatted(findings: Sequence[Diagnostic], style: str, prefix: str = "") -> str:
    """Format findings in `style`. `prefix` is the files' folder in the repository, which GitHub needs."""
    if style == "json":
        return json.dumps(list(map(_as_json, findings)), indent=1)
    if style == "github":
        return "\n".join(_as_annotation(finding, prefix) for finding in findings)
    counts = Counter(finding.severity for finding in findings)
    totals = ", ".join(f"{count} {name}{'s' if count > 1 else ''}" for name, count in sorted(counts.items()))
    certain = sum(bool(finding.replacement) for finding in findings)
    summary = (totals or "No faults found") + (f"; --fix can correct {certain}" if certain else "")
    return "\n".join([*map(str, findings), summary])


def _message(finding: Diagnostic) -> str:
    return "; ".join(filter(None, [finding.problem, finding.fix]))


def _as_json(finding: Diagnostic) -> dict[str, object]:
    place = {"file": finding.file, "line": finding.line or None, "cell": finding.cell, "target": finding.target}
    return {"rule": finding.rule or "source", "severity": finding.severity, **place, "message": _message(finding)}


def _as_annotation(finding: Diagnostic, prefix: str) -> str:
    def escaped(text: str, characters: str) -> str:
        return "".join(f"%{ord(each):02X}" if each in characters else each for each in text)

    file = escaped(posixpath.normpath(posixpath.join(prefix, finding.file)), "%\r\n:,")
    message = escaped(_message(finding), "%\r\n")
    return f"::{finding.severity} file={file},line={finding.line or 1},title={finding.rule or 'source'}::{message}"
