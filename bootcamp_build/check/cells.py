"""Find cells that cannot work: they do not parse, were saved with an error, or run what is not there."""

import ast
import posixpath
import re
import sys
import warnings
from collections.abc import Iterator

from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic, did_you_mean
from bootcamp_build.folder import outputs, twins
from bootcamp_build.folder.commands import UNKNOWN, Command
from bootcamp_build.folder.tree import Notebook, Tree
from bootcamp_build.model.cells import Cell

_AUTOMAGIC = re.compile(r"\s*(conda|cp|env|less|mkdir|more|mv|pwd|rm|rmdir|run|time|timeit|who|whos) [^\n]*\s*")
_RUNS_ITS_ARGUMENT = re.compile(
    r"python[\d.]*|torchrun|(ba)?sh|source|sbatch|nvcc|nvc(\+\+)?|nvfortran|g(cc|\+\+)|mpicc"
)
_SOURCE = re.compile(r"[^-].*\.(py|sh|sbatch|slurm|cu|c|cc|cpp|f90)", re.I)
_BRINGS_FILES = ("git", "unzip", "tar", "wget", "curl", "gdown", "hf", "cp", "mv", "ln", "rsync", "cmake", "make")
_BELOW_A_COMMENT = re.compile(r"\s*(?:#.*\n\s*)+(%%[a-zA-Z]\w*)")
_COLAB_TITLE = re.compile(r"\s*# *@title\b")
_BLANKS = (
    # A value that is left out, or only hinted at.
    re.compile(r"^[^!%#\n]*[\w\]] *= *($|[,)#])|[=(,] *(\?+|\.{4,}) *($|[,)#])", re.M),
    # Words in angle brackets, where a value should be.
    re.compile(r"(^|[=(,\[]|\breturn) *<+[^<>=\n]", re.M),
    # A name to be completed with Tab.
    re.compile(r"^\w[\w.]*\. *($|#)", re.M),
    # A block with nothing but comments.
    re.compile(r"^( *+)\w.*:(\s*\n *#.*+)++\s*?(\Z|\n(?!\1 )[ ]*\S)", re.M),
)
_IS_GUARDED = re.compile(r"\|\||\b(if|test|for|while) |\[ ")


@rule({"syntax-error": "warning"})
def find_syntax_errors(tree: Tree) -> Iterator[Diagnostic]:
    for notebook in _meant_to_work(tree):
        for each in (each for each in notebook.codes if each.tree is None and not _may_fail(each.cell)):
            text = each.cell.text
            # A blank for the attendee to fill need not parse, and a late magic has a rule of its own.
            has_blank = twins.has_placeholder(text) or any(blank.search(text) for blank in _BLANKS)
            if has_blank or _BELOW_A_COMMENT.match(text):
                continue
            error = _syntax_error(text)
            if error:
                index = max(0, (error.lineno or 1) - 1)
                yield each.cell.finding(f"the cell does not parse: {error.msg}", "", "syntax-error", index)


@rule({"late-magic": "warning"})
def find_late_cell_magics(tree: Tree) -> Iterator[Diagnostic]:
    for cell in (each.cell for notebook in _meant_to_work(tree) for each in notebook.codes):
        found = _BELOW_A_COMMENT.match(cell.text)
        is_for_colab = tree.scope == "folder" and _COLAB_TITLE.match(cell.text)
        if found and not is_for_colab and not _may_fail(cell):
            problem = f"{found[1]} works only on a cell's first line"
            yield cell.finding(problem, "move it above the comment", "late-magic", cell.index_at(found.start(1)))


def _syntax_error(text: str) -> SyntaxError | None:
    """Our own reading of IPython's syntax is quick but rough, so IPython has the last word."""
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse("" if _AUTOMAGIC.fullmatch(text) else TransformerManager().transform_cell(text))
    except SyntaxError as error:
        # Python 3.12 allows more in an f-string, and the notebook's Python may be newer than ours.
        return None if error.msg.startswith("f-string") and sys.version_info < (3, 12) else error
    except (ValueError, RecursionError, MemoryError, RuntimeError) as error:
        return SyntaxError(str(error))
    return None


