"""A class's own copy of the data sets, which seats cannot write to and a cleaned book does not take away."""

import os
import shutil
from pathlib import Path

from bootcamp_build.labkit._system.files import remove_tree


def keep(source: Path, copy: Path) -> None:
    """On one file system, hard links store the data once."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    partial = copy.with_name(".partial")
    remove_tree(partial)
    is_near = source.stat().st_dev == copy.parent.stat().st_dev
    shutil.copytree(source, partial, symlinks=True, copy_function=os.link if is_near else shutil.copy2)
    for path in (*partial.rglob("*"), partial):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode & ~0o222)
    partial.rename(copy)
