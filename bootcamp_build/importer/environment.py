"""Read a course's environment from its Dockerfile, requirements files and conda file."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from bootcamp_build.folder import commands, recipes
from bootcamp_build.folder.own_package import Package, requirements_of
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats import yaml_source
from bootcamp_build.formats.names import is_within, slug
from bootcamp_build.model.schema import Environment

_LIST = re.compile(r"(.*[-_.])?requirements\.txt|environment\.ya?ml|apt\.txt|runtime\.txt|postBuild")
_RECIPE_FOLDERS = re.compile(r"(^|/)(docker|containers?|\.?binder|\.devcontainer|brev|envs?|setup)$", re.I)
_PIP_OPTIONS_WITH_VALUES = ("-c", "--constraint", "-f", "--find-links", "-t", "--target", "--trusted-host", "--python")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url")
_TIDYING = ("rm", "cd", "mkdir", "echo", "set", "chmod", "chown", "ln")
# conda's names for what the base image, or PyPI under another name, provides.
_CONDA_NAMES = {"pip": "", "python": "", "pytorch": "torch", "cudatoolkit": "", "cuda-toolkit": "", "cuda-version": ""}


def recipes_for(tree: Tree, folder: str, lessons: Sequence[str]) -> tuple[str, ...]:
    """Return the recipes in this folder or the nearest above it that has any, or else the first of the repository.

    Of several Dockerfiles, take the one that copies these lessons in, or that is named after their folder.
    """
    by_folder: dict[str, list[str]] = {}
    for path in tree.paths:
        if _LIST.fullmatch(posixpath.basename(path)) or recipes.is_dockerfile(path):
            by_folder.setdefault(_RECIPE_FOLDERS.sub("", posixpath.dirname(path)), []).append(path)
    above = [each for each in by_folder if not each or f"{folder}/".startswith(f"{each}/")]
    found = by_folder[max(above, key=len)] if above else next(iter(by_folder.values()), [])

    def distance(path: str) -> tuple[int, bool, int]:
        copied = [posixpath.normpath(source) for sources, _ in _copies(tree.text(path) or "") for source in sources]
        depths = [source.count("/") + 1 for source in copied if any(is_within(each, [source]) for each in lessons)]
        is_namesake = bool(set(slug(posixpath.basename(path)).split("-")) & set(slug(folder).split("-")))
        return -max(depths, default=0), not is_namesake, len(path)

    dockerfiles = sorted(filter(recipes.is_dockerfile, found), key=distance)
    return (*dockerfiles[:1], *(path for path in found if path not in dockerfiles))


def other_dockerfiles(tree: Tree, chosen: Iterable[Sequence[str]]) -> list[str]:
    """Return those that stand beside a chosen one. Each is an environment too, although no lab uses it yet."""
    used = {path for paths in chosen for path in paths if recipes.is_dockerfile(path)}
    folders = set(map(posixpath.dirname, used))
    beside = (path for path in tree.paths if posixpath.dirname(path) in folders and path not in used)
    return list(filter(recipes.is_dockerfile, beside))


def _copies(dockerfile: str) -> Iterator[tuple[list[str], str]]:
    """Yield the sources and the destination of each COPY and ADD."""
    for rest in re.findall(r"(?im)^\s*(?:COPY|ADD)\s+(.*)", dockerfile):
        words = [word for word in re.findall(r"""[^\s\[\],"']+""", rest) if not word.startswith("--")]
        if words[1:]:
            yield words[:-1], words[-1]


