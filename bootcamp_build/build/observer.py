"""What a command tells whoever runs it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from bootcamp_build.book.results import LessonResult
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.run.report import Report
from bootcamp_build.util.files import SyncResult


class Observer:
    """Is told what a build does. This one keeps quiet; override what you want to hear."""

    def note(self, message: str) -> None: ...

    def warned(self, warning: Diagnostic) -> None: ...

    def wrote(self, written: SyncResult) -> None: ...

    def progress(self, name: str, state: str) -> None:
        """`state` is empty once the job has ended."""

    def finished(self, result: LessonResult) -> None: ...

    def reported(self, report: Report) -> None: ...


QUIET = Observer()


@contextmanager
def showing_progress(name: str, observer: Observer) -> Iterator[Callable[[str], None]]:
    """Gives a function to on_progress the job's state to, and ends the job however the block does."""
    try:
        yield partial(observer.progress, name)
    finally:
        observer.progress(name, "")
