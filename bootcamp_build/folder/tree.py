"""A tree of files with notebooks in it: a folder on disk, or a rendered book."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from bootcamp_build.answers.twin_names import pairs_by_name
from bootcamp_build.book import ipynb
from bootcamp_build.book.myst import cells as myst
from bootcamp_build.book.sources import is_junk, natural_key
from bootcamp_build.diagnostics import Diagnostic, SourceError, UsageError
from bootcamp_build.folder import code, colab, commands, outputs, toc
from bootcamp_build.folder.code import CodeCell
from bootcamp_build.folder.commands import Command
from bootcamp_build.formats import languages, markdown, yaml_source
from bootcamp_build.formats.names import MAX_FILE_BYTES
from bootcamp_build.formats.text import as_text, clean_name
from bootcamp_build.model.book import BUILD_FOLDER
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.pages import Page, Workspace

PARAMETERS_CELL = "bootcamp-parameters"
GENERATED_CELLS = ("bootcamp-setup", PARAMETERS_CELL)
MAX_FILES = 200_000
_MAX_SCRIPT_BYTES = 1_000_000
_SKIPPED_FOLDERS = (BUILD_FOLDER, "node_modules", "site-packages")


@dataclass(frozen=True)
class Notebook:
    """An analysed notebook. `scripts` maps the Python files that it runs to their text; `makes` globs its outputs."""

    page: Page
    codes: list[CodeCell]
    commands: list[Command]
    scripts: dict[str, str]
    makes: list[str]

    @property
    def known_outputs(self) -> list[str]:
        return [path for path in self.makes if not outputs.is_vague(path)]


class _LazyFiles(Mapping[str, bytes]):
    """Files that are read on demand, since a repository may hold gigabytes of data."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self.paths = paths

    def __getitem__(self, name: str) -> bytes:
        try:
            is_small = self.paths[name].is_file() and self.paths[name].stat().st_size <= _MAX_SCRIPT_BYTES
            return self.paths[name].read_bytes() if is_small else b""
        except OSError:
            return b""

    def __contains__(self, name: object) -> bool:
        return name in self.paths

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)


@dataclass(frozen=True)
class Tree:
    """What the rules look at. `paths` are its files on disk, `json` its readable .ipynb files, and `unreadable` the
    rest. `metadata` is that of each notebook, which may also be a MyST text file.
    """

    scope: ClassVar[Literal["book", "folder"]] = "folder"
    # Whether something outside the notebooks seeds the libraries.
    is_seeded: ClassVar[bool] = False

    root: Path
    workspace: Workspace
    paths: Mapping[str, Path] = field(default_factory=dict)
    json: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    unreadable: Mapping[str, Diagnostic] = field(default_factory=dict)
    left_out: Path | None = None

    @classmethod
    def of_folder(cls, root: Path, leave_out: Path | None = None) -> Self:
        paths = files_under(root, leave_out)
        pages = {}
        parsed = {}
        unreadable = {}
        metadata: dict[str, Any] = {}
        for name, path in paths.items():
            if name.lower().endswith((".ipynb", ".md")) and not re.search(r"(^|/)\.", name):
                try:
                    text = _read_text(path, name)
                    if name.lower().endswith(".md"):
                        front, cells = _read_markdown(text, name)
                        if front is not None:
                            metadata[name] = front
                    else:
                        parsed[name] = ipynb.load(text, name)
                        cells = ipynb.cells_of(parsed[name], text, name, is_verbatim=True)
                        metadata[name] = parsed[name].get("metadata")
                    pages[name] = Page(name, "", tuple(cells))
                except SourceError as error:
                    parsed.pop(name, None)
                    if name.lower().endswith(".ipynb") or "{code-cell}" in (
                        _LazyFiles(paths)[name].decode(errors="replace")
                    ):
                        unreadable[name] = error.diagnostics[0]
        workspace = Workspace(pages, _LazyFiles(paths), frozenset())
        return cls(
            root, workspace, paths=paths, json=parsed, metadata=metadata, unreadable=unreadable, left_out=leave_out
        )

    @cached_property
    def notebooks(self) -> list[Notebook]:
        pages = self.workspace.pages
        return [
            self._analyse(pages[path]) for path in pages if path.lower().endswith(".ipynb") or path in self.metadata
        ]

    @cached_property
    def tocs(self) -> dict[str, list[toc.TocPart]]:
        """The parts of each Jupyter Book in a plain folder, by the folder that holds its table of contents."""
        files = (path for name in toc.FILE_NAMES for path in self.paths if posixpath.basename(path) == name)
        return {posixpath.dirname(path): toc.parts_of(self.text(path) or "", path, self.paths) for path in files}

    @cached_property
    def badges(self) -> dict[str, str]:
        return colab.badge_targets(self.root, self.workspace)

    def linked_paths(self, page: Page) -> list[str]:
        """Return where a page's links lead. A Colab badge counts as one, and a folder leads to the pages in it."""
        return [path for cell in page.prose for link in markdown.links(cell.text) for path in self.targets(link, page)]

    def targets(self, link: markdown.Link, page: Page) -> list[str]:
        if link.target in self.badges:
            return [self.badges[link.target]]
        if not link.is_local:
            return []
        path = link.path_from(page.path)
        if path in self.workspace.files or page.path.startswith(f"{path}/"):
            return [path]
        return [path, *(each for each in self.workspace.pages if posixpath.dirname(each) == path)]

    def language(self, notebook: str) -> str:
        return languages.of_kernel(self.metadata.get(notebook))

    @property
    def empty_folders(self) -> list[str]:
        empty = (
            path
            for path, files in _folders(self.root, self.left_out)
            if not files and not any(map(Path.is_dir, path.iterdir()))
        )
        return [clean_name(path.relative_to(self.root).as_posix()) for path in empty]

    def text(self, path: str) -> str | None:
        return as_text(self.workspace.files[path]) if path in self.workspace.files else None

    def source_of(self, path: str) -> str | None:
        """Return the author's file that a shipped file came from, or None if we generate it."""
        return path

    def is_authors(self, cell: Cell) -> bool:
        return True

    def has(self, path: str) -> bool:
        """Not all is listed: what lies above the folder, behind a link, or in an empty folder."""
        return self.workspace.has(path) or ("\0" not in path and (self.root / path).exists())

    @property
    def authors_files(self) -> list[str]:
        return list(self.workspace.files)

    @property
    def starters(self) -> Collection[str]:
        """The notebooks that fail on purpose, since each has a solved twin."""
        return pairs_by_name(each.page.path for each in self.notebooks)

    def _analyse(self, page: Page) -> Notebook:
        # The parameters cell calls globals(), but only to override names that other cells define.
        codes = [code.parse_cell(cell) for cell in page.code if cell.id != PARAMETERS_CELL]
        notebook = Notebook(page, codes, [], {}, [])
        written = {}
        for step in commands.trace(codes, posixpath.dirname(page.path) or ".", self.text):
            if not isinstance(step, Command):
                notebook.makes.extend(outputs.infer_from_cell(*step))
                written[Command((), step[1]).path(step[0].writes)] = step[0].body
                continue
            notebook.commands.append(step)
            notebook.makes.extend(outputs.infer_from_command(step))
            is_python = any(re.search(r"python|torchrun|deepspeed|accelerate|\.py$", word) for word in step.words[:1])
            is_python |= any(re.fullmatch(r"(.*/)?(python[\d.]*|torchrun)", word) for word in step.words)
            for path in [step.path(word) for word in step.words if is_python and word.endswith(".py")][:1]:
                text = written.get(path) or self.text(path)
                if text:
                    notebook.scripts[path] = text
                    notebook.makes.extend(map(step.path, outputs.infer_from_python(code.nodes_of(text))))
        return notebook


