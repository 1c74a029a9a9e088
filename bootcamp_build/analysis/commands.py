"""The commands that a notebook runs, each with the folder that it runs in. Scripts and Makefiles are followed."""

import ast
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bootcamp_build.analysis.code import Code, calls

# Stands for what cannot be known without running.
UNKNOWN = "*"
_VARIABLE = re.compile(r"\$\([^()]*\)|`[^`]*`|\$\{[^{}]*\}|\$[\w@<^]+|%q\{\w+\}|%[hpnj]\b|\{[^{}\s]+\}")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_BEFORE_A_COMMAND = ("if", "then", "else", "do", "while", "!", "{", "time", "sudo", "env", "export", "nohup", "exec")
_DEEPEST = 3

ReadText = Callable[[str], str | None]


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    folder: str

    def path(self, word: str) -> str:
        # An absolute path is usually where a container has the repository, which could be any folder here.
        if word.startswith(("/", "~")):
            return f"{UNKNOWN}/{posixpath.basename(word)}"
        return posixpath.normpath(posixpath.join(self.folder, word))


def steps(codes: Sequence[Code], folder: str, read: ReadText) -> Iterator[Command | tuple[Code, str]]:
    """In order: each command, and after a cell's commands the cell itself with the folder that it ends in."""
    written: dict[str, str] = {}
    constants: dict[str, str] = {}
    nodes = [node for code in codes for node in code.nodes]
    moves = {call: _literal(call.args[0]) for name, call in calls(nodes) if name == "os.chdir" and call.args}
    for code in codes:
        for node in code.nodes:
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                constants[node.targets[0].id] = _literal(node.value)
            elif isinstance(node, ast.Call) and node in moves:
                folder = Command((), folder).path(moves[node])
        if code.writes:
            written[Command((), folder).path(code.writes)] = code.body
        for _, text in re.findall(r"""(?:os\.system|subprocess\.\w+)\(\s*f?(["'])(.+?)\1""", code.python):
            yield from _script(text, folder, dict(constants), read, 0)
        for shell in code.shell:
            known = dict(constants) if shell.is_expanded else {}
            found = list(_script(shell.text, folder, known, lambda path: written.get(path) or read(path), 0))
            yield from found
            if shell.is_magic and found and found[0].words[0] in ("cd", "pushd"):
                folder = _entered(found[0])
        yield code, folder


def _literal(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else UNKNOWN


def _script(text: str, folder: str, known: dict[str, str], read: ReadText, depth: int) -> Iterator[Command]:
    outer: list[str] = []
    for line in text.replace("\\\n", " ").split("\n"):
        words: list[str] = []
        for token in [*_tokens(line, known), ";"]:
            if token.strip("&|;()") or not token:
                if not words and (assignment := _ASSIGNMENT.fullmatch(token)):
                    known[assignment[1]] = assignment[2]
                elif words or token not in _BEFORE_A_COMMAND:
                    words.append(token)
                continue
            if words:
                yield (command := Command(tuple(words), folder))
                if words[0] in ("cd", "pushd"):
                    if words[0] == "pushd":
                        outer.append(folder)
                    folder = _entered(command)
                elif depth < _DEEPEST:
                    yield from _followed(command, read, depth + 1)
            if "(" in token:
                outer.append(folder)
            elif outer and (")" in token or words[:1] == ["popd"]):
                folder = outer.pop()
            words = []


def _tokens(line: str, known: dict[str, str]) -> list[str]:
    line = _VARIABLE.sub(lambda found: known.get(found[0].strip("${}"), UNKNOWN), re.sub(r"(^|\s)#.*", "", line))
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:
        return line.split()


def _entered(command: Command) -> str:
    target = next((word for word in command.words[1:] if not word.startswith("-")), UNKNOWN)
    return UNKNOWN if target.startswith(("/", "~")) else command.path(target)


def _followed(command: Command, read: ReadText, depth: int) -> Iterator[Command]:
    words = command.words
    if words[0] == "make":
        folder = command.path(words[words.index("-C") + 1]) if "-C" in words[:-1] else command.folder
        for line in (read(posixpath.normpath(f"{folder}/Makefile")) or "").replace("\\\n", " ").split("\n"):
            if line.startswith("\t"):
                yield from _script(line.lstrip("\t@-"), folder, {}, read, depth)
    for index, word in enumerate(words):
        is_run = index == 0 or words[0] in ("bash", "sh", "source", ".", "sbatch", "srun", "mpirun")
        text = read(command.path(word)) if is_run and not word.startswith("-") else None
        if text and (word.endswith((".sh", ".sbatch", ".slurm")) or re.match(r"#!.*sh\b", text)):
            yield from _script(text, command.folder, {}, read, depth)
