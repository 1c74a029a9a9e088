"""Convert a repository into a book of one lab that keeps its layout, so that every relative path still holds."""

import io
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from bootcamp_build.analysis import outline, outputs, recipes
from bootcamp_build.analysis.tree import Notebook, Tree
from bootcamp_build.book import editions, lessons
from bootcamp_build.book.model import Cell, slug
from bootcamp_build.book.notebook import notebook_of
from bootcamp_build.book.sources import MAX_FILE_BYTES, as_text
from bootcamp_build.diagnostics import UsageError, choices
from bootcamp_build.importer import footer
from bootcamp_build.labkit.files import to_json
from bootcamp_build.templating.templates import Templates

LAB = "course"
_SOLUTION = r"(BEGIN|END)[ \xa0_-]+SOLUTION"
# What a book would act on, where the notebook's author meant plain text.
_HAS_MEANING = re.compile(rf"@\{{|{_SOLUTION}|\r", re.I)
_IS_MYST = re.compile(r"^\s*(```|~~~|:::)+\s*\{|\}`|^\([\w.:-]+\)=", re.M)
_GPU_TOOLS = ("nvidia-smi", "nsys", "ncu", "nvprof", "nvcc", "nvc", "nvc++", "nvfortran", "compute-sanitizer")
_TOOLS = (*_GPU_TOOLS, "make", "cmake", "gcc", "g++", "gfortran", "mpirun", "mpicc", "mpicxx", "sbatch", "srun")
_USES_A_GPU = re.compile(
    r"""\.cuda\(|["']cuda(:\d)?["']|\b(import|from) (cupy|cudf|cuml|pycuda)|numba import cuda|cuda\.jit"""
)


@dataclass
class ImportResult:
    """The new book: `files` to write, `copies` to take from the source, and notes for a person to `review`."""

    files: dict[str, bytes] = field(default_factory=dict)
    copies: dict[str, Path] = field(default_factory=dict)
    lessons: int = 0
    review: list[str] = field(default_factory=list)

    def note(self, paths: Sequence[str], what: str) -> None:
        if paths:
            self.review.append(f"{what}: {choices(paths, 6)}")


def convert(tree: Tree) -> ImportResult:
    result, top = ImportResult(), slug(tree.root.name)
    linked, unlinked = outline.reading_order(tree)
    not_python = [path for path in (*linked, *unlinked) if _detect_language(tree.json[path]) != "python"]
    order = [path for path in (*linked, *unlinked) if path not in not_python and not _is_unshippable(tree, path)]
    result.review += [f"Not a lesson, because it cannot be read: {fault}" for fault in tree.unreadable.values()]
    if not order:
        raise UsageError(f"{tree.root} holds no Python notebook that can be read", *tree.unreadable.values())

    cells = {path: list(tree.workspace.pages[path].cells) for path in order}
    text, without_footer = footer.extract(cells)
    absent = {path for page in tree.workspace.pages.values() for path in page.linked_paths}
    absent = {path for path in absent if not tree.workspace.has(path) and not path.startswith(("/", ".."))}
    proposed = []
    for notebook in (each for each in tree.notebooks if each.page.path in cells):
        path, made = notebook.page.path, filter(outputs.compile_globs(notebook.known_outputs).fullmatch, sorted(absent))
        front = {"needs": _guess_needs(notebook), "outputs": [f"{top}/{each}" for each in made]}
        front = {key: value for key, value in front.items() if value}
        if front:
            proposed.append(path)
        result.files[f"labs/{LAB}/{top}/{path}"] = _dump_notebook(cells[path], front)

    pages = {path: tree.workspace.pages[path].cells for path in order}
    verbatim = [
        path for path in order if any(map(_needs_verbatim, pages[path])) or editions.has_marks(pages[path], path)
    ]
    left_out = [path for path in tree.paths if path not in cells and _is_unshippable(tree, path)]
    for path in (path for path in tree.paths if path not in cells and path not in left_out):
        result.copies[f"labs/{LAB}/{top}/{path}"] = tree.paths[path]
        data = tree.paths[path].read_bytes()
        marked = re.search(_SOLUTION, as_text(data) or "", re.I) or editions.has_marks(data, path)
        if marked or path.lower().endswith((".j2", ".ipynb")):
            verbatim.append(path)

    # A book ships only files, and a cell may write into an empty folder.
    result.files |= {f"labs/{LAB}/{top}/{folder}/.keep": b"" for folder in tree.empty_folders}

    start = outline.start_page(tree)
    title = (lessons.title_of(start.cells) if start else "") or tree.root.name or "Course"
    base = next((each.image for each in recipes.find_bases(tree) if each.is_dockerfile), None)
    lab = {"title": title, "lessons": [f"{top}/{path}" for path in order], "verbatim": [f"{top}/{p}" for p in verbatim]}
    result.files[f"labs/{LAB}/lab.yml"] = _dump_yaml(lab)
    result.files["book.yml"] = _dump_yaml({"title": title, "environments": {"main": {"base": base}} if base else None})
    result.files[".gitignore"] = Templates({}).render("new/gitignore").encode()
    if text:
        page = f'<hr>\n\n@{{% include "navigation.md" %}}\n\n{text}\n'
        result.files["templates/footer.md.j2"] = page.encode(errors="replace")

    result.lessons = len(order)
    unreached = [path for path in unlinked if path in cells and linked]
    result.note(unreached, "The start page does not lead to these, so they come last")
    result.note(proposed, "Check the needs and outputs that were guessed, under metadata.bootcamp")
    result.note(without_footer, "These ended otherwise, and now get templates/footer.md.j2 as well")
    result.note(verbatim, "Listed as verbatim in lab.yml, so no template is expanded and no solution stripped in")
    result.note(not_python, "Shipped, but not run, since they are not Python")
    reasons = f"over {MAX_FILE_BYTES // 10**6} MB, a link to a folder or to elsewhere, or oddly named"
    result.note(left_out, f"Left out, as {reasons}")
    result.review.append("Give book.yml a copyright, a license, and the packages that the notebooks need")
    return result


