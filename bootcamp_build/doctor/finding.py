"""One line of the doctor's report, and how the lines of many nodes compare."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

Status = Literal["ok", "warning", "error", "skipped"]

# The check whose fix is a runner for book.local.yml.
SUGGESTION = "runner"

_BEST_FIRST = ("ok", "skipped", "warning", "error")


@dataclass(frozen=True)
class Finding:
    """The result of one check. `is_reading` marks a message whose figures differ between healthy nodes."""

    check: str
    status: Status
    message: str
    fix: str = ""
    node: str = ""
    is_odd: bool = False
    is_reading: bool = False

    @property
    def likeness(self) -> tuple[str, str, str]:
        return self.check, self.status, "" if self.is_reading and self.status == "ok" else self.message

    def for_json(self) -> dict[str, object]:
        shown = {"check": self.check, "status": self.status, "message": self.message, "fix": self.fix}
        return {**shown, **({"node": self.node, "odd": self.is_odd} if self.node else {})}


def with_odd_ones_marked(findings: Sequence[Finding]) -> list[Finding]:
    """Set `is_odd` on findings that differ from the commonest result across nodes. A tie goes to the best."""
    answers: dict[str, dict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    for finding in findings:
        answers[finding.check][finding.node].append(finding)
    marked = []
    for by_node in answers.values():
        kinds = {node: frozenset(each.likeness for each in found) for node, found in by_node.items()}
        counts = Counter(kinds.values())
        usual = min(counts, key=lambda kind: (-counts[kind], max(_BEST_FIRST.index(each[1]) for each in kind)))
        marked += [replace(each, is_odd=each.likeness not in usual) for found in by_node.values() for each in found]
    return marked


def grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Group the findings that are the same on different nodes."""
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.likeness if finding.node else id(finding)].append(finding)
    return list(groups.values())


def last_line(text: str) -> str:
    return " ".join("".join(text.strip().splitlines()[-1:]).split())[:300]
