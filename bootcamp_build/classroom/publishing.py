"""Write a course to a shared folder, from which people join in their own accounts."""

import os
import re
import shlex
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from bootcamp_build.datasets import DataStore
from bootcamp_build.diagnostics import UsageError
from bootcamp_build.formats.names import slug
from bootcamp_build.gate.clearance import Cleared, joined, under
from bootcamp_build.gate.writing import sync
from bootcamp_build.labkit._system.files import Executable, Files, digest, digest_of, remove_tree, to_json
from bootcamp_build.labkit._workspace.state import INBOX
from bootcamp_build.labkit._workspace.subscription import COURSE, MANIFEST
from bootcamp_build.model.book import Book

_LEDGER = ".published-files.json"
_ADMIN_FILES = (
    "admin/jupyterhub_config.py", "admin/jupyterhub_slurm_config.py", "admin/ondemand/manifest.yml",
    "admin/ondemand/form.yml", "admin/ondemand/submit.yml.erb", "admin/ondemand/view.html.erb",
    "admin/ondemand/template/before.sh", "admin/ondemand/template/script.sh", "admin/ondemand/template/after.sh",
)  # fmt: skip


def check_folder(folder: Path, book: Book) -> None:
    if folder.is_relative_to(book.root.resolve()):
        raise UsageError(f"{folder} is inside the book, whose sources hold the solutions; publish outside it")
    if folder.exists() and not (folder / _LEDGER).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} holds other files; name a new or empty folder")


def data_to_copy(folder: Path, book: Book, store: DataStore) -> list[str]:
    """A data set's folder is named after its checksum, so one that is there is right."""
    return [name for name in book.data_names if not (folder / "data" / store.folder_of(name).name).exists()]


def files_beside(book: Book, course: Files, store: DataStore, admin: Files | None) -> Files:
    """Return what the folder holds besides the course."""
    data = {name: store.folder_of(name).name for name in book.data_names}
    version = digest_of([data, {name: digest(content) for name, content in course.items()}])
    env = book.environments[book.labs[0].environment].env if book.labs else {}
    manifest = to_json({"version": version, "folder": slug(book.config.title), "data": data, "env": env})
    # The manifest is last, since workspaces take a new version for a sign that the rest is there.
    return {"join.py": _rendered(book, "join.py"), **(admin or {}), MANIFEST: manifest}


def publish(folder: Path, book: Book, course: Cleared, beside: Cleared, store: DataStore) -> list[str]:
    """Bring the folder up to date, but leave the admin's files if there are none. Return any that someone edited."""
    for parent in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
        parent.mkdir()
        _open_to_all(parent)
    for name in data_to_copy(folder, book, store):
        _copy_data(store.folder_of(name), folder / "data" / store.folder_of(name).name)
    # Anyone can put a file here, but only its owner can remove it, and only we can list them.
    (folder / INBOX).mkdir(exist_ok=True)
    # A site may give quota only to the project's group, which new files get through the setgid bit.
    (folder / INBOX).chmod(0o1733 | folder.stat().st_mode & stat.S_ISGID)

    wanted = joined(under(COURSE, course), beside)
    umask = os.umask(0o022)
    try:
        return sync(folder, wanted, folder / _LEDGER, lambda name: name not in _ADMIN_FILES).kept
    finally:
        os.umask(umask)


def admin_files(folder: Path, book: Book, header: str) -> Files:
    """Return the settings for JupyterHub and Open OnDemand. `header` starts a job that holds someone's JupyterLab."""
    lines = header.splitlines()[1:]
    options = [shlex.split(line)[1] for line in lines if line.startswith("#SBATCH ")]
    minutes = next((int(found[1]) for each in options if (found := re.fullmatch(r"--time=(\d+)", each))), 60)
    job = {
        "lines": lines,
        "set_up": [line for line in lines if not line.startswith("#SBATCH ")],
        # OnDemand sets these two itself.
        "options": [option for option in options if not option.startswith(("--time=", "--export="))],
        "hours": max(1, minutes // 60),
    }
    return {name: _rendered(book, name, join=str(folder / "join.py"), job=job) for name in _ADMIN_FILES}


def warnings(folder: Path, book: Book) -> Iterator[str]:
    for each in (folder, *folder.parents):
        if not each.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH):
            yield f"Other users cannot enter {each}, unless an ACL lets them, so they cannot join"
    root = book.root.resolve()
    if all(each.stat().st_mode & stat.S_IXOTH for each in (root, *root.parents)):
        yield f"Any user can read the solutions in {root}; `chmod o= .` in that folder stops that"


def _rendered(book: Book, name: str, **context: object) -> bytes:
    text = book.template(f"class/published/{name}", **context).encode(errors="replace")
    return Executable(text) if text.startswith(b"#!") else text


def _copy_data(source: Path, copy: Path) -> None:
    copy.parent.mkdir(exist_ok=True)
    partial = copy.with_name(".partial")
    remove_tree(partial)
    # copytree would copy the folders' modes, and so clear their setgid bits.
    partial.mkdir()
    for path in sorted(source.rglob("*")):
        if path.is_dir() and not path.is_symlink():
            (partial / path.relative_to(source)).mkdir()
        else:
            shutil.copy2(path, partial / path.relative_to(source), follow_symlinks=False)
    for path in (copy.parent, partial, *partial.rglob("*")):
        if not path.is_symlink():
            _open_to_all(path)
    partial.rename(copy)


def _open_to_all(path: Path) -> None:
    """Let everyone read it, and nobody else write it."""
    mode = stat.S_IMODE(path.stat().st_mode)
    path.chmod(mode & ~0o022 | (0o555 if mode & 0o100 else 0o444))
