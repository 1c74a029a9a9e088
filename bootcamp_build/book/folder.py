"""The settings of a folder of notebooks that is no book, and the lessons that `bootcamp test` makes of it."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from bootcamp_build.book.sources import SourceReader
from bootcamp_build.diagnostics import Diagnostic, UsageError
from bootcamp_build.formats import yaml_source
from bootcamp_build.formats.text import clean_name
from bootcamp_build.model.book import Lesson
from bootcamp_build.model.schema import FolderConfig

SETTINGS_FILE = ".bootcamp.yml"


@dataclass(frozen=True)
class FolderLesson(Lesson):
    """A notebook that runs as it is, in a copy of its whole folder. That copy lies at `top` in the workspace.

    `copies` maps each path in the workspace to the file or folder that it copies, and `links` to where it leads.
    `copies_digest` covers those that could change the result.
    Its tiers are preferences, so none of them is a reduced one.
    """

    top: str = ""
    copies: Mapping[str, Path] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    copies_digest: str = ""
    skip_reason: str = ""
    # Why its file cannot be read.
    fault: Diagnostic | None = None

    @property
    def lab_id(self) -> str:
        return self.top

    @property
    def name(self) -> str:
        return self.id

    @property
    def path(self) -> str:
        return f"{self.top}/{self.id}.ipynb"

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)


def read_settings(path: Path) -> FolderConfig:
    if not path.exists():
        return FolderConfig()
    text = SourceReader(path.resolve().parent, []).read_text(path.resolve())
    return yaml_source.parse(text, path.name).validate(FolderConfig)


def matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """Return a test of a relative path against globs, which are written as in .gitignore."""
    try:
        return GitIgnoreSpec.from_lines(clean_name(each).removeprefix("./") for each in globs).match_file
    except ValueError as error:
        raise UsageError(f"{error}; write a glob as in .gitignore") from error