def _folders(root: Path, leave_out: Path | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder with its files. A symlink to a folder counts as a file, and is not entered."""
    for parent, folders, files in os.walk(root):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        kept = (name for name in folders if not is_junk(name) and name not in _SKIPPED_FOLDERS)
        kept = (name for name in kept if Path(parent, name) != leave_out)
        folders[:] = [] if is_environment else sorted(kept, key=natural_key)
        names = [*files, *(name for name in folders if os.path.islink(os.path.join(parent, name)))]
        if not is_environment:
            yield Path(parent), sorted((name for name in names if not is_junk(name)), key=natural_key)


def files_under(root: Path, leave_out: Path | None = None) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in (folder / name for folder, names in _folders(root, leave_out) for name in names):
        if len(found) == MAX_FILES:
            raise UsageError(f"{root} holds more than the limit of {MAX_FILES:,} files; name a folder inside it")
        found[clean_name(path.relative_to(root).as_posix())] = path
    return found


def _read_markdown(text: str, name: str) -> tuple[Mapping[str, Any] | None, list[Cell]]:
    """Return the front matter if it is that of a text notebook, and the cells."""
    lines = tuple(enumerate(text.split("\n"), 1))
    if "{code-cell}" in text and text.lstrip().startswith("---"):
        front, first, skipped = myst.split_front_matter(text, name)
        data = yaml_source.parse(front, name, first).data
        if data.keys() & {"jupytext", "kernelspec", "file_format"}:
            return data, myst.parse_cells(lines[skipped:], name, is_strict=False)
    return None, [Cell("markdown", name, lines)]


def _read_text(path: Path, name: str) -> str:
    try:
        if not path.is_file():
            raise SourceError(Diagnostic(name, 1, "this is not a plain file", "remove it"))
        if path.stat().st_size > MAX_FILE_BYTES:
            problem = f"the file is over the limit of {MAX_FILE_BYTES // 10**6} MB"
            raise SourceError(Diagnostic(name, 1, problem, "clear its outputs"))
        text = as_text(path.read_bytes())
    except OSError as error:
        raise SourceError(Diagnostic(name, 1, f"cannot read the file: {error.strerror}")) from error
    if text is None:
        raise SourceError(Diagnostic(name, 1, "the file is binary", "restore it"))
    return text
