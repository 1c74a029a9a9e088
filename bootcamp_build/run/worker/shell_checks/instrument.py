"""Insert a check after each command whose failure the script does not handle.

`make` becomes `{ make || CHECK; }`. While commands succeed, no check runs, so `$?`, `$_`, PIPESTATUS, traps and traces
are as an attendee sees them. Nothing is removed and no line is added, so line numbers hold too. `set -e -o pipefail`
will not do: it fails `seq 200000 | head -1`, passes `make && ./run; true`, and changes a script's branches.
"""

from dataclasses import dataclass, replace
from typing import Any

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

from . import intent

# These act on the shell that they are in, or never come back.
_LEFT_ALONE = {"break", "continue", "return", "exit", "jobs", "trap", "coproc"}
# `||` would switch `set -e` off inside these.
_RUN_SHELL_CODE = {"source", ".", "eval"}
_KILLERS = {"kill", "pkill", "killall"}
_KILLED = (129, 130, 137, 143)
_PYTHON_COULD_NOT_FLUSH = 120
_MAY_ABANDON = {"expansion", "arithmetic_expansion", "variable_assignment"}
# Ending a command with this word leaves `$_` as it was.
_LAST_ARGUMENT = '"${_-}"'


@dataclass(frozen=True)
class _Context:
    """What happens to a command's status.

    `is_tested`: the script looks at it. `is_read`: a later stage or an outer command takes the output, so "no match" is
    an answer. `is_argument`: that outer command drops the status. `reader_may_leave`: a broken pipe is no failure.
    """

    is_tested: bool = False
    is_read: bool = False
    is_argument: bool = False
    reader_may_leave: bool = False
    is_background: bool = False


def instrument(source: str, shell: str, is_inline: bool, is_check: bool = False) -> dict[str, Any]:
    """Return the `script` with checks, and `sites`: for each check its `line`, `command` and `reader_may_leave`.

    `is_inline` is for `shell -c SCRIPT`. `script` is None if the parser cannot read the source. `unclosed` is the line
    of a here-document that never ends. `answers` are the script's own statuses that are no failure; in a cell that
    `is_check`, a difference is one. `works` and `handles` say whether it runs a real program, and tests any's status.
    """
    script = Script(source.encode(errors="surrogateescape"), has_time_keyword=shell not in ("sh", "dash"))
    if script.unclosed_here_document is not None:
        return {"script": None, "sites": [], "unclosed": script.line_at(script.unclosed_here_document)}
    if not script.is_understood:
        return {"script": None, "sites": []}
    writer = _Writer(script, shell, is_check)
    checked = writer.write(is_inline)
    answers = writer.last_answers() if is_inline else []
    return {
        "script": checked,
        "sites": writer.sites,
        "answers": answers,
        "works": writer.works,
        "handles": writer.handles,
    }


