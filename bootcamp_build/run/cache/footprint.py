"""Work out what a finished run used, from its log and from the paths and programs that its code names."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bootcamp_build import installation
from bootcamp_build.formats import languages
from bootcamp_build.formats.languages import is_compiled
from bootcamp_build.formats.text import as_text
from bootcamp_build.labkit._system.files import short_temporary_folder
from bootcamp_build.model.results import Execution
from bootcamp_build.model.uses import named_files
from bootcamp_build.run.cache.surroundings import (
    LIBRARIES,
    PROGRAMS,
    SETTINGS,
    UNKNOWN,
    Surroundings,
    is_installed,
    paths_in,
)
from bootcamp_build.run.runners.runner import FinishedJob
from bootcamp_build.run.worker.in_kernel.every_python.sitecustomize import is_input, words_of
from bootcamp_build.run.worker.protocol import USE_LOG, WORKSPACE, read_use_log

_LARGEST_SCRIPT = 200_000
# What tools keep only to be quicker next time.
_CACHE = re.compile(r"/\.(triton|nv|cupy)(/|$)|/\.(cache|config)/(matplotlib|fontconfig|pip|torch_extensions|uv)(/|$)")

_OPENS_A_FILE = re.compile(r"open\w*\s*\(|fstream\b|\b(getenv|get_environment_variable|system)\s*\(", re.I)
_READS_A_VARIABLE = re.compile(r"""\b(?:environ\[|environ\.get\(|getenv\()\s*["'](\w+)["']""")
_FINDS_HOME = re.compile(r"""\.home\(\)|["'](~/?|HOME)["']""")


def with_footprint(execution: Execution, finished: FinishedJob, surroundings: Surroundings) -> Execution:
    footprint = _Footprint(finished)
    footprint.outside |= dict.fromkeys(f"node {name}" for name in finished.nodes)
    if not finished.job.host.image:
        footprint.add_outside()
    signatures = surroundings.of(finished.job, footprint.outside, footprint.text)
    return replace(execution, used=footprint.inside, surroundings=signatures | footprint.unknown)


class _Footprint:
    """`inside` has the paths used in the lab; a folder that was listed is `name/*`. `outside` names surroundings."""

    def __init__(self, finished: FinishedJob) -> None:
        self._job = finished.job
        self._folder = finished.folder.resolve()
        self._lab = self._folder / WORKSPACE / self._job.unit.copy.lab
        self._log = read_use_log(self._folder / USE_LOG)
        self.inside = sorted(set(self._used_inside()))
        self._code = [(languages.of_cell(cell.text), cell.text) for cell in self._job.cells]
        self._code += self._scripts()
        self.text = "\n".join(text for _, text in self._code)
        self.outside: dict[str, None] = {}
        self.unknown: dict[str, str] = {}
        self._written: set[str] = set()
        # The book's inputs cover our own code and the data sets, and the worker's scratch folder is gone.
        covered = (self._folder, installation.HOME / "bootcamp_build", *self._job.unit.copy.data.values())
        self._covered = (*(f"{each.resolve()}/" for each in covered), os.path.join(short_temporary_folder(), "bc-"))

    def add_outside(self) -> None:
        self.outside[LIBRARIES] = None
        # Only a node can say which version of a cluster's module is the default.
        modules = self._job.host.settings.get("modules", ())
        self.unknown |= {f"module {name}": UNKNOWN for name in modules if "/" not in name}
        for kind, subject in self._log:
            if kind == "run":
                self.outside[PROGRAMS] = None
            elif kind == "unwatched":
                self.unknown["what an isolated Python read"] = UNKNOWN
            elif kind == "program":
                self._add_program(subject)
            elif kind not in ("raise", "native"):
                self._add_path(kind, subject)
        self._add_named_in(self.text)
        if {"run", "native"} & {kind for kind, _ in self._log}:
            self._add_what_compiled_code_may_read()

    def _add_what_compiled_code_may_read(self) -> None:
        """Only a Python logs what it opens, so count whatever other code could reach."""
        self.outside[SETTINGS] = None
        if any(language in languages.COMPILED and _OPENS_A_FILE.search(text) for language, text in self._code):
            self.unknown["what a compiled program read"] = UNKNOWN
        if ("native", "") not in self._log:
            return
        # A library may be handed any path that the code builds from these.
        if _FINDS_HOME.search(self.text):
            self.unknown["what a compiled library read in the home folder"] = UNKNOWN
        for name in _READS_A_VARIABLE.findall(self.text):
            self._add_named_in(os.environ.get(name, "") if name != "PATH" else "")

    def _used_inside(self) -> Iterator[str]:
        for kind, path in self._log:
            if kind in ("read", "name", "list") and (path + "/").startswith(f"{self._lab}/"):
                name = Path(path).relative_to(self._lab)
                yield (name / "*" if kind == "list" else name).as_posix()

    def _scripts(self) -> Iterator[tuple[str, str]]:
        """Yield the language and text of each code file of the lab that the lesson used."""
        copy = self._job.unit.copy
        prefix = f"{copy.lab}/"
        files = {path.removeprefix(prefix): data for path, data in copy.files.items() if path.startswith(prefix)}
        files |= {name.removeprefix(prefix): _read_script(path) for name, path in copy.copies.items()}
        for name in named_files([cell.text for cell in self._job.cells], files, self.inside):
            text = as_text(files[name])
            if text and languages.is_code(name, text):
                yield languages.of_file(name, text), text

    def _add_named_in(self, text: str) -> None:
        shared = {tempfile.gettempdir(), "/tmp", os.path.expanduser("~")}
        for word, is_written in dict.fromkeys(words_of(text)):
            if re.match(r"/[\w.]", word) and os.path.normpath(word) not in shared:
                is_there = "*" in word or os.path.exists(word)
                self._add_path("write" if is_written else "name" if is_there else "stat", os.path.normpath(word))

    def _add_program(self, path: str) -> None:
        name = os.path.basename(path)
        self.outside[f"program {name}"] = None
        # The lesson, or a node's module, may have put a folder of its own on PATH.
        if path != shutil.which(name):
            self._add_path("stat", path)
        self._follow_script(path)

    def _follow_script(self, path: str) -> None:
        if path.startswith(("/usr/", "/bin/", "/sbin/")) or not is_input(path):
            return
        if is_compiled(Path(path)) and not is_installed(path):
            self.unknown[f"what {path} read"] = UNKNOWN
        text = as_text(_read_script(Path(path))) or ""
        if languages.of_file(path, text) in ("bash", "make"):
            self._add_named_in(text)

    def _add_path(self, kind: str, given: str) -> None:
        # A link in the lab may lead out of it.
        path = os.path.realpath(given) if given.startswith(self._covered) else given
        if f"{path}/".startswith(self._covered) or _CACHE.search(path) or not is_input(path) or path in self._written:
            return
        if kind == "write":
            self._written.add(path)
            # That it was missing says only that the lesson had yet to make it.
            if f"file {path}" not in self.unknown:
                self.outside.pop(f"file {path}", None)
        elif kind in ("list", "search"):
            self.outside[f"listing {path}"] = None
        elif kind == "stat":
            is_search = os.path.dirname(path) in os.get_exec_path() and not os.path.exists(path)
            self.outside[f"program {os.path.basename(path)}" if is_search else f"file {path}"] = None
        elif path != "/":
            self._add_input(path)

    def _add_input(self, path: str) -> None:
        name = f"folder {path}" if "*" in path or os.path.isdir(path) else f"file {path}"
        is_new = name not in self.outside
        self.outside[name] = None
        # The lesson may have read it before it changed.
        if any(self._changed_in_the_run(each) for each in paths_in(path) if not os.path.isdir(each)):
            self.unknown[name] = UNKNOWN
        if is_new and name.startswith("file "):
            self._follow_script(path)

    def _changed_in_the_run(self, path: str) -> bool:
        with suppress(OSError):
            return os.stat(path).st_ctime_ns > (self._folder / "request.json").stat().st_mtime_ns
        return not os.path.lexists(path)


def _read_script(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size < _LARGEST_SCRIPT:
            return path.read_bytes()
    return b""