class EnvironmentReader:
    """`settings` is an environment as book.yml has it. `skipped` is what could not be carried over."""

    def __init__(self, tree: Tree, paths: Sequence[str], packages: Sequence[Package]) -> None:
        self.settings: dict[str, Any] = {}
        self.skipped: list[str] = []
        self._tree = tree
        self._read = set[str]()
        for path in paths:
            if recipes.is_dockerfile(path):
                self._read_dockerfile(path)
            elif posixpath.basename(path) in ("apt.txt", "runtime.txt", "postBuild"):
                self._read_binders(path)
            elif path.endswith(".txt"):
                self._read_requirements(path)
            else:
                self._read_conda(path)
        for package in packages:
            for line in requirements_of(tree, package):
                self._read_line(line, package.project)
        if packages:
            # That is how the course installed them.
            self.skipped = [each for each in self.skipped if not re.fullmatch(r"\.{1,2}/?(\[.*\])?", each)]

    def _add(self, key: str, value: Any, written: str = "") -> None:
        try:
            Environment.model_validate({key: value})
        except ValidationError:
            self.skipped.append(written or str(value))
            return
        if isinstance(value, dict):
            self.settings.setdefault(key, {}).update(value)
        elif isinstance(value, list):
            known = (
                Environment.model_validate(self.settings).pip_names if key == "pip" else set(self.settings.get(key, ()))
            )
            names = Environment(pip=tuple(value)).pip_names if key == "pip" else set(value)
            self.settings.setdefault(key, []).extend(value if not names & known - {"git"} else [])
        else:
            self.settings[key] = value

    def _read_binders(self, path: str) -> None:
        words = re.sub(r"#.*", "", self._tree.text(path) or "").split()
        python = re.fullmatch(r"python-(3\.\d+)[\d.]*", " ".join(words))
        if path.endswith("apt.txt"):
            for name in words:
                self._add("apt", [name])
        elif python:
            self._add("python", python[1])
        else:
            # postBuild runs in the repository, which our image lacks.
            self.skipped.append(path)

    def _read_dockerfile(self, path: str) -> None:
        bases = [each.image for each in recipes.find_bases(self._tree) if each.path == path]
        if bases:
            stages = re.findall(r"(?im)^\s*FROM\s.*\sAS\s+(\S+)", self._tree.text(path) or "")
            self._add("base", next((each for each in reversed(bases) if each not in stages), bases[0]))
        text = re.sub(r"\\[ \t]*\n", " ", re.sub(r"(?m)^\s*#.*\n", "", self._tree.text(path) or ""))
        variables: dict[str, str] = {}
        for instruction, rest in re.findall(r"(?im)^\s*(ARG|ENV|RUN)\s+(.*)", text):
            if instruction.upper() == "RUN":
                self._read_run(re.sub(r"^(--\S+\s+)*", "", rest).strip(), variables, path)
                continue
            for name, value in _assignments(rest):
                variables[name] = value
                # These variables are also set outside the image, where its paths mean nothing.
                if instruction.upper() == "ENV" and re.search(r"[$/]", value):
                    self.skipped.append(f"ENV {name}")
                elif instruction.upper() == "ENV":
                    self._add("env", {name: value})

    def _read_run(self, script: str, variables: Mapping[str, str], path: str) -> None:
        """Take the packages out of a RUN. If it does more than install them, it becomes a step."""
        found = [command.words for command in commands.of_script(script, ".", dict(variables))]
        for words in found:
            self._read_install(words, path)
        if any(map(_installer_of, found)) and all(_installer_of(words) or words[0] in _TIDYING for words in found):
            return
        text = self._tree.text(path) or ""
        copied = [name for sources, to in _copies(text) for name in (*map(posixpath.basename, sources), to.rstrip("/"))]
        # Our image has neither the files that theirs copies in, nor its working folder.
        lacks = [name for name in copied if name.strip("./") and re.search(rf"(?<![\w-]){re.escape(name)}\b", script)]
        if lacks or script.startswith(("[", "<<")) or re.search(r"(?im)^\s*WORKDIR\b", text.partition(script[:20])[0]):
            self.skipped.append(f"RUN {' '.join(script.split())[:40]}")
            return
        used = [name for name in variables if re.search(rf"\${{?{re.escape(name)}\b", script) and name != "PATH"]
        settings = "".join(f'{name}="{variables[name]}"; ' for name in used)
        self.settings.setdefault("run", []).append(settings + re.sub(r"[ \t]{2,}", " ", script))

    def _read_install(self, words: Sequence[str], path: str) -> None:
        program = _installer_of(words)
        if not program or "install" not in words:
            return
        if program.startswith("apt"):
            for name in (word for word in words[words.index("install") + 1 :] if not word.startswith("-")):
                self._add("apt", [name])
        else:
            self._read_pip_words(words[words.index("install") + 1 :], path)

    def _read_pip_words(self, words: Sequence[str], path: str) -> None:
        rest = (part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word]))
        for word in rest:
            if word in ("-r", "--requirement"):
                self._read_requirements(self._find(next(rest, ""), path))
            elif word in _INDEX_OPTIONS:
                self._add("indexes", [next(rest, "")])
            elif word in _PIP_OPTIONS_WITH_VALUES:
                self.skipped.append(f"{word} {next(rest, '')}")
            elif not word.startswith("-") and word not in ("pip", "setuptools", "wheel"):
                self._add_requirement(word)

    def _add_requirement(self, text: str) -> None:
        if re.match(rf"\.|/|[^=]*{re.escape(commands.UNKNOWN)}|.*==\*$|[^:@]*\.whl$", text):
            self.skipped.append(text)
        else:
            self._add("pip", [text])

    def _find(self, name: str, beside: str) -> str:
        """A Dockerfile names a file by where it has copied it to."""
        near = posixpath.normpath(posixpath.join(posixpath.dirname(beside), name))
        namesakes = [each for each in self._tree.paths if posixpath.basename(each) == posixpath.basename(name)]
        return (
            near
            if near in namesakes
            else max(namesakes, key=lambda each: len(posixpath.commonprefix([each, near])), default=name)
        )

    def _read_requirements(self, path: str) -> None:
        if path in self._read:
            return
        self._read.add(path)
        text = self._tree.text(path)
        if text is None:
            self.skipped.append(f"-r {path}")
        for line in (text or "").replace("\\\n", " ").split("\n"):
            self._read_line(line, path)

    def _read_line(self, line: str, path: str) -> None:
        line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip()
        if line.startswith("-"):
            self._read_pip_words(line.split(), path)
        elif line:
            self._add_requirement(line)

    def _read_conda(self, path: str) -> None:
        data = yaml_source.parse_value(self._tree.text(path) or "")
        if not isinstance(data, dict):
            return
        for entry in data.get("dependencies") or ():
            if isinstance(entry, dict):
                for line in entry.get("pip") or ():
                    self._read_line(str(line), path)
            elif found := re.match(r"(?:.*::)?([\w.-]+) *([<>=!]*) *([\d.]*\d)?", str(entry)):
                name, relation, version = found.groups("")
                if name == "python" and version:
                    self._add("python", version)
                elif name := _CONDA_NAMES.get(name, name):
                    # To conda, =1.2 is any 1.2.
                    bound = f"=={version}.*" if relation in ("", "=") else relation + version
                    self._add_requirement(name + bound if version else name)


def _installer_of(words: Sequence[str]) -> str:
    return next((word for word in words[:4] if re.fullmatch(r"(.*/)?pip[\d.]*|apt(-get)?", word)), "")


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    with suppress(ValueError):
        words = shlex.split(text)
        if words and "=" not in words[0]:
            yield words[0], " ".join(words[1:])
        else:
            yield from (word.partition("=")[::2] for word in words)
