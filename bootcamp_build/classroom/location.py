"""Keep a class outside its book, where no build and no clean can reach it. `_build/class` is only a link."""

import errno
import os
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import platformdirs

from bootcamp_build.formats.names import slug
from bootcamp_build.labkit._system.files import digest, remove_tree, replacing, write_atomically
from bootcamp_build.model.book import BUILD_FOLDER

# In a class's folder, the path of its book.
_BOOK_FILE = "book"


def state_folder() -> Path:
    return platformdirs.user_state_path("bootcamp").resolve()


def find(root: Path) -> Path:
    """Return the folder of this book's class, which need not exist yet."""
    link = _link(root)
    if link.is_dir() and not link.is_symlink() and any(link.iterdir()):
        return link.resolve()
    places = (each.resolve() for each in (link, _bookmark(root)) if each.is_symlink())
    return next((place for place in places if _is_of(place, root)), None) or default_folder(root)


def default_folder(root: Path) -> Path:
    names = (f"{_name_of(root)}{f'-{number}' if number else ''}" for number in count())
    folders = (state_folder() / "classes" / name for name in names)
    return next(folder for folder in folders if not (folder / _BOOK_FILE).exists())


def is_in_the_build_folder(root: Path, folder: Path) -> bool:
    return folder.is_relative_to((root / BUILD_FOLDER).resolve())


def remember(root: Path, folder: Path) -> None:
    """Tie the book and its class together, so that either a renamed book or a cleaned one finds it again."""
    if not (folder / _BOOK_FILE).exists() or _book_of(folder) != root.resolve():
        write_atomically(folder / _BOOK_FILE, os.fsencode(root.resolve()))
    for link in (_bookmark(root), _link(root)):
        if link.resolve() != folder:
            if link.is_dir() and not link.is_symlink():
                link.rmdir()
            with replacing(link) as partial:
                partial.symlink_to(folder)


def move(folder: Path, target: Path, may_copy: bool) -> bool:
    """Move a class to a new or empty folder. Return False if that needs a copy, which is unsafe while seats write."""
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        folder.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        if not may_copy:
            return False
        _copy_whole(folder, target)
        # Out of the way in one step, so that half a class is never taken for the class.
        remove_tree(folder.rename(folder.with_name(f"{folder.name}.moved-{os.getpid()}")))
    return True


def classes_without_a_book() -> Iterator[Path]:
    for folder in sorted({each.resolve() for each in state_folder().glob("books/*")}):
        if (folder / _BOOK_FILE).exists() and not _book_of(folder).exists():
            yield folder


def _copy_whole(folder: Path, target: Path) -> None:
    def special_files(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(parent, name).is_fifo() or Path(parent, name).is_socket()]

    partial = target.with_name(f".{target.name}.partial")
    remove_tree(partial)
    shutil.copytree(folder, partial, symlinks=True, ignore=special_files)
    partial.rename(target)


def _link(root: Path) -> Path:
    return root / BUILD_FOLDER / "class"


def _bookmark(root: Path) -> Path:
    return state_folder() / "books" / _name_of(root)


def _name_of(root: Path) -> str:
    return f"{slug(root.resolve().name)}-{digest(os.fsencode(root.resolve()))[:10]}"


def _book_of(folder: Path) -> Path:
    return Path(os.fsdecode((folder / _BOOK_FILE).read_bytes()))


def _is_of(folder: Path, root: Path) -> bool:
    """A copy of a book has the link too, but the class stays with the original for as long as that exists."""
    if not (folder / _BOOK_FILE).exists():
        return True
    book = _book_of(folder)
    return book == root.resolve() or not (book / "book.yml").exists()