class _Writer:
    def __init__(self, script: Script, shell: str, is_check: bool) -> None:
        self.sites: list[dict[str, Any]] = []
        self.works = self.handles = False
        self._is_check = is_check
        self._script = script
        self._is_posix = shell in ("sh", "dash")
        self._insertions: list[tuple[int, str]] = []
        commands = [ShellCommand(node, []) for node in script.nodes if node.type == "command"]
        self._programs = {command.program for command in commands}
        self._kills = any(_KILLERS & set(" ".join(command.words).split()) for command in commands)
        self._has_pipefail = any(command.name == "set" and "pipefail" in command.words for command in commands)
        self._functions = {
            text(name): body
            for node in script.nodes
            if node.type == "function_definition"
            if (name := node.child_by_field_name("name")) and (body := node.child_by_field_name("body"))
        }
        # After `export -f`, a function may run in a shell that lacks watch.sh.
        self._exported: set[str] = set()
        for words in ([*map(text, node.children[1:])] for node in script.nodes if node.type == "declaration_command"):
            if any(word.startswith("-") and "f" in word for word in words):
                self._exported |= self._functions.keys() & words or self._functions.keys()
        piped = (node for node in script.nodes if node.type == "pipeline" or node.type in SUBSTITUTIONS)
        self._read_from = {text(each) for node in piped for each in walk(node) if each.type == "command_name"}
        self._has_jobs = False
        self._harmless_for_jobs: list[int] = []

    def write(self, is_inline: bool) -> str:
        source = self._script.source
        top = statements(self._script.root)
        for statement, following in zip(top, [*top[1:], None], strict=False):
            # The shell replaces itself with the last command of `-c`, which `pkill -f` and signals rely on.
            is_replaced = is_inline and not following and not self._has_jobs and not self.last_answers()
            self._statement(statement, following, _Context(), is_bare=is_replaced)
            if following:
                self._check_abandoned(statement, following, top)
        if self._has_jobs:
            self._insertions.append((len(source), f"\n{_quietly('__bc_end && :')}\n"))
        pieces = []
        done = 0
        for offset, inserted in sorted(self._insertions, key=lambda insertion: insertion[0]):
            pieces += [source[done:offset], inserted.encode()]
            done = offset
        return b"".join([*pieces, source[done:]]).decode(errors="surrogateescape")

    def last_answers(self) -> list[int]:
        return [status for last in statements(self._script.root)[-1:] for status in self._harmless_in(last)]

    def _harmless_in(self, statement: Statement) -> list[int]:
        return [status for each in statement.pipelines for status in self._harmless(each.stages[-1], _Context())]

    def _harmless(self, command: ShellCommand, context: _Context) -> list[int]:
        return sorted(intent.harmless_statuses(command, context.is_background) - ({1} if self._is_check else set()))

    def _block(self, block: Node, context: _Context) -> None:
        inside = statements(block)
        conditions_end = next((child.start_byte for child in block.children if child.type in ("then", "do_group")), 0)
        for statement, following in zip(inside, [*inside[1:], None], strict=False):
            is_tested = context.is_tested or statement.node.start_byte < conditions_end
            self._statement(statement, following, replace(context, is_tested=is_tested))
        for child in block.children:
            if child.type in CLAUSES:
                self._block(child, context)
            elif all(child != statement.node for statement in inside):
                self._substitutions(child, replace(context, is_argument=True))

    def _statement(
        self, statement: Statement, following: Statement | None, context: _Context, is_bare: bool = False
    ) -> None:
        """Check a statement's pipelines. If `is_bare`, the status of its very last command is seen elsewhere."""
        ampersand = statement.ampersand
        if ampersand:
            context = replace(context, is_background=True)
            self.works = True
            self._job(statement, ampersand, context)
            # A check puts a shell around the command, which would take `kill $!` and hold the cell's output open.
            if "wait" not in self._programs:
                return
            if self._kills:
                self._writers(statement.pipelines[-1], context)
                return
            following = None
            is_bare = True
        read = intent.results_read(following, self._functions) if following else set()
        for index, pipeline in enumerate(statement.pipelines):
            rest = statement.pipelines[index + 1 :]
            fallbacks = [then for each, then in zip([pipeline, *rest], rest, strict=False) if each.operator == "||"]
            is_handled = pipeline.is_negated or "PIPESTATUS" in read or not all(map(intent.gives_up, fallbacks))
            is_seen = bool(fallbacks or read & {"?", intent.assigned(pipeline.stages[-1])})
            is_seen |= pipeline.operator == "&&" and intent.is_probe(pipeline, rest, self._functions)
            is_tested = context.is_tested or is_handled or (is_seen and self._has_pipefail)
            self._writers(pipeline, replace(context, is_tested=is_tested))
            self._command(pipeline.stages[-1], replace(context, is_tested=is_tested or is_seen), is_bare and not rest)

    def _writers(self, pipeline: Pipeline, context: _Context) -> None:
        """Check the stages before the last, whose statuses the shell drops."""
        for index, stage in enumerate(pipeline.stages[:-1]):
            may_leave = context.reader_may_leave or any(map(intent.may_leave_early, pipeline.stages[index + 1 :]))
            self._command(stage, replace(context, is_read=True, reader_may_leave=may_leave), is_writer=True)

    def _command(
        self, command: ShellCommand, context: _Context, is_bare: bool = False, is_writer: bool = False
    ) -> None:
        if command.node.type == "function_definition":
            name = text(command.node.named_children[0])
            if name not in self._exported and (body := command.node.child_by_field_name("body")):
                self._block(body, _Context(is_read=name in self._read_from))
            return
        # `$(nvcc --version 2>/dev/null)` and `ls *.log 2>/dev/null | wc -l` expect that there may be nothing to read.
        may_be_empty = context.is_argument or (context.is_read and command.program in ("ls", "find"))
        if may_be_empty and intent.is_silenced(command):
            context = replace(context, is_tested=True)
        if command.is_simple and intent.does_work(command):
            self.works = True
            self.handles |= context.is_tested or intent.errexit(command) is False
        before, after = self._wrapping(command, context, is_bare, is_writer)
        # At one offset, insertions keep the order in which they are made.
        self._insertions.append((command.span[0], before))
        if command.is_simple:
            self._substitutions(command.node, replace(context, is_argument=not intent.assigned(command)))
        else:
            self._block(command.node, context)
        for redirect in command.redirects:
            self._substitutions(redirect, replace(context, is_argument=True, reader_may_leave=True))
        self._insertions.append((command.span[1], after))

    def _wrapping(self, command: ShellCommand, context: _Context, is_bare: bool, is_writer: bool) -> tuple[str, str]:
        """Return what goes before and after a command."""
        is_function = command.name in self._functions
        is_strict = intent.errexit(command)
        if is_strict is not None:
            return "{ ", f"; {_quietly('__bc_lenient=' + ('' if is_strict else '1'))}; }}"
        if command.name == "exit" and command.words[1:] and command.words[1].isdigit():
            return f"{{ {_quietly(f'__bc_note {self._site(command.span, context)}')}; ", "; }"
        if self._is_posix and self._is_bashism(command):
            return "{ ", f" || {_quietly(f'__bc_bashism {self._site(command.span, context)}')}; }}"
        if context.is_tested:
            return "__bc_tested=1 " if is_function else "", ""
        if is_bare or command.name in _LEFT_ALONE:
            return "", ""
        if not (is_writer or command.is_simple or command.redirects or command.node.type == "subshell"):
            return "", ""
        allowed = self._harmless(command, context)
        if context.reader_may_leave:
            allowed.append(_PYTHON_COULD_NOT_FLUSH)
        if command.name == "wait":
            allowed += self._harmless_for_jobs
        if self._kills and (command.name == "wait" or context.is_background):
            allowed += _KILLED
        if intent.may_answer(command, self._functions, context.is_read):
            allowed.append(1)
        check = self._check(command.span, context, allowed)
        # A stage has a shell of its own, which `exit` or a bad expansion would end before the check.
        before, after = ("{ ( ", " )") if is_writer else ("{ ", "")
        if command.is_simple and not is_function and command.name not in _RUN_SHELL_CODE:
            return before, f"{after} || {_quietly(check)}; }}"
        return before, f"{after}; {_quietly(f'{check} && : {_LAST_ARGUMENT}')}; }}"

    def _substitutions(self, node: Node, context: _Context) -> None:
        for each in walk(node, stop=SUBSTITUTIONS):
            blocks = [each] if each.type in SUBSTITUTIONS else []
            if each.type == "<":
                blocks += self._script.here_documents.get(each.start_byte, [])
            for block in blocks:
                if not (node.has_error or block.has_error):
                    opening = block.children[0].end_byte
                    # Bash 5.2 cannot parse `$(time { ...; })`.
                    if self._script.source[opening:].lstrip().startswith(b"time "):
                        self._insertions.append((opening, ":; "))
                    inner = replace(context, is_read=True)
                    if block.type == "process_substitution":
                        # No test of the outer command can see this one's status.
                        inner = replace(inner, is_tested=False, reader_may_leave=True)
                    self._block(block, inner)

    def _job(self, statement: Statement, ampersand: Node, context: _Context) -> None:
        """Have the shell remember a background job, whose status a plain `wait` would drop."""
        # After these, the shell may have forgotten the job.
        if context.is_tested or "disown" in self._programs or (self._is_posix and "jobs" in self._programs):
            return
        last = statement.pipelines[-1].stages[-1]
        allowed = [*(_KILLED if self._kills else ()), *([1] if intent.may_answer(last, self._functions) else ())]
        allowed += self._harmless(last, context)
        self._harmless_for_jobs += self._harmless(last, context)
        site = self._site((statement.node.start_byte, statement.node.end_byte), context)
        self._insertions.append((ampersand.end_byte, f" {_quietly(f'__bc_job {site} {_listed(allowed)}')};"))
        self._has_jobs = True

    def _check_abandoned(self, statement: Statement, following: Statement, top: list[Statement]) -> None:
        """Check from the next line, since after an error in an expansion bash skips the rest of this one."""
        span = statement.node.start_byte, statement.node.end_byte
        row = statement.node.end_point.row
        expands = any(self._may_abandon(each) for each in top if each.node.end_point.row == row)
        start = self._script.source.rfind(b"\n", span[1], following.node.start_byte) + 1
        if self._is_posix or not expands or not start or statement.ampersand:
            return
        results = {"?", "PIPESTATUS", intent.assigned(statement.pipelines[-1].stages[-1])}
        is_read = results & intent.results_read(following, self._functions)
        if not (is_read or intent.ends_in_answer(statement, self._functions)):
            check = self._check(span, _Context(), [*self._harmless_in(statement), *(_KILLED if self._kills else ())])
            self._insertions.append((start, f"{_quietly(f'{check} && : {_LAST_ARGUMENT}')}; "))

    def _may_abandon(self, statement: Statement) -> bool:
        expands = statement.node.has_error or any(each.type in _MAY_ABANDON for each in walk(statement.node))
        return expands or statement.pipelines[-1].stages[-1].name in self._functions

    def _check(self, span: tuple[int, int], context: _Context, allowed: list[int]) -> str:
        return f"__bc_check {self._site(span, context)} {_listed(allowed)} {_LAST_ARGUMENT}"

    def _site(self, span: tuple[int, int], context: _Context) -> int:
        command = self._script.source[span[0] : span[1]].decode(errors="replace")
        line = self._script.line_at(span[0])
        self.sites.append({"line": line, "command": command, "reader_may_leave": context.reader_may_leave})
        return len(self.sites) - 1

    @staticmethod
    def _is_bashism(command: ShellCommand) -> bool:
        """Tell whether a test is bash's own. In a condition, sh would complain of it and take the other branch."""
        has_double_equals = "==" in command.words or any(each.type == "==" for each in walk(command.node))
        return command.name in ("[[", "((") or (command.name in ("[", "test") and has_double_equals)


def _quietly(code: str) -> str:
    """Keep our own commands out of the trace that `set -x` prints."""
    return f"{{ {code}; }} 2>/dev/null"


def _listed(statuses: list[int]) -> str:
    return ",".join(map(str, [0, *statuses]))
