"""Tell from a script's form whether a status other than 0 is a failure, or an answer that its author asked for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from tree_sitter import Node

from bootcamp_build.formats.shell import (
    CLAUSES,
    SUBSTITUTIONS,
    Pipeline,
    Script,
    ShellCommand,
    Statement,
    statements,
    text,
    walk,
)

_GREPS = {"grep", "egrep", "fgrep", "zgrep", "rg"}
# For these, status 1 means "no": no match, they differ, not installed.
_QUESTIONS = {
    *_GREPS, "[", "[[", "test", "read", "diff", "cmp", "pgrep", "pidof", "lsof", "which", "type", "hash", "printenv",
}  # fmt: skip
_WORK = {
    "cc", "c++", "gcc", "g++", "gfortran", "clang", "clang++", "nvcc", "nvc", "nvc++", "nvfortran", "mpicc", "mpicxx",
    "make", "cmake", "ninja", "cp", "mv", "tar", "unzip", "wget",
}  # fmt: skip
# With their messages thrown away, these mean "if it is still there", or "unless it is there".
_HOUSEKEEPING = {"kill", "pkill", "killall", "rm", "rmdir", "mkdir"}
_JUMPS = {"break", "continue", "exit", "return"}
_NOTES = {"echo", "printf", "true", ":"}
# What runs until it is stopped.
_MONITOR = re.compile(
    r"\b(nvidia-smi|dcgmi|nvtop|gpustat|watch|h?top|(vm|io|mp|pid|d)stat|sar|ping|yes)(?![\w.])"
    r"|tail -\w*[fF]|while (true|True|:)|monitor|sampler"
)
_TIMED_OUT = 124
_XARGS_GOT_A_NO = 123
_READ_TO_THE_END = {"cat", "cut", "sort", "tail", "tee", "tr", "uniq", "wc"}
_IDLE = {*_READ_TO_THE_END, *_NOTES, *_HOUSEKEEPING, "head", "less", "sed", "ls", "cd", "pygmentize", "sleep"}


def is_question(command: ShellCommand) -> bool:
    return command.program in _QUESTIONS or command.words[:2] in (["command", "-v"], ["command", "-V"])


def is_probe(pipeline: Pipeline, following: Sequence[Pipeline], functions: Mapping[str, Node]) -> bool:
    """Tell whether the left side of `&&` may fail. `test -f x && ./run` may, and `make && ./run` may not."""
    command = pipeline.stages[-1]
    then = [each.stages[0] for each in following]
    inner = _last_statements(functions[command.name]) if command.name in functions else ()
    asked = [command, *(last.pipelines[-1].stages[-1] for last in inner)]
    if any(map(is_question, asked)) or any(each.name in _JUMPS for each in then):
        return True
    is_work = command.program in _WORK or "install" in command.words or command.name.startswith("./")
    is_work |= any(word.endswith((".py", ".sh")) for word in command.words[:3]) and command.program not in ("ls", "cat")
    is_only_noted = all(map(_only_notes, then))
    # Any two signs will do: `python -c 'import cupy' 2>&- && HAVE=1` has all three.
    return sum([not is_work, is_only_noted, is_silenced(command)]) >= 2


def _only_notes(command: ShellCommand) -> bool:
    """Tell whether a command only prints a message or sets a variable."""
    writes_file = any("&" not in text(redirect) for redirect in command.redirects)
    return (command.name in _NOTES and not writes_file) or (command.is_simple and not command.words)


def is_silenced(command: ShellCommand) -> bool:
    """Tell whether the command's error messages are thrown away."""
    discarded: set[str] = set()
    for redirect in (*command.node.children_by_field_name("redirect"), *command.redirects):
        source, _, target = text(redirect).replace(">>", ">").partition(">")
        target = next(iter(target.split()), "").strip("'\"")
        if target in ("/dev/null", "&-") or (target == "&1" and "1" in discarded):
            discarded |= {"1", "2"} if source == "&" else {source or "1"}
    return "2" in discarded


def may_leave_early(reader: ShellCommand) -> bool:
    """Tell whether a stage may stop reading, as `head` does, and so break the pipe of the stages before it."""
    if reader.program in _GREPS:
        return any(word.startswith("-") and {"q", "m", "l"} & set(word.partition("=")[0]) for word in reader.words)
    return reader.program not in _READ_TO_THE_END


def gives_up(pipeline: Pipeline) -> bool:
    """Tell whether the right side of `||` only passes the failure on, as `exit 1` does."""
    command = pipeline.stages[-1]
    if not command.is_simple:
        return any(gives_up(last.pipelines[-1]) for last in statements(command.node)[-1:])
    return command.name in ("exit", "return", "false") and command.words[1:] != ["0"]


