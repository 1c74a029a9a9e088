"""One command at a time on a book, or on a class."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bootcamp_build.book.sources import find_root
from bootcamp_build.model.book import BUILD_FOLDER
from bootcamp_build.steps.observer import Observer


@contextmanager
def locked(start: Path, observer: Observer) -> Iterator[Path]:
    root = find_root(start)
    (root / BUILD_FOLDER).mkdir(exist_ok=True)
    with holding(root / BUILD_FOLDER / ".state" / "lock", "build of this book", observer):
        yield root


@contextmanager
def holding(path: Path, rival: str, observer: Observer) -> Iterator[None]:
    """Hold a lock, and say so if another `rival` has it. One thread may take it again."""
    lock = FileLock(path, is_singleton=True)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        observer.note(f"Waiting for another {rival} to end")
        held = lock.acquire()
    with held:
        yield
