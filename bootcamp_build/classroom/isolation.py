"""Decide what keeps a seat from the book, from other seats and from the instructor's files."""

from collections.abc import Iterator
from pathlib import Path

from bootcamp_build import installation
from bootcamp_build.backends import sandbox
from bootcamp_build.classroom import location
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.state import SeatOptions
from bootcamp_build.diagnostics import MachineError, UsageError
from bootcamp_build.model.book import Book

TRUSTED = "seats run as you, so anyone can read the solutions, other people's work and your files"

_FIX = f"give --container ENGINE, or --trust-attendees if you accept that {TRUSTED}"


def require_a_sandbox(options: SeatOptions, is_batch: bool) -> None:
    """Only a compute node can tell whether it has one, which it does as a seat starts."""
    if options.hold == "none":
        raise UsageError(f"with --hold none, cells submit jobs of their own, as you; give another --hold, or {_FIX}")
    if not is_batch:
        problem = sandbox.problem()
        if problem:
            raise MachineError(f"seats need a sandbox, but {problem}; install it, or {_FIX}")


def hidden_folders(book: Book, directory: ClassDirectory) -> list[Path]:
    # Git's history has the solutions too, and bootcamp comes with a course of its own.
    histories = (folder / ".git" for folder in book.root.resolve().parents)
    labs = (book.root / "labs" / lab.id for lab in book.labs)
    found = (book.root, book.build_dir, *labs, *histories, installation.packaged_root())
    return [each.resolve() for each in (*found, directory.folder, location.state_folder()) if each.is_dir()]


def shared_folders(options: SeatOptions) -> Iterator[Path]:
    for folder in map(Path, options.share or ()):
        if not folder.exists():
            raise UsageError(f"there is no {folder} to share; give --share again, or --share '' for none")
        yield folder