def errexit(command: ShellCommand) -> bool | None:
    """Return what a command sets the option `errexit` to, or None if it leaves it alone."""
    words = command.words
    setting = None
    if command.name == "shopt" and "errexit" in words:
        return not any(word.startswith("-") and "u" in word for word in words)
    if command.name != "set":
        return None
    for word, following in pairwise([*words[1:], ""]):
        if word == "--":
            break
        if word.startswith(("-", "+")) and ("e" in word or (word.endswith("o") and following == "errexit")):
            setting = word.startswith("-")
    return setting


def results_read(statement: Statement, functions: Mapping[str, Node]) -> set[str]:
    """Return the results of the statement before that this one reads: `?`, `PIPESTATUS`, or variables that it tests."""
    command = statement.pipelines[0].stages[0]
    body = functions.get(command.name)
    if body:
        inside = (results_read(first, {}) for first in statements(body)[:1])
        return _variables(command.node) & {"?", "PIPESTATUS"} | next(inside, set())
    if command.node.type == "case_statement":
        return _variables(command.node.children[1])
    if not command.is_simple:
        return next((results_read(first, functions) for first in statements(command.node)[:1]), set())
    names = _variables(command.node)
    if command.name in ("[", "[[", "((", "test"):
        return names
    return names & {"?", "PIPESTATUS"}


def assigned(command: ShellCommand) -> str:
    """Return the variable that a command such as `x=$(...)` sets."""
    return text(command.node.children[0]) if command.node.type == "variable_assignment" else ""


def may_answer(command: ShellCommand, functions: Mapping[str, Node], is_read: bool = False) -> bool:
    """Tell whether a command may end with status 1 although nothing has failed. `is_read`: its output is used."""
    if command.name in ("((", "let", "expr") or (command.name == "read" and any("d" in w for w in _options(command))):
        return True
    body = functions.get(command.name)
    if body:
        blocks = [body]
        functions = {name: each for name, each in functions.items() if name != command.name}
    elif command.node.type in ("variable_assignment", "variable_assignments"):
        blocks = [node for node in walk(command.node, stop=SUBSTITUTIONS) if node.type in SUBSTITUTIONS]
        is_read = True
    elif command.is_simple:
        return (is_read and is_question(command)) or (command.program in _HOUSEKEEPING and is_silenced(command))
    else:
        blocks = [command.node]
    return any(ends_in_answer(last, functions, is_read) for block in blocks for last in _last_statements(block))


def harmless_statuses(command: ShellCommand, is_background: bool = False) -> set[int]:
    """Return the statuses that are no failure even if nothing reads them, such as that of a `diff` that finds one."""
    if not command.is_simple:
        lasts = (pipeline.stages[-1] for last in _last_statements(command.node) for pipeline in last.pipelines)
        return {status for each in lasts for status in harmless_statuses(each, is_background)}
    if command.name == "xargs":
        return {_XARGS_GOT_A_NO} if {*_GREPS, "diff", "cmp"} & set(command.words) else set()
    if command.program == "timeout":
        is_monitor = is_background or _MONITOR.search(" ".join(command.words))
        return {_TIMED_OUT} if is_monitor else set()
    return {1} if command.program in ("diff", "cmp") else set()


def is_harmless_ending(source: str, status: int, is_background: bool, is_read: bool) -> bool:
    """Judge the status of a command that ran without our checks."""
    script = Script(source.encode(errors="replace"), has_time_keyword=False)
    if not script.is_understood:
        return False
    found = statements(script.root)
    if not found:
        return False
    last = found[-1].pipelines[-1].stages[-1]
    if last.program in ("sh", "bash") and last.words[1:2] == ["-c"] and last.words[2:]:
        return is_harmless_ending(last.words[2], status, is_background, is_read)
    return status in harmless_statuses(last, is_background) or (status == 1 and may_answer(last, {}, is_read))


def does_work(command: ShellCommand) -> bool:
    """Tell whether a command could print an error of its own, and not just show a file or tidy up."""
    return bool(command.words) and not is_question(command) and command.program not in _IDLE


def ends_in_answer(statement: Statement, functions: Mapping[str, Node], is_read: bool = False) -> bool:
    """Tell whether a statement's own status is no guide, because its commands are judged one by one."""
    last = statement.pipelines[-1]
    # With pipefail, the status of a pipeline may be that of any stage.
    is_chain = len(statement.pipelines) > 1 or len(last.stages) > 1
    return is_chain or last.is_negated or may_answer(last.stages[0], functions, is_read)


def _last_statements(block: Node) -> Iterator[Statement]:
    # Those directly inside a `while` are its condition, whose status it does not return.
    if block.type != "while_statement":
        yield from statements(block)[-1:]
    for clause in block.children:
        if clause.type in CLAUSES:
            yield from _last_statements(clause)


def _options(command: ShellCommand) -> list[str]:
    return [word for word in command.words if word.startswith("-")]


def _variables(node: Node) -> set[str]:
    return {text(each) for each in walk(node) if each.type in ("variable_name", "special_variable_name")}