@rule({"saved-error": "warning"}, scope="folder")
def find_saved_errors(tree: Tree) -> Iterator[Diagnostic]:
    for page in (each.page for each in _meant_to_work(tree) if each.page.path in tree.json):
        for cell, saved in zip(page.cells, tree.json[page.path]["cells"], strict=True):
            shown = saved["outputs"] if isinstance(saved.get("outputs"), list) else []
            errors = [each for each in shown if isinstance(each, dict) and each.get("output_type") == "error"]
            if errors and not _may_fail(cell):
                fix = "run it again, or tag it raises-exception"
                yield cell.finding(f"the cell was saved with a {errors[0].get('ename')}", fix, "saved-error")


@rule({"missing-script": "warning"})
def find_missing_scripts(tree: Tree) -> Iterator[Diagnostic]:
    made = outputs.compile_globs(path for each in tree.notebooks for path in each.known_outputs)
    for notebook in tree.notebooks:
        python = "\n".join([*(each.python for each in notebook.codes), *notebook.scripts.values()])
        seen: set[str] = set()
        for command in notebook.commands:
            # From here on, any file may be there.
            if command.words[0] in _BRINGS_FILES and command.words[:2] != ("make", "-C"):
                break
            for kind, word in _needed(command):
                path = command.path(word)
                name = posixpath.basename(word.rstrip("/"))
                is_unknown = UNKNOWN in path or path.startswith("..") or not tree.has(command.folder)
                if is_unknown or tree.has(path) or made.fullmatch(path) or name in python or name in seen:
                    continue
                seen.add(name)
                shell = command.written
                if shell and not _may_fail(shell.cell) and not _is_guarded(command):
                    beside = (
                        each for each in tree.workspace.files if posixpath.dirname(each) == posixpath.dirname(path)
                    )
                    fix = did_you_mean(name, map(posixpath.basename, beside), "correct the path")
                    yield shell.cell.finding(f"the {kind} '{word}' does not exist", fix, "missing-script", shell.index)
            if command.words[0] == "make":
                break
            if command.words[0] in ("mkdir", "touch"):
                seen.update(part for word in command.words[1:] for part in word.split("/"))


def _needed(command: Command) -> Iterator[tuple[str, str]]:
    first, *rest = command.words
    if first in ("cd", "pushd") or (first, *rest[:1]) == ("make", "-C"):
        yield from [("folder", word) for word in rest if not word.startswith("-")][:1]
    elif "/" in first and _SOURCE.fullmatch(first):
        yield "script", first
    elif first == "pip" and "-r" in rest[:-1]:
        yield "file", rest[rest.index("-r") + 1]
    elif first not in ("echo", "printf", "ssh", "docker", "podman", "apptainer", "singularity"):
        # A launcher or a profiler may stand in front.
        start = next((n for n, word in enumerate(command.words) if _RUNS_ITS_ARGUMENT.fullmatch(word)), len(rest))
        if not {"-c", "-m"} & set(rest[start : start + 1]):
            yield from [("script", word) for word in rest[start:] if _SOURCE.fullmatch(word) and " " not in word][:1]


def _is_guarded(command: Command) -> bool:
    assert command.written
    line = command.written.cell.lines[command.written.index][1]
    return line[:1].isspace() or bool(_IS_GUARDED.search(command.written.text))


def _may_fail(cell: Cell) -> bool:
    return cell.may_raise or cell.is_skipped


def _meant_to_work(tree: Tree) -> list[Notebook]:
    """A starter fails on purpose, and another language is not ours to judge."""
    starters = tree.starters
    return [
        each for each in tree.notebooks if each.page.path not in starters and tree.language(each.page.path) == "python"
    ]
