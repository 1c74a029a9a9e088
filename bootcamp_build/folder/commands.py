"""Trace the shell commands that a notebook runs, and their working directories, through scripts and Makefiles."""

import ast
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from tree_sitter import Node

from bootcamp_build.folder.code import CodeCell, ShellSnippet, find_calls
from bootcamp_build.formats import shell

# Stands for what cannot be known without running.
UNKNOWN = "*"
_VARIABLE = re.compile(r"\$\([^()]*\)|`[^`]*`|\$\{[^{}]*\}|\$[\w@<^]+|%q\{\w+\}|%[hpnj]\b|\{[^{}\s]+\}")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_BEFORE_A_COMMAND = ("sudo", "env", "export", "nohup", "exec")
_MAX_DEPTH = 3

ReadText = Callable[[str], str | None]


@dataclass(frozen=True)
class Command:
    """`written` is where a cell has it, unless it comes from a script."""

    words: tuple[str, ...]
    folder: str
    written: ShellSnippet | None = None

    def path(self, word: str) -> str:
        # An absolute path is usually where a container has the repository, which could be any folder here.
        if word.startswith(("/", "~")):
            return f"{UNKNOWN}/{posixpath.basename(word)}"
        return posixpath.normpath(posixpath.join(self.folder, word))


def trace(codes: Sequence[CodeCell], folder: str, read: ReadText) -> Iterator[Command | tuple[CodeCell, str]]:
    """Yield each command in order, and after a cell's commands the cell with its final working directory."""
    written: dict[str, str] = {}
    constants: dict[str, str] = {}
    nodes = [node for code in codes for node in code.nodes]
    chdirs = {call: _literal(call.args[0]) for name, call in find_calls(nodes) if name == "os.chdir" and call.args}
    for code in codes:
        for node in code.nodes:
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                constants[node.targets[0].id] = _literal(node.value)
            elif isinstance(node, ast.Call) and node in chdirs:
                folder = Command((), folder).path(chdirs[node])
        if code.writes:
            written[Command((), folder).path(code.writes)] = code.body
        for _, text in re.findall(r"""(?:os\.system|subprocess\.\w+)\(\s*f?(["'])(.+?)\1""", code.python):
            yield from _trace_shell(text, folder, dict(constants), read, 0)
        for snippet in code.shell:
            variables = dict(constants) if snippet.is_expanded else {}
            found = list(_trace_shell(snippet.text, folder, variables, lambda path: written.get(path) or read(path), 0))
            own = list(of_script(snippet.text, folder, dict(constants) if snippet.is_expanded else {}))
            yield from (replace(each, written=snippet) if each in own else each for each in found)
            if snippet.is_magic and found and found[0].words[0] in ("cd", "pushd"):
                folder = _resolve_cd(found[0])
        yield code, folder


def of_script(text: str, folder: str, variables: dict[str, str]) -> Iterator[Command]:
    """Yield a script's own commands, and not those of the scripts that it runs."""
    return _trace_shell(text, folder, variables, lambda path: None, _MAX_DEPTH)


def _literal(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else UNKNOWN


def _trace_shell(text: str, folder: str, variables: dict[str, str], read: ReadText, depth: int) -> Iterator[Command]:
    script = shell.Script(text.encode(errors="replace"), has_time_keyword=True)
    # The working folder is last, and `pushd` keeps others before it.
    folders = [folder]

    def trace_block(block: Node) -> Iterator[Command]:
        for stage in shell.commands_in(block):
            start, end = stage.span
            if not stage.is_simple:
                outside = list(folders)
                yield from trace_block(stage.node)
                if stage.node.type == "subshell":
                    folders[:] = outside
                start = stage.node.end_byte
            words = _words(script.source[start:end].decode(errors="replace"), variables)
            if words:
                yield from trace_command(Command(words, folders[-1]))

    def trace_command(command: Command) -> Iterator[Command]:
        yield command
        if command.words[0] == "cd":
            folders[-1] = _resolve_cd(command)
        elif command.words[0] == "pushd":
            folders.append(_resolve_cd(command))
        elif command.words[0] == "popd":
            folders[:] = folders[:-1] or folders
        elif depth < _MAX_DEPTH:
            yield from _trace_callees(command, read, depth + 1)

    return trace_block(script.root)


def _words(command: str, variables: dict[str, str]) -> tuple[str, ...]:
    """Return the words of one simple command, and add what it assigns to `variables`."""
    words = _tokenize(command.replace("\\\n", " "), variables)
    for index, word in enumerate(words):
        assignment = _ASSIGNMENT.fullmatch(word)
        if assignment:
            variables[assignment[1]] = assignment[2]
        elif word not in _BEFORE_A_COMMAND:
            return tuple(words[index:])
    return ()


def _tokenize(line: str, variables: dict[str, str]) -> list[str]:
    line = _VARIABLE.sub(lambda found: variables.get(found[0].strip("${}"), UNKNOWN), line)
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        return list(lexer)
    except ValueError:
        return line.split()


def _resolve_cd(command: Command) -> str:
    target = next((word for word in command.words[1:] if not word.startswith("-")), UNKNOWN)
    return UNKNOWN if target.startswith(("/", "~")) else command.path(target)


def _trace_callees(command: Command, read: ReadText, depth: int) -> Iterator[Command]:
    words = command.words
    if words[0] == "make":
        folder = command.path(words[words.index("-C") + 1]) if "-C" in words[:-1] else command.folder
        for line in (read(posixpath.normpath(f"{folder}/Makefile")) or "").replace("\\\n", " ").split("\n"):
            if line.startswith("\t"):
                yield from _trace_shell(line.lstrip("\t@-"), folder, {}, read, depth)
    for index, word in enumerate(words):
        is_run = index == 0 or words[0] in ("bash", "sh", "source", ".", "sbatch", "srun", "mpirun")
        text = read(command.path(word)) if is_run and not word.startswith("-") else None
        if text and (word.endswith((".sh", ".sbatch", ".slurm")) or re.match(r"#!.*sh\b", text)):
            yield from _trace_shell(text, command.folder, {}, read, depth)
