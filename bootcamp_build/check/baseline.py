"""A baseline lists the findings that a course already has, so that only new ones are reported."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from bootcamp_build.answers import DOUBT, LEAK
from bootcamp_build.diagnostics import Diagnostic, UsageError
from bootcamp_build.formats.text import decode
from bootcamp_build.gate import SECRET
from bootcamp_build.labkit._system.files import to_json
from bootcamp_build.model import reference


class _Known(BaseModel, frozen=True):
    """It has no line, so that it still holds when text moves."""

    file: str
    rule: str
    problem: str

    @classmethod
    def of(cls, finding: Diagnostic) -> "_Known":
        return cls(file=finding.file, rule=finding.rule, problem=re.sub(r"(?<=\w):\d+$", "", finding.problem))


class _Baseline(BaseModel):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    findings: list[_Known]


def can_hold(finding: Diagnostic) -> bool:
    """An old dead link is a nuisance, but an old leak is still a leak."""
    return finding.rule not in (LEAK, DOUBT, SECRET)


def dump(findings: Iterable[Diagnostic]) -> bytes:
    return to_json({"schema": 1, "findings": [_Known.of(each).model_dump() for each in findings if can_hold(each)]})


def new_findings(findings: Iterable[Diagnostic], path: Path) -> list[Diagnostic]:
    """Return those that the file does not hold. Each entry excuses one finding, so a second of its kind is new."""
    if not path.is_file():
        raise UsageError(f"there is no baseline {path}; make it with `bootcamp check --baseline FILE --write-baseline`")
    known = Counter(reference.parse(decode(path.read_bytes(), "replace"), str(path), _Baseline).findings)
    new = []
    for finding in findings:
        key = _Known.of(finding)
        known[key] -= 1
        if known[key] < 0 or not can_hold(finding):
            new.append(finding)
    return new
