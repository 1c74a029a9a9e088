"""Globs, which users write as in .gitignore."""

from collections.abc import Callable, Iterable

from pathspec import GitIgnoreSpec

from bootcamp_build.diagnostics import UsageError
from bootcamp_build.formats.text import clean_name


def matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """Return a test of a relative path against globs, which are written as in .gitignore."""
    try:
        return GitIgnoreSpec.from_lines(clean_name(each).removeprefix("./") for each in globs).match_file
    except ValueError as error:
        raise UsageError(f"{error}; write a glob as in .gitignore") from error