def _guess_needs(notebook: Notebook) -> dict[str, Any]:
    commands = [command.words for command in notebook.commands]
    # A later word too, since a launcher or a profiler may stand in front.
    used = {posixpath.basename(word) for words in commands if words[0] not in ("echo", "which") for word in words}
    tools = [tool for tool in _TOOLS if tool in used and (tool != "make" or any(each[0] == tool for each in commands))]
    python = "\n".join([*(each.python for each in notebook.codes), *notebook.scripts.values()])
    has_gpu = bool(set(tools) & set(_GPU_TOOLS) or (_USES_A_GPU.search(python) and "is_available" not in python))
    text = "\n".join(map(" ".join, commands))
    gpus = max([1, *map(int, re.findall(r"--nproc[-_]per[-_]node[= ](\d+)", text))]) if has_gpu else 0
    nodes = max([1, *map(int, re.findall(r"--nnodes[= ](\d+)", text))])
    found = {"nodes": nodes if nodes > 1 else 0, "gpus": gpus, "tools": tools}
    return {key: value for key, value in found.items() if value}


def _detect_language(notebook: Mapping[str, Any]) -> str:
    metadata = notebook.get("metadata")
    for section, key in (("kernelspec", "language"), ("language_info", "name")):
        if isinstance(metadata, dict) and isinstance(found := metadata.get(section), dict) and found.get(key):
            return re.sub(r"^i?python.*", "python", str(found[key]).lower())
    return "python"


def _is_unshippable(tree: Tree, name: str) -> bool:
    path = tree.paths[name]
    is_inside = Path(os.path.realpath(path)).is_relative_to(tree.root.resolve())
    is_readable = is_inside and path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= MAX_FILE_BYTES
    return not is_readable or bool(re.search("[\0-\x1f\ud800-\udfff]", name))


def _needs_verbatim(cell: Cell) -> bool:
    has_our_tag = any(
        "solution" in tag.lower() or tag.startswith("tier-") or re.search(r"[,\[\]]", tag) for tag in cell.tags
    )
    has_odd_key = any(key != "tags" and key.lower() in ("tag", "tags") for key in cell.metadata)
    is_myst = cell.kind == "markdown" and _IS_MYST.search(cell.text)
    return has_our_tag or has_odd_key or bool(is_myst or _HAS_MEANING.search(cell.text))


def _dump_notebook(cells: Sequence[Cell], front: Mapping[str, Any]) -> bytes:
    notebook = notebook_of(lessons.with_ids(cells))
    if front:
        notebook["metadata"]["bootcamp"] = front
    return to_json(notebook)


def _dump_yaml(data: Mapping[str, Any]) -> bytes:
    writer, text = YAML(), io.BytesIO()
    writer.width = 4096
    writer.dump({key: value for key, value in data.items() if value}, text)
    return text.getvalue()
