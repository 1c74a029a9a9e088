"""Wait for an author to save."""

import os
from collections.abc import Iterator
from pathlib import Path

import watchfiles

from bootcamp_build.book.sources import SOURCE_NAMES, is_junk


def saves(root: Path) -> Iterator[None]:
    """Yield once when watching starts, and then after each change to the book's sources."""

    def is_source(_: object, path: str) -> bool:
        parts = Path(os.path.relpath(path, root)).parts
        return bool(parts) and parts[0] in SOURCE_NAMES and not any(map(is_junk, parts))

    changes = watchfiles.watch(
        root, watch_filter=is_source, step=30, rust_timeout=200, yield_on_timeout=True, ignore_permission_denied=True
    )
    for count, changed in enumerate(changes):
        if changed or count == 0:
            yield
