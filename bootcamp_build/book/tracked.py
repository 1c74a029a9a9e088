"""Tell which files git would track. A book need not be in a repository, and git need not be installed."""

import os
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from bootcamp_build.book.repository import git
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.formats.text import decode


class TrackedFiles:
    """The .gitignore files under `root` always count. In a repository, git adds its other rules, and what it tracks."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._excluded = {root: False}
        self._specs: dict[Path, GitIgnoreSpec] = {}

    def is_ignored(self, path: Path) -> bool:
        """Test a file or a folder under the root. A link is ignored if what it leads to is."""
        real = Path(os.path.realpath(path))
        return self._is_ignored(path) or (real != path and real.is_relative_to(self._root) and self._is_ignored(real))

    def _is_ignored(self, path: Path) -> bool:
        return self._is_excluded(path) and path not in self._added

    def _is_excluded(self, path: Path) -> bool:
        """Nothing in an excluded folder can be included again."""
        if path not in self._excluded:
            self._excluded[path] = self._is_excluded(path.parent) or path in self._ignored_by_git or self._matches(path)
        return self._excluded[path]

    def _matches(self, path: Path) -> bool:
        """The nearest .gitignore that has a pattern for the path decides."""
        ending = "/" if path.is_dir() and not path.is_symlink() else ""
        parts = path.relative_to(self._root).parts
        for depth, folder in enumerate(path.parents[: len(parts)], 1):
            verdict = self._spec_in(folder).check_file("/".join(parts[-depth:]) + ending).include
            if verdict is not None:
                return verdict
        return False

    def _spec_in(self, folder: Path) -> GitIgnoreSpec:
        if folder not in self._specs:
            file = folder / ".gitignore"
            lines = decode(file.read_bytes(), "replace").split("\n") if file.is_file() else []
            try:
                self._specs[folder] = GitIgnoreSpec.from_lines(lines)
            except ValueError as error:
                name = file.relative_to(self._root).as_posix()
                raise SourceError(Diagnostic(name, 0, str(error), "correct that line")) from error
        return self._specs[folder]

    @cached_property
    def _ignored_by_git(self) -> set[Path]:
        found = self._ask_git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        # A repository that ignores the whole book is not the book's.
        return set() if self._root in found else found

    @cached_property
    def _added(self) -> set[Path]:
        """What `git add --force` has added, and the folders that hold it."""
        return {each for path in self._ask_git("ls-files", "-z") for each in (path, *path.parents)}

    def _ask_git(self, *words: str) -> set[Path]:
        names = os.fsdecode(git(self._root, *words) or b"").split("\0")
        return {self._root / name for name in names if name}
