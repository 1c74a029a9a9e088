"""Find the course's own Python package. Its authors install it, so its lessons import it from anywhere."""

import ast
import configparser
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from bootcamp_build.folder import code
from bootcamp_build.folder.tree import Tree

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")


@dataclass(frozen=True)
class Package:
    """`folder` holds its modules, and `project` the files that say how to install it."""

    folder: str
    project: str

    @property
    def name(self) -> str:
        return posixpath.basename(self.folder)

    def is_imported_by(self, text: str) -> bool:
        return bool(re.search(rf"(?m)(^\s*(from|import([\w., ]*,)?)|-m) +{re.escape(self.name)}\b", text))


def find_packages(files: Collection[str]) -> list[Package]:
    projects = {posixpath.dirname(path) for path in files if posixpath.basename(path) in _PROJECT_FILES}
    packages = []
    for folder in (posixpath.dirname(path) for path in files if path.endswith("/__init__.py")):
        project = re.sub(r"(^|/)src$", "", posixpath.dirname(folder))
        if project in projects:
            packages.append(Package(folder, project))
    return packages


def requirements_of(tree: Tree, package: Package) -> Iterator[str]:
    """Yield those that are written out. A setup.py is never run."""
    toml, cfg, script = (tree.text(posixpath.join(package.project, name)) or "" for name in _PROJECT_FILES)
    with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
        yield from map(str, tomllib.loads(toml)["project"]["dependencies"])
    with suppress(configparser.Error, KeyError):
        settings = configparser.ConfigParser(interpolation=None)
        settings.read_string(cfg)
        yield from settings["options"]["install_requires"].splitlines()
    for node in code.nodes_of(script):
        if isinstance(node, ast.keyword) and node.arg == "install_requires":
            with suppress(ValueError, TypeError):
                yield from map(str, ast.literal_eval(node.value))
