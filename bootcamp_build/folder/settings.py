"""The settings of a folder of notebooks that is no book."""

from pathlib import Path

from bootcamp_build.book.sources import SourceReader
from bootcamp_build.formats import yaml_source
from bootcamp_build.model.schema import FolderConfig

SETTINGS_FILE = ".bootcamp.yml"


def read_settings(path: Path) -> FolderConfig:
    if not path.exists():
        return FolderConfig()
    text = SourceReader(path.resolve().parent, []).read_text(path.resolve())
    return yaml_source.parse(text, path.name).validate(FolderConfig)
