"""Carry out a move in a book's sources, and take it back unless the book is as sound as before."""

import os
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from bootcamp_build.book.load import load
from bootcamp_build.diagnostics import CheckError, Diagnostic, UsageError
from bootcamp_build.labkit._system.files import write_atomically
from bootcamp_build.model.book import Book
from bootcamp_build.scaffold.moves import Move
from bootcamp_build.steps.course import Course


def carry_out(book: Book, move: Move) -> list[Diagnostic]:
    """Return the warnings that are new."""
    before = Counter((move.after(each.file), each.rule) for each in Course.of(book).findings("build"))
    with ExitStack() as undo:
        _apply(book.root, move, undo)
        moved = load(book.root)
        _require_no_new_file(book, moved, move)
        found = Course.of(moved).findings("build")
        more = Counter((each.file, each.rule) for each in found) - before
        new = [each for each in found if (each.file, each.rule) in more]
        if any(each.severity == "error" for each in new):
            raise CheckError(*new)
        undo.pop_all()
    return new


def _apply(root: Path, move: Move, undo: ExitStack) -> None:
    for old, new in move.renames.items():
        _make_folder((root / new).parent, undo)
        (root / old).rename(root / new)
        undo.callback((root / new).rename, root / old)
    for name, target in move.links.items():
        link = root / name
        _make_folder(link.parent, undo)
        if link.is_symlink():
            undo.callback(link.symlink_to, link.readlink())
            link.unlink()
        link.symlink_to(os.path.relpath(root / target, link.parent))
        undo.callback(link.unlink)
    for name, data in move.texts.items():
        path = (root / name).resolve()
        if path.exists():
            undo.callback(write_atomically, path, path.read_bytes())
        else:
            undo.callback(path.unlink, missing_ok=True)
        write_atomically(path, data)


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.exists():
        _make_folder(folder.parent, undo)
        folder.mkdir()
        undo.callback(folder.rmdir)


def _require_no_new_file(book: Book, moved: Book, move: Move) -> None:
    """A pattern in .gitignore may have named the old place."""
    known = {move.after(path) for path in _shipped(book)} | {name.removesuffix(".j2") for name in move.links}
    exposed = _shipped(moved) - known
    if exposed:
        raise UsageError(f"attendees would now get {min(exposed)}; have git ignore it in its new place too")


def _shipped(book: Book) -> set[str]:
    return {f"labs/{lab.id}/{name}" for lab in book.labs for name in lab.files["attendee"]}
