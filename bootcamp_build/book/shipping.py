"""Choose the files of a lab that are read at all: those that git would track, and those that lab.yml includes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from bootcamp_build.book.sources import SourceReader
from bootcamp_build.formats import languages
from bootcamp_build.formats.globs import matcher
from bootcamp_build.formats.names import is_within
from bootcamp_build.formats.text import clean_name
from bootcamp_build.model.schema import LabConfig


@dataclass
class LabFiles:
    """`ignored` collects the paths in the lab that have been passed over, and `compiled` those built there."""

    sources: SourceReader
    folder: Path
    config: LabConfig
    ignored: dict[str, None] = field(default_factory=dict)
    compiled: list[str] = field(default_factory=list)

    def children(self) -> list[Path]:
        return self.sources.children(self.folder, self._is_wanted)

    def walk(self) -> list[Path]:
        """A program that the author built may hold the answer, and make would call it up to date."""
        paths = list(self.sources.walk(self.folder, self._is_wanted))
        if not any(languages.of_file(path.name.removesuffix(".j2")) in languages.BUILD_INPUTS for path in paths):
            return paths
        built = [path for path in paths if languages.is_compiled(path) and not self.is_included(self._name_of(path))]
        self.compiled = list(map(self._name_of, built))
        return [path for path in paths if path not in built]

    def _name_of(self, path: Path) -> str:
        return clean_name(path.relative_to(self.folder).as_posix())

    @cached_property
    def is_included(self) -> Callable[[str], bool]:
        return matcher(self.config.include)

    def _is_wanted(self, path: Path) -> bool:
        if not self.sources.tracked.is_ignored(path):
            return True
        name = self._name_of(path)
        # An ignored folder may be huge, so it is entered only if something in it could be included.
        if self.config.include and path.is_dir() and not path.is_symlink():
            return True
        # Authors keep answers out of a public repository, and lab.yml still names them.
        answers = self.config.answer_paths
        if self.is_included(name) or is_within(name, answers) or any(is_within(each, [name]) for each in answers):
            return True
        self.ignored[name] = None
        return False
