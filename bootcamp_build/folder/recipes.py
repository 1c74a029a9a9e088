"""Find the base images of Dockerfiles and Apptainer definitions."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from bootcamp_build.folder.tree import Tree

_DOCKER = re.compile(r"(.*[._-])?(dockerfile|containerfile)([._-].*)?", re.I)
_APPTAINER = re.compile(r"(.*[._-])?(singularity|apptainer)([._-].*)?|.*\.def", re.I)


@dataclass(frozen=True)
class BaseImage:
    path: str
    line: int
    image: str
    is_dockerfile: bool


def is_recipe(path: str) -> bool:
    is_other = path.endswith((".py", ".sh", ".md", ".ipynb", ".png", ".sif"))
    return not is_other and any(kind.fullmatch(posixpath.basename(path)) for kind in (_DOCKER, _APPTAINER))


def is_dockerfile(path: str) -> bool:
    return is_recipe(path) and bool(_DOCKER.fullmatch(posixpath.basename(path))) and not path.endswith("ignore")


def find_bases(tree: Tree) -> Iterator[BaseImage]:
    """Yield each base that is a registry image whose name is known without building."""
    for path in (path for path in tree.workspace.files if is_recipe(path) and path not in tree.workspace.pages):
        text = tree.text(path) or ""
        is_docker = is_dockerfile(path)
        for name, value in re.findall(r"""^\s*(?:ARG\s+)?(\w+)=["']?([^\s"']+)""", text, re.M):
            text = re.sub(rf"\$\{{{name}\}}|\${name}\b|\{{\{{ *{name} *\}}\}}", value.replace("\\", ""), text)
        if not is_docker and not re.search(r"^\s*bootstrap:\s*docker\s*$", text, re.I | re.M):
            continue
        pattern = r"^[ \t]*FROM[ \t]+(?:--\S+\s+)*(\S+)" if is_docker else r"^[ \t]*From:[ \t]*(\S+)"
        for found in re.finditer(pattern, text, re.M | (0 if is_docker and "FROM" in text else re.I)):
            if re.fullmatch(r"\w[\w./:@+-]*", found[1]):
                image = re.sub(r"^(docker://)?(docker\.io/)?(library/)?|:latest$", "", found[1])
                yield BaseImage(path, text.count("\n", 0, found.start()) + 1, image, is_docker)
