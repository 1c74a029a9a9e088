"""Answers, the checks that test them, and which check tests which answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from bootcamp_build.answers.shown_parts import Span

_DEFINED = re.compile(r"^(?:(?:async +)?def|class) +(\w+)|^([\w, ]+?) *(?::[^=\n]+)?=(?!=)", re.M)


@dataclass(eq=False)
class Task:
    """One answer. `cells` are indices of code cells, and `files` have the lines that are this task's.

    `solved_copies` are cells that only the instructor has. People answer those in the cell above, or in a new one.
    `start` is the first cell that may use the answer, and `names` are what the instructor's answer defines.
    """

    start: int
    cells: list[int] = field(default_factory=list)
    solved_copies: list[int] = field(default_factory=list)
    files: dict[str, Sequence[Span]] = field(default_factory=dict)
    names: frozenset[str] = frozenset()


@dataclass(eq=False)
class Check:
    """One column of the grades: a check, with the hidden tests next to it."""

    name: str
    tasks: list[Task]
    cells: list[int] = field(default_factory=list)
    is_public: bool = False


def defined_in(code: str) -> frozenset[str]:
    return frozenset(name for found in _DEFINED.findall(code) for name in re.findall(r"\w+", " ".join(found)))


def named_by(code: str, tasks: Sequence[Task]) -> list[Task]:
    """Return the tasks that last defined the names in this code."""
    definers = {name: task for task in tasks for name in task.names}
    used = {definers.get(word) for word in re.findall(r"\w+", code)}
    return [task for task in tasks if task in used]
