"""An exit status that notes when it is used, since Python has no other way to tell that a number was looked at."""

import os
import sys
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

from .ledger import Ledger, StartedWork, called_from, patch

_USES = (
    "eq ne lt le gt ge bool hash int float str format neg abs add radd sub rsub and rand or ror rshift lshift "
    "floordiv truediv mod divmod"
)
_DECODERS = ("WIFEXITED", "WEXITSTATUS", "WIFSIGNALED", "WTERMSIG", "waitstatus_to_exitcode")


class Status(int):
    """Only a status other than 0 is one of these. A cell that merely ends in it has not looked at it."""

    value: int
    work: StartedWork

    @classmethod
    def of(cls, value: int, work: StartedWork) -> "Status":
        status = cls(value)
        status.value = value
        status.work = work
        return status

    def __repr__(self) -> str:
        self.work.is_seen |= not _is_displayed()
        return repr(self.value)

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        self.work.is_seen = True
        return int, (self.value,)


class ReturnCode:
    """The attribute `returncode`. `on_set` may replace the value."""

    def __init__(self, on_set: Callable[[Any, Any], Any] = lambda _, value: value) -> None:
        self._on_set = on_set

    def __get__(self, process: Any, _: object = None) -> Any:
        if process is None:
            return self
        status = vars(process).get("returncode")
        if isinstance(status, Status) and not called_from(1, "subprocess", "asyncio", __package__):
            status.work.is_seen = True
        return status

    def __set__(self, process: Any, status: int | None) -> None:
        vars(process)["returncode"] = self._on_set(process, status)


def install() -> None:
    for use in _USES.split():
        setattr(Status, f"__{use}__", _noting(f"__{use}__"))
    ForkingPickler.register(Status, _hand_over)
    for name in _DECODERS:
        # These are written in C, and read the number without asking it.
        patch(os, name)(lambda decode, status: decode(int(status)))


def _hand_over(status: Status) -> tuple[Any, ...]:
    """A worker that returns a status leaves it to the process that gets it."""
    facts = dict(vars(status.work))
    status.work.is_seen = True
    return _take_over, (status.value, facts)


def _take_over(value: int, facts: dict[str, Any]) -> Status:
    problem = facts.pop("problem")
    work = StartedWork(**facts)
    Ledger.current.end(work, problem)
    return Status.of(value, work)


def _noting(name: str) -> Callable[..., Any]:
    def method(status: Status, *arguments: Any) -> Any:
        status.work.is_seen |= not _is_displayed()
        return getattr(status.value, name)(*arguments)

    return method


def _is_displayed() -> bool:
    """Tell whether IPython is the one that asks, perhaps through the `__repr__` of a process."""
    is_nested = sys._getframe(2).f_code.co_name == "__repr__"
    return called_from(3 if is_nested else 2, "IPython", "ipykernel")
