"""Copy the folders that a folder of notebooks links to, so that no notebook can write through a link."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from bootcamp_build.diagnostics import UsageError
from bootcamp_build.folder.tree import MAX_FILES

MAX_LINKED_BYTES = 2 * 10**9


def follow_links(found: Mapping[str, Path], base: Path, output: Path) -> tuple[dict[str, Path], dict[str, str]]:
    """Return what to copy, and the links to make in the copy. `found` has paths from `base`.

    A link leads to a copy, by its path in the workspace, or else to a folder that nothing can change.
    """
    copies = {name: path for name, path in found.items() if not _is_linked_folder(path)}
    pending = [(name, path) for name, path in found.items() if name not in copies]
    homes = {base.resolve(): ""}
    links = {}
    while pending:
        name, path = pending.pop(0)
        real = path.resolve()
        home = _copy_of(real, homes, copies)
        if home is not None:
            links[name] = home
        elif not any(os.access(each, os.W_OK) or _is_linked_folder(each) for each in _everything_in(real, output)):
            links[name] = str(real)
        else:
            homes[real] = name
            for each in _within_limits(real, output, path):
                inner = Path(name, each.relative_to(real)).as_posix()
                if _is_linked_folder(each):
                    pending.append((inner, each))
                else:
                    copies[inner] = each
    return copies, links


def _is_linked_folder(path: Path) -> bool:
    return path.is_symlink() and path.is_dir()


def _copy_of(folder: Path, homes: Mapping[Path, str], copies: Mapping[str, Path]) -> str | None:
    places = (Path(name, folder.relative_to(real)) for real, name in homes.items() if folder.is_relative_to(real))
    return next(
        (place.as_posix() for place in places if any(Path(each).is_relative_to(place) for each in copies)), None
    )


def _everything_in(folder: Path, output: Path) -> Iterator[Path]:
    yield folder
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in sorted(folders) if Path(parent, name) != output.resolve()]
        yield from (Path(parent, name) for name in (*folders, *sorted(files)))


def _within_limits(folder: Path, output: Path, link: Path) -> Iterator[Path]:
    size = 0
    for count, path in enumerate(_everything_in(folder, output)):
        size += path.stat().st_size if path.is_file() else 0
        if size > MAX_LINKED_BYTES or count > MAX_FILES:
            limit = f"{MAX_LINKED_BYTES // 10**9} GB or {MAX_FILES:,} files"
            raise UsageError(
                f"{link} leads to more than {limit}, which is too much to copy, and a notebook could change it; "
                f"make it read-only, as with `chmod -R a-w {folder}`"
            )
        yield path
