"""Callbacks through which a command reports its progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.labkit._system.files import SyncResult
from bootcamp_build.model.results import LessonResult
from bootcamp_build.run.report import Report


class Observer:
    """Receives a command's events. This one ignores them all; override the methods that you need."""

    def note(self, message: str) -> None:
        """Receive a message for the user."""

    def warned(self, warning: Diagnostic) -> None:
        """Receive a fault that does not stop the command."""

    def wrote(self, written: SyncResult) -> None:
        """Receive what was changed, removed and kept in a folder."""

    def progress(self, name: str, state: str) -> None:
        """Receive a job's new state, which is empty once it has ended."""

    def finished(self, result: LessonResult) -> None:
        """Receive one lesson's result."""

    def reported(self, report: Report) -> None:
        """Receive the whole run's report."""


QUIET = Observer()


@contextmanager
def showing_progress(name: str, observer: Observer) -> Iterator[Callable[[str], None]]:
    """Yield a callback for the job's state, and end the job however the block ends."""
    try:
        yield partial(observer.progress, name)
    finally:
        observer.progress(name, "")
