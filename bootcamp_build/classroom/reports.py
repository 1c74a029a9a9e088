"""What an attendee's workspace reports: the results of their checks, their scores and their GPUs."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat

# A person is stuck after this many failures in a row of the last check that they ran, for this long.
STUCK_AFTER = 3
STUCK_MINUTES = 20

CheckKey = tuple[str, str]


def one_line(text: str) -> str:
    line = text[:200]
    if not line.isprintable():
        line = "".join(each if each.isprintable() else " " for each in line)
    return " ".join(line.split())


_Line = Annotated[str, AfterValidator(one_line)]
_Count = Annotated[int, Field(ge=0, le=10**6)]


class CheckReport(BaseModel):
    """`streak` counts the failures since the last pass, and `time` is that of the last try."""

    tries: _Count = 0
    streak: _Count = 0
    failure: _Line = ""
    is_adopted: bool = False
    time: FiniteFloat = 0

    @property
    def has_passed(self) -> bool:
        return self.tries > 0 and not self.streak


class ClaimReport(BaseModel):
    value: FiniteFloat
    unit: _Line = ""
    tier: _Line = ""


class GpuReport(BaseModel):
    uuid: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]{1,64}$")]
    busy_percent: Annotated[float, Field(ge=0, le=100)] | None
    memory_mib: Annotated[float, Field(ge=0, le=2**30)] | None


@dataclass(frozen=True)
class PersonReport:
    """Checks and scores are keyed by lesson and name. `server_state` goes by their JupyterLab's last heartbeat."""

    checks: Mapping[tuple[str, str], CheckReport] = field(default_factory=dict)
    scores: Mapping[tuple[str, str], ClaimReport] = field(default_factory=dict)
    gpus: Sequence[GpuReport] = ()
    server_state: Literal["up", "down", "unknown"] = "unknown"
    is_damaged: bool = False

    @cached_property
    def latest(self) -> CheckKey | None:
        """The check that they ran last."""
        tried = {key: (each.time, each.streak) for key, each in self.checks.items() if each.tries}
        return max(reversed(tried), key=tried.__getitem__, default=None)

    @property
    def failing_now(self) -> CheckKey | None:
        """The check that they are working on, unless they have moved on or stopped."""
        check = self.checks[self.latest] if self.latest else CheckReport()
        return self.latest if check.streak and time.time() - check.time < 60 * STUCK_MINUTES else None

    def mark(self, key: CheckKey) -> str:
        check = self.checks.get(key)
        if not check or not check.tries:
            return ""
        if check.has_passed:
            return "adopted" if check.is_adopted else "passed"
        return "stuck" if check.streak >= STUCK_AFTER and key == self.failing_now else "failing"

    def in_words(self) -> str:
        passed = sum(each.has_passed for each in self.checks.values())
        stuck = [f"stuck on {key[0]}, {key[1]}" for key in self.checks if self.mark(key) == "stuck"]
        return (
            "its report is unreadable" if self.is_damaged else "; ".join([f"passed: {passed}"] * bool(passed) + stuck)
        )

    def for_status(self) -> dict[str, Any]:
        tried = [({"lesson": key[0], "check": key[1]}, each) for key, each in self.checks.items() if each.tries]
        return {
            "checks": [key | {"passed": each.has_passed, "tries": each.tries} for key, each in tried],
            "failing": [
                key
                | {
                    "times": each.streak,
                    "stuck": self.mark((key["lesson"], key["check"])) == "stuck",
                    "failure": each.failure,
                }
                for key, each in tried
                if each.streak
            ],
            "adopted": [{"lesson": key[0], "check": key[1]} for key, each in self.checks.items() if each.is_adopted],
            "scores": [{"lesson": key[0], "claim": key[1], **each.model_dump()} for key, each in self.scores.items()],
            "gpus": [gpu.model_dump() for gpu in self.gpus],
            "damaged": self.is_damaged,
        }
